# Every source in a test folder is built without being named here. CK_RUN_SUITE=FILE and
# CK_RUN_CASE=NAME select tests, and TEST_JOBS says how many run at once.
QUICK_TESTS = test-unit test-scenarios
ALL_TESTS = $(QUICK_TESTS) test-tools test-hosts test-programs test-cli
PLATFORM_TESTS = test-musl test-mixed test-i386 test-i386-time64 test-aarch64
CHECKER_TESTS = test-asan test-tsan test-valgrind
KERNEL_TESTS = test-kernel-amd64 test-kernel-arm64

.PHONY: check test test-all test-platforms test-checkers test-kernels test-cpython soak fuzz
.PHONY: $(ALL_TESTS) $(ALL_TESTS:test-%=for-%) $(PLATFORM_TESTS) $(CHECKER_TESTS) $(KERNEL_TESTS)

# Builds with every core, and then runs one kind of test at a time. $(2) goes to both makes.
define run_in_turn
+@$(MAKE) $(SECOND_MAKE) $(2) $(1:test-%=for-%)
+@$(MAKE) --no-print-directory --keep-going --jobs=1 $(2) $(1)
endef

check: test
test:
	@scripts/setup.sh $@
	$(call run_in_turn,$(QUICK_TESTS))
test-all:
	@scripts/setup.sh $@
	$(call run_in_turn,$(ALL_TESTS))

