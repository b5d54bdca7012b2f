PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man

# Runs $(1) with the mode, the source and the destination of each installed file.
define each_installed_file
$(call $(1),755,$(BUILD)/retryshim,$(BINDIR)/retryshim)
$(call $(1),644,$(BUILD)/libretryshim.so,$(LIBDIR)/libretryshim.so)
$(call $(1),644,shim/retryshim.h,$(INCLUDEDIR)/retryshim.h)
$(call $(1),644,docs/retryshim.1,$(MANDIR)/man1/retryshim.1)
$(call $(1),644,docs/libretryshim.7,$(MANDIR)/man7/libretryshim.7)
$(call $(1),644,cli/retryshim.bash,$(DATADIR)/bash-completion/completions/retryshim)
endef

# install(1) unlinks the old library first, so programs that have it mapped run on.
install_file = install -D -m $(1) $(2) '$(DESTDIR)$(3)'
remove_file = rm -f '$(DESTDIR)$(3)'

# The dynamic linker finds a bare libretryshim.so in /usr/local/lib only through its cache.
LDCONFIG ?= $(if $(DESTDIR)$(filter-out 0,$(shell id -u)),,PATH="$$PATH:/sbin" ldconfig)

.PHONY: install uninstall deb
install: all
	$(call each_installed_file,install_file)
	-$(LDCONFIG)

uninstall:
	$(call each_installed_file,remove_file)
	-$(LDCONFIG)

deb:
	@scripts/setup.sh deb
	+@scripts/deb.sh '$(BUILD)' $(VERSION)
