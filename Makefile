VERSION = 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DRETRYSHIM_VERSION='"$(VERSION)"' $(CPPFLAGS)
ALL_CFLAGS = -std=c11 $(WARNINGS) $(CFLAGS)

objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
POLICY_OBJECTS = $(call objects,policy/*.c policy/*/*.c)
RUNTIME_OBJECTS = $(call objects,shim/os/*.c shim/core/*.c)
SHIM_OBJECTS = $(call objects,shim/fd/*.c shim/wait/*.c shim/wrappers/*.c)

# glibc before 2.34 keeps dlsym in libdl, and later ones drop the dependency unless told.
GLIBC = $(shell echo __GLIBC__ | $(CC) -include features.h -E -P - 2>&1 | grep -x '[0-9]*')
LIBDL = $(if $(GLIBC),-Xlinker --no-as-needed -l:libdl.so.2,-ldl)

.PHONY: all lib clean
all: lib
lib: $(BUILD)/libretryshim.so

# Binding at load keeps the dynamic linker, and its stack use, out of signal handlers.
$(BUILD)/libretryshim.so: $(SHIM_OBJECTS) $(RUNTIME_OBJECTS) $(POLICY_OBJECTS) \
	$(if $(GLIBC),$(BUILD)/libdl-outline.so)
	$(CC) $(ALL_CFLAGS) -shared -Wl,-soname,libretryshim.so -Wl,-z,now,-z,relro,--gc-sections \
		$(LDFLAGS) -o $@ $^ $(LIBDL)

# A versioned import names its file, which for these is libc since glibc 2.34, and an old loader
# looks nowhere else. Linking against this outline leaves them without a version.
$(BUILD)/libdl-outline.so:
	@mkdir -p $(@D)
	printf 'void %s(void) {}\n' dlopen dlsym dlerror | \
		$(CC) $(CFLAGS) -shared -nostdlib -Wl,-soname,libdl.so.2 -o $@ -xc -

$(SHIM_OBJECTS) $(RUNTIME_OBJECTS) $(POLICY_OBJECTS): ALL_CFLAGS += \
	-fPIC -fvisibility=hidden -ftls-model=initial-exec -ffunction-sections -fdata-sections

# On 32-bit machines these macros rename libc's functions, to names that an old glibc lacks, and
# reshape the structures that the runtime hands straight to the kernel.
$(BUILD)/shim/%.o $(BUILD)/policy/%.o: ALL_CFLAGS += -U_FILE_OFFSET_BITS -U_TIME_BITS
$(BUILD)/cli/%.o: ALL_CFLAGS += -U_TIME_BITS

# The wrappers define libc's plain names, which fortifying would redirect, and get NULL pointers
# that libc's prototypes rule out.
$(SHIM_OBJECTS): ALL_CFLAGS += -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks -fno-plt

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)

include tests/tests.mk
include tests/platforms.mk tests/hosts/hosts.mk
include tests/unit/unit.mk tests/fuzz/fuzz.mk docs/examples/examples.mk
include scripts/demo.mk scripts/lint.mk scripts/bench.mk
include scripts/install.mk cli/cli.mk
include tests/cli/cli.mk
