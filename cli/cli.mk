CLI_OBJECTS = $(call objects,cli/*.c cli/*/*.c)
SECCOMP_LIBS ?= -lseccomp

all: $(BUILD)/retryshim

$(BUILD)/retryshim: $(CLI_OBJECTS) $(RUNTIME_OBJECTS) $(POLICY_OBJECTS)
	$(CC) $(ALL_CFLAGS) -Wl,-z,now,-z,relro,--gc-sections $(LDFLAGS) -o $@ $^ $(SECCOMP_LIBS) $(LIBDL)

# The command finds the library from its own place, so an installed tree can be moved. The stamp
# changes only with that path, so installing under another PREFIX compiles nothing.
LIBDIR_FROM_BINDIR = $(shell realpath -ms --relative-to='$(BINDIR)' '$(LIBDIR)')
$(BUILD)/cli/common/library.o lint/cli/common/library.c: ALL_CPPFLAGS += \
	-DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"'
$(BUILD)/cli/common/library.o: $(BUILD)/cli/libdir.stamp

.PHONY: always
$(BUILD)/cli/libdir.stamp: always
	@mkdir -p $(@D)
	@echo '$(LIBDIR_FROM_BINDIR)' | cmp -s - $@ || echo '$(LIBDIR_FROM_BINDIR)' >$@
