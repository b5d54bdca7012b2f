# Builds and installs the product. V=1 shows whole commands.
VERSION = 0.3.0
BUILD ?= build

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man

CFLAGS ?= -O2 -g
SECCOMP_LIBS ?= -lseccomp
# For a quick start. gold and mold cannot read it: give them LAYOUT=.
LAYOUT ?= -Wl,-T,shim/layout.ld
WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DRETRYSHIM_VERSION='"$(VERSION)"' $(CPPFLAGS)
ALL_CFLAGS = -std=c11 $(WARNINGS) $(CFLAGS)

objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
POLICY_OBJECTS = $(call objects,policy/*.c policy/*/*.c)
CORE_OBJECTS = $(call objects,shim/os/*.c shim/core/*.c)
SHIM_OBJECTS = $(call objects,shim/fd/*.c shim/wait/*.c shim/wrappers/*.c)
CLI_OBJECTS = $(call objects,cli/*.c cli/*/*.c)

# Begins a recipe: makes the target's folder, and prints one short line unless make is silent.
IS_SILENT = $(findstring s,$(firstword -$(MAKEFLAGS)))
step = $(if $(V),,@$(if $(IS_SILENT),,echo '  $(1) $(@:$(BUILD)/%=%)';)) mkdir -p $(@D);
COMPILE = $(call step,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS)
LINK = $(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.ld,$^)
# A target that installs packages goes on in a second make, since the compiler may be among them.
SECOND_MAKE = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,--jobs=$$(nproc))

GLIBC := $(shell echo __GLIBC__ | $(CC) -include features.h -E -P - 2>&1 | grep -x '[0-9]*')
IS_X86_64 := $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>&1))
HAS_SECCOMP := $(shell $(CC) $(CPPFLAGS) -include seccomp.h -E -xc /dev/null >/dev/null 2>&1 && echo y)

.PHONY: all lib command always clean install uninstall deb demo
.DELETE_ON_ERROR:

all: lib $(if $(HAS_SECCOMP),command)
	@$(if $(HAS_SECCOMP),,echo 'Built the library only: the retryshim command needs seccomp.h' \
		'(Debian: libseccomp-dev; Fedora: libseccomp-devel).')
lib: $(BUILD)/libretryshim.so
command: $(BUILD)/retryshim $(if $(IS_X86_64),$(BUILD)/retryshim-platforms)

$(BUILD)/%.o: %.c
	$(COMPILE) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

# The library

# One build serves glibc since 2.17 and musl, so it may import only what both have.
# Binding at load keeps the dynamic linker, and its stack use, out of signal handlers.
$(BUILD)/libretryshim.so: $(SHIM_OBJECTS) $(CORE_OBJECTS) $(POLICY_OBJECTS) shim/layout.ld \
	| $(if $(GLIBC),$(BUILD)/link/libc.so)
	$(LINK) -shared -Wl,-soname,libretryshim.so -Wl,-z,now,-z,relro,-z,nodelete,--gc-sections \
		-L$(BUILD)/link $(LAYOUT)

# glibc's own script adds its loader as a dependency, which musl would fail to find.
$(BUILD)/link/libc.so:
	@mkdir -p $(@D)
	@echo 'GROUP(-l:libc.so.6 -lc_nonshared)' >$@

# Fortifying calls functions that musl lacks, and would rename the wrappers.
$(SHIM_OBJECTS) $(CORE_OBJECTS) $(POLICY_OBJECTS): ALL_CFLAGS += -U_FORTIFY_SOURCE \
	-fPIC -fvisibility=hidden -ftls-model=initial-exec -ffunction-sections -fdata-sections

# On 32-bit machines these macros rename libc's functions, to names that an old glibc lacks, and
# reshape the structures that the core hands straight to the kernel.
$(BUILD)/shim/%.o $(BUILD)/policy/%.o: ALL_CFLAGS += -U_FILE_OFFSET_BITS -U_TIME_BITS
$(BUILD)/cli/%.o: ALL_CFLAGS += -U_TIME_BITS

# The wrappers get NULL pointers that libc's prototypes rule out.
$(SHIM_OBJECTS): ALL_CFLAGS += -fno-delete-null-pointer-checks -fno-plt

# The dlopen wrapper must end in a jump, whatever CFLAGS says.
$(BUILD)/shim/wrappers/libraries.o: ALL_CFLAGS += -O2 -foptimize-sibling-calls -fno-sanitize=all

# The command