SUPPORT_SOURCES = $(wildcard tests/support/*.c)
SUPPORT_HEADERS = $(wildcard tests/support/*.h tests/support/*/*.h)
CHECK_SOURCES = $(SUPPORT_SOURCES) $(wildcard tests/support/check/*.c)
CHECK_LIBS = $(shell pkg-config --libs check)
TEST_PARAMETERS = TEST_BUILD='$(abspath $(BUILD))' TEST_SOURCE='$(CURDIR)'

# tests/NAME/*.c make one Check binary; see tests/support/check/suite.h.
test-unit test-tools test-hosts test-programs test-cli: test-%: for-%
	@echo $@; $(TEST_PARAMETERS) $(BUILD)/$*-tests

CHECK_FOLDERS = unit tools hosts programs cli cpython
$(foreach folder,$(CHECK_FOLDERS), \
	$(eval $(BUILD)/$(folder)-tests: $(call objects,tests/$(folder)/*.c)))
$(CHECK_FOLDERS:%=$(BUILD)/%-tests): $(call objects,$(CHECK_SOURCES))
	$(LINK) -pthread $(CHECK_LIBS)
$(BUILD)/unit-tests $(BUILD)/cli-tests: $(POLICY_OBJECTS)
$(BUILD)/cli-tests: CHECK_LIBS += $(SECCOMP_LIBS)

for-unit: $(BUILD)/unit-tests
for-tools: $(BUILD)/tools-tests

# Hosts that a scenario cannot be: setuid, sanitized, or started in an odd way.

for-hosts: $(BUILD)/hosts-tests lib command \
	$(addprefix $(BUILD)/hosts/,client asan-client musl-client first-opens)

$(addprefix $(BUILD)/hosts/,client asan-client musl-client): tests/hosts/programs/client.c
$(BUILD)/hosts/first-opens: tests/hosts/programs/first_opens.c
$(BUILD)/hosts/asan-client: ALL_CFLAGS += -fsanitize=address
$(BUILD)/hosts/musl-client: override CC = musl-gcc
$(BUILD)/hosts/%:
	$(COMPILE) $(LDFLAGS) -o $@ $^

# Real programs, and the command. Each tests/cli/clients/NAME.go or NAME.c other than `client`
# becomes the static program $(BUILD)/clients/NAME.

CLIENT_NAMES = go-static go-cgo musl-static musl-dynamic \
	$(filter-out client,$(basename $(notdir $(wildcard tests/cli/clients/*.go tests/cli/clients/*.c))))
CLIENTS = $(addprefix $(BUILD)/clients/,$(CLIENT_NAMES))
GO_BUILD = GOCACHE='$(abspath $(BUILD))/go-cache' go build -o $@ $<
MUSL_BUILD = $(call step,CC) musl-gcc -D_GNU_SOURCE $(WARNINGS) -o $@ $<

for-programs: $(BUILD)/programs-tests $(CLIENTS) $(BUILD)/node_modules/pg lib command
for-cli: $(BUILD)/cli-tests $(CLIENTS) lib command deb

$(BUILD)/clients/go-static $(BUILD)/clients/go-cgo: $(BUILD)/clients/go-%: tests/cli/clients/client.go
	$(call step,GO) CGO_ENABLED=$(if $(filter cgo,$*),1,0) $(GO_BUILD)
$(BUILD)/clients/musl-static $(BUILD)/clients/musl-dynamic: tests/cli/clients/client.c
	$(MUSL_BUILD) $(if $(filter %-static,$@),-static)
$(BUILD)/clients/%: tests/cli/clients/%.go
	$(call step,GO) CGO_ENABLED=0 $(GO_BUILD)
$(BUILD)/clients/%: tests/cli/clients/%.c
	$(MUSL_BUILD) -static

# Debian's node-pg installs only beside Debian's own Node.
$(BUILD)/node_modules/pg:
	$(call step,NPM) npm install --silent --no-save --no-audit --ignore-scripts --prefix $(BUILD) pg@8.13.1

# The scenarios follow CC, CFLAGS and LDFLAGS to any platform; only their runner stays native.

NATIVE_CC ?= cc
SCENARIO_HOST ?= $(abspath $(BUILD))/scenario-host
SCENARIO_LIBRARY ?= $(abspath $(BUILD))/libretryshim.so
# Libraries to preload first, such as a sanitizer's runtime.
SCENARIO_PRELOAD ?=
# An emulator or checker to run the host under, and how to hand it the preload list.
SCENARIO_PREFIX ?=
SCENARIO_PRELOAD_VARIABLE ?= LD_PRELOAD
SCENARIO_PARAMETERS = $(TEST_PARAMETERS) $(foreach name,HOST LIBRARY PRELOAD PREFIX PRELOAD_VARIABLE, \
	SCENARIO_$(name)='$(SCENARIO_$(name))')
RUN_SCENARIOS = $(SCENARIO_PARAMETERS) $(BUILD)/scenario-runner
HOST_OBJECTS = $(call objects,$(SUPPORT_SOURCES) tests/support/host/*.c)

test-scenarios: for-scenarios
	@echo $@; $(RUN_SCENARIOS)

for-scenarios: $(BUILD)/scenario-runner $(BUILD)/scenario-host lib \
	$(patsubst tests/support/preloads/%.c,$(BUILD)/preloads/lib%.so, \
		$(wildcard tests/support/preloads/*.c)) \
	$(patsubst docs/%.c,$(BUILD)/%.so,$(wildcard docs/examples/*.c))

$(BUILD)/scenario-host: $(call objects,tests/scenarios/*.c) $(HOST_OBJECTS)
	$(LINK) -pthread -ldl -Wl,--export-dynamic-symbol=run_before_the_library_starts

$(BUILD)/scenario-runner: tests/support/runner/main.c $(CHECK_SOURCES) $(SUPPORT_HEADERS)
	$(call step,CC) $(NATIVE_CC) -I. -D_GNU_SOURCE -std=c11 $(WARNINGS) -g -o $@ $(filter %.c,$^) \
		$(CHECK_LIBS)

$(BUILD)/preloads/libplugin.so: ALL_CFLAGS += -Wl,--enable-new-dtags,-rpath,'$$ORIGIN'
# The library must find its next function in either kind of symbol table.
$(BUILD)/preloads/libfailing_sends.so: ALL_CFLAGS += -Wl,--hash-style=sysv
$(BUILD)/preloads/lib%.so: tests/support/preloads/%.c $(SUPPORT_HEADERS)
	$(COMPILE) -fPIC -shared $(LDFLAGS) -o $@ $< -ldl

$(BUILD)/examples/%.so: docs/examples/%.c shim/retryshim.h
	$(call step,CC) $(CC) -Ishim $(ALL_CFLAGS) -fPIC -shared $(LDFLAGS) -o $@ $<

# The scenarios again, for other C libraries and machines and under checkers, each in a build
# folder of its own.

test-platforms: VARIANTS = $(PLATFORM_TESTS)
test-checkers: VARIANTS = $(CHECKER_TESTS)
test-kernels: VARIANTS = $(KERNEL_TESTS)
test-platforms test-checkers test-kernels:
	@scripts/setup.sh $@
	@$(MAKE) --no-print-directory --keep-going $(VARIANTS)

test-musl: VARIANT = CC=musl-gcc
# A musl program with the library that was built for glibc.
test-mixed: VARIANT = CC=musl-gcc BUILD=$(BUILD)/musl SCENARIO_LIBRARY='$(SCENARIO_LIBRARY)'
test-mixed: lib
test-i386: VARIANT = CC='i686-linux-gnu-gcc -Wno-psabi'
test-i386-time64: VARIANT = CC='i686-linux-gnu-gcc -Wno-psabi' \
	CPPFLAGS='-D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64'
test-aarch64: VARIANT = CC=aarch64-linux-gnu-gcc \
	SCENARIO_PREFIX='qemu-aarch64 -L /usr/aarch64-linux-gnu' \
	SCENARIO_PRELOAD_VARIABLE=QEMU_SET_ENV=LD_PRELOAD

SANITIZED = -O1 -g -fno-sanitize-recover=all
# ASan's runtime has to be the first library. Its signal stack is off because, in a cancelled
# thread, it trips over the marks of frames that were unwound.
test-asan: VARIANT = CFLAGS='$(SANITIZED) -fsanitize=address,undefined' \
	ASAN_OPTIONS=use_sigaltstack=0 SCENARIO_PRELOAD="$$($(CC) -print-file-name=libasan.so)"
# TSan's runtime has to come after the library: beneath its own poll, it sees no lock being taken.
test-tsan: VARIANT = CFLAGS='$(SANITIZED) -fsanitize=thread' CK_TIMEOUT_MULTIPLIER=3
test-asan test-tsan: UNIT_TESTS = test-unit
SUPPRESSIONS = --suppressions=$(CURDIR)/tests/support/valgrind.supp
test-valgrind: VARIANT = CK_RUN_SUITE=host_every_call \
	SCENARIO_PREFIX='valgrind --quiet --error-exitcode=99 --leak-check=full $(SUPPRESSIONS)'

$(PLATFORM_TESTS) $(CHECKER_TESTS): test-%:
	@echo $@
	$(call run_in_turn,$(UNIT_TESTS) test-scenarios,--silent BUILD=$(BUILD)/$* $(VARIANT))

# The rest is too slow for CI.

# The scenarios on Debian's kernel, in an emulated machine. Their runner goes there too.
test-kernel-amd64: TRIPLET = x86_64-linux-gnu
test-kernel-arm64: TRIPLET = aarch64-linux-gnu
GUEST_CHECK_LIBS = -pthread \
	$(addprefix $(BUILD)/kernel-$*/root/usr/lib/$(TRIPLET)/,libcheck_pic.a libsubunit.a) -lm
