# The scenarios again, for other C libraries and machines and under checkers. Each has its own
# build folder, so `make -j` runs them side by side.
PLATFORM_TARGETS = test-musl test-i386 test-i386-time64 test-aarch64
CHECKER_TARGETS = test-asan test-tsan test-valgrind

.PHONY: test-platforms test-checkers $(PLATFORM_TARGETS) $(CHECKER_TARGETS)
test-platforms:
	@scripts/setup.sh platforms
	@$(MAKE) --no-print-directory --keep-going --output-sync=recurse $(PLATFORM_TARGETS)

test-checkers:
	@scripts/setup.sh checkers
	@$(MAKE) --no-print-directory --keep-going --output-sync=recurse $(CHECKER_TARGETS)

VARIANT = --silent --no-print-directory --keep-going BUILD=$(BUILD)/$(@:test-%=%)

test-musl:
	@echo $@ && $(MAKE) $(VARIANT) CC=musl-gcc test-scenarios

I386 = CC='i686-linux-gnu-gcc -Wno-psabi'

test-i386:
	@echo $@ && $(MAKE) $(VARIANT) $(I386) test-scenarios

test-i386-time64:
	@echo $@ && $(MAKE) $(VARIANT) $(I386) \
		CPPFLAGS='-D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64' test-scenarios

test-aarch64:
	@echo $@ && $(MAKE) $(VARIANT) CC=aarch64-linux-gnu-gcc \
		SCENARIO_PREFIX='qemu-aarch64 -L /usr/aarch64-linux-gnu' \
		SCENARIO_PRELOAD_VARIABLE=QEMU_SET_ENV=LD_PRELOAD test-scenarios

SANITIZED = -O1 -g -fno-sanitize-recover=all

# ASan's runtime has to be the first library. Its signal stack is off because, in a cancelled
# thread, it trips over the marks of frames that were unwound.
test-asan:
	@echo $@ && ASAN_OPTIONS=use_sigaltstack=0 $(MAKE) $(VARIANT) \
		CFLAGS='$(SANITIZED) -fsanitize=address,undefined' \
		SCENARIO_PRELOAD="$$($(CC) -print-file-name=libasan.so)" test-unit test-scenarios

# TSan's runtime has to come after the library: beneath its own poll, it sees no lock being taken.
test-tsan:
	@echo $@ && $(MAKE) $(VARIANT) CFLAGS='$(SANITIZED) -fsanitize=thread' test-unit test-scenarios

VALGRIND = valgrind --quiet --error-exitcode=99 --leak-check=full

test-valgrind:
	@echo $@ && $(MAKE) $(VARIANT) SCENARIO_PREFIX='$(VALGRIND)' CK_RUN_SUITE=host_every_call \
		test-scenarios