$(BUILD)/retryshim: $(CLI_OBJECTS) $(CORE_OBJECTS) $(POLICY_OBJECTS)
	$(LINK) -Wl,-z,now,-z,relro,--gc-sections -pthread $(SECCOMP_LIBS) -lresolv -ldl

# The command finds the library from its own place, so an installed tree can be moved. A stamp
# changes only with its variable, so installing under another PREFIX compiles nothing.
LIBDIR_FROM_BINDIR = $(shell realpath -ms --relative-to='$(BINDIR)' '$(LIBDIR)')
$(BUILD)/cli/common/library.o lint/cli/common/library.c: ALL_CPPFLAGS += \
	-DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"'
$(BUILD)/cli/common/library.o: $(BUILD)/LIBDIR_FROM_BINDIR.stamp
$(BUILD)/cli/main.o $(BUILD)/tests/cli/install.o $(BUILD)/tests/cli/manual.o: $(BUILD)/VERSION.stamp

$(BUILD)/%.stamp: always
	@mkdir -p $(@D)
	@echo '$($*)' | cmp -s - $@ || echo '$($*)' >$@

# A 32-bit child complains of a 64-bit preload. So `run` names the library in the folder $PLATFORM,
# which glibc replaces by its word for the machine, musl takes as written, and a shell may drop.
$(BUILD)/retryshim-platforms:
	$(call step,LD) rm -rf $@.new && mkdir $@.new && cd $@.new && \
		for name in x86_64 haswell xeon_phi '$$PLATFORM'; do \
			mkdir $$name && ln -s ../../libretryshim.so $$name; done && \
		ln -s ../libretryshim.so . && mkdir i686 && ln -s i686 i586 && \
		$(CC) -m32 -shared -nostdlib -s -o i686/libretryshim.so -xc /dev/null && \
		chmod 644 i686/libretryshim.so
	@mv $@.new $@

# Installing

# These run $(1) with the mode, the source and the destination of each installed file.
define each_library_file
$(call $(1),644,$(BUILD)/libretryshim.so,$(LIBDIR)/libretryshim.so)
$(call $(1),644,shim/retryshim.h,$(INCLUDEDIR)/retryshim.h)
$(call $(1),644,docs/libretryshim.7,$(MANDIR)/man7/libretryshim.7)
endef

define each_command_file
$(call $(1),755,$(BUILD)/retryshim,$(BINDIR)/retryshim)
$(call $(1),644,docs/retryshim.1,$(MANDIR)/man1/retryshim.1)
$(call $(1),644,cli/retryshim.bash,$(DATADIR)/bash-completion/completions/retryshim)
endef

# install(1) unlinks the old library first, so programs that have it mapped run on.
install_file = install -D -m $(1) $(2) '$(DESTDIR)$(3)'
remove_file = rm -f '$(DESTDIR)$(3)'
define install_platforms
rm -rf '$(DESTDIR)$(LIBDIR)/retryshim-platforms'
cp -RP $(BUILD)/retryshim-platforms '$(DESTDIR)$(LIBDIR)'
chmod -R u=rwX,go=rX '$(DESTDIR)$(LIBDIR)/retryshim-platforms'
endef

# The dynamic linker finds a bare libretryshim.so in /usr/local/lib only through its cache.
LDCONFIG ?= $(if $(DESTDIR)$(filter-out 0,$(shell id -u)),,PATH="$$PATH:/sbin" ldconfig)

install: all
	$(call each_library_file,install_file)
	$(if $(HAS_SECCOMP),$(call each_command_file,install_file))
	$(if $(HAS_SECCOMP),$(if $(IS_X86_64),$(install_platforms)))
	-$(LDCONFIG)

uninstall:
	$(call each_library_file,remove_file)
	$(call each_command_file,remove_file)
	rm -rf '$(DESTDIR)$(LIBDIR)/retryshim-platforms'
	-$(LDCONFIG)

deb:
	@scripts/setup.sh deb
	+@scripts/deb.sh '$(BUILD)' $(VERSION)

demo:
	@scripts/setup.sh demo
	@$(MAKE) $(SECOND_MAKE) --silent lib
	@scripts/demo.sh $(BUILD)/libretryshim.so

# These two use what is defined above, and nothing of each other.
include scripts/tools.mk tests/tests.mk
-include $(wildcard $(patsubst %.c,$(BUILD)/%.d,$(wildcard */*.c */*/*.c */*/*/*.c)))