GUEST_VARIABLES = TEST_JOBS=2 CK_TIMEOUT_MULTIPLIER=5 \
	$(foreach name,TEST_JOBS CK_RUN_SUITE CK_RUN_CASE,$(if $($(name)),$(name)=$($(name))))

$(KERNEL_TESTS): test-kernel-%:
	@echo $@
	@[ -d $(BUILD)/kernel-$*/root ] || scripts/guest.sh unpack $* $(BUILD)/kernel-$*
	@$(MAKE) $(SECOND_MAKE) --silent BUILD=$(BUILD)/kernel-$* CC=$(TRIPLET)-gcc \
		NATIVE_CC=$(TRIPLET)-gcc for-scenarios CHECK_LIBS='$(GUEST_CHECK_LIBS)'
	@scripts/guest.sh run $* $(BUILD)/kernel-$* \
		"$(GUEST_VARIABLES) $(subst $(abspath $(BUILD)),/build,$(SCENARIO_PARAMETERS)) /build/scenario-runner"

# CPython's own network suites, bare and preloaded.
test-cpython:
	@scripts/setup.sh $@
	@$(MAKE) $(SECOND_MAKE) $(BUILD)/cpython-tests lib
	@CK_TIMEOUT_MULTIPLIER=30 $(TEST_PARAMETERS) $(BUILD)/cpython-tests

# One long scenario, in a host of its own.
soak: SCENARIO_HOST = $(abspath $(BUILD))/soak-host
soak:
	@scripts/setup.sh test
	@$(MAKE) $(SECOND_MAKE) $(BUILD)/scenario-runner $(BUILD)/soak-host lib
	@CK_TIMEOUT_MULTIPLIER=30 $(RUN_SCENARIOS)

$(BUILD)/soak-host: $(call objects,tests/soak/*.c) $(HOST_OBJECTS)
	$(LINK) -pthread

# libFuzzer on each tests/fuzz/NAME.c, with NAME.dict, under ASan and UBSan. What it learns stays in
# $(BUILD)/fuzz/NAME.corpus, and an input that fails is saved beside that folder.
FUZZ_SECONDS ?= 300
FUZZ_CC ?= clang
FUZZERS = $(patsubst tests/fuzz/%.c,fuzz-%,$(wildcard tests/fuzz/*.c))

fuzz:
	@scripts/setup.sh $@
	@$(MAKE) $(SECOND_MAKE) $(FUZZERS)

.PHONY: $(FUZZERS)
fuzz-parsers: FUZZ_SEEDS = tests/unit/rule_files
$(FUZZERS): fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -timeout=10 -dict=tests/fuzz/$*.dict \
		-artifact_prefix=$<- -print_final_stats=1 $<.corpus $(FUZZ_SEEDS)

$(BUILD)/fuzz/%: tests/fuzz/%.c $(wildcard policy/*.[ch] policy/*/*.[ch])
	$(call step,CC) $(FUZZ_CC) $(ALL_CPPFLAGS) -std=c11 $(WARNINGS) -O1 -g \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o $@ $(filter %.c,$^)
