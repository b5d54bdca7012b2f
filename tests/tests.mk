# `make test` installs what the tests need and then makes each of TEST_TARGETS. To add a Check
# binary (see tests/support/check/suite.h), put this in a fragment included after this one:
#
#     TEST_TARGETS += test-unit
#     test-unit: $(BUILD)/unit-tests
#             $(RUN_CHECK)
#     $(BUILD)/unit-tests: $(call objects,tests/unit/*.c) $(POLICY_OBJECTS) $(CHECK_SUPPORT)
#             $(LINK_CHECK)

TEST_TARGETS += test-scenarios test-programs

CHECK_SOURCES = $(wildcard tests/support/*.c tests/support/check/*.c)
CHECK_SUPPORT = $(call objects,$(CHECK_SOURCES))
CHECK_LIBS = $(shell pkg-config --libs check)
LINK_CHECK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(CHECK_LIBS)
TEST_PARAMETERS = TEST_BUILD='$(abspath $(BUILD))' TEST_SOURCE='$(CURDIR)'
RUN_CHECK = $(TEST_PARAMETERS) $<

.PHONY: test check test-scenarios test-programs
check: test
test:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory --keep-going --output-sync $(TEST_TARGETS)

# The scenarios follow CC, CFLAGS and LDFLAGS to any platform; only their runner stays native.
#
#     make test-scenarios CC=musl-gcc BUILD=build/musl
#     make test-scenarios CC=aarch64-linux-gnu-gcc BUILD=build/aarch64 \
#         SCENARIO_PREFIX='qemu-aarch64 -L /usr/aarch64-linux-gnu' \
#         SCENARIO_PRELOAD_VARIABLE=QEMU_SET_ENV=LD_PRELOAD
NATIVE_CC ?= cc
SCENARIO_HOST ?= $(abspath $(BUILD))/scenario-host
SCENARIO_LIBRARY ?= $(abspath $(BUILD))/libretryshim.so
# Libraries to preload first, such as a sanitizer's runtime.
SCENARIO_PRELOAD ?=
# An emulator or checker to run the host under, and how to hand it the preload list.
SCENARIO_PREFIX ?=
SCENARIO_PRELOAD_VARIABLE ?= LD_PRELOAD
SCENARIO_PARAMETERS = $(foreach name,HOST LIBRARY PRELOAD PREFIX PRELOAD_VARIABLE, \
	SCENARIO_$(name)='$(SCENARIO_$(name))')

TEST_PRELOADS = $(patsubst tests/support/preloads/%.c,$(BUILD)/preloads/lib%.so, \
	$(wildcard tests/support/preloads/*.c))
SUPPORT_HEADERS = $(wildcard tests/support/*.h tests/support/*/*.h)

test-scenarios: $(BUILD)/scenario-runner $(BUILD)/scenario-host $(TEST_PRELOADS) lib
	@$(SCENARIO_PARAMETERS) $(RUN_CHECK)

$(BUILD)/scenario-host: $(call objects,tests/scenarios/*.c tests/support/*.c tests/support/host/*.c)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -pthread -ldl \
		-Wl,--export-dynamic-symbol=run_before_the_library_starts

$(BUILD)/scenario-runner: tests/support/runner/main.c $(CHECK_SOURCES) $(SUPPORT_HEADERS)
	@mkdir -p $(@D)
	$(NATIVE_CC) -I. -D_GNU_SOURCE -std=c11 $(WARNINGS) -g -o $@ $(filter %.c,$^) $(CHECK_LIBS)

$(BUILD)/preloads/lib%.so: tests/support/preloads/%.c $(SUPPORT_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -fPIC -shared $(LDFLAGS) -o $@ $< -ldl

test-programs: $(BUILD)/program-tests all
	@$(RUN_CHECK)

$(BUILD)/program-tests: $(call objects,tests/programs/*.c) $(CHECK_SUPPORT)
	$(LINK_CHECK)

-include $(wildcard $(BUILD)/tests/support/*/*.d)
