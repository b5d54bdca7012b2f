# Hosts that a scenario cannot be: setuid, sanitized, or started in an odd way.
TEST_TARGETS += test-hosts

.PHONY: test-hosts test-cpython soak
test-hosts: $(BUILD)/host-tests $(addprefix $(BUILD)/hosts/,client asan-client first-opens) all
	@$(RUN_CHECK)

$(BUILD)/host-tests: $(call objects,tests/hosts/*.c) $(CHECK_SUPPORT)
	$(LINK_CHECK)

$(BUILD)/hosts/client $(BUILD)/hosts/asan-client: tests/hosts/programs/client.c
$(BUILD)/hosts/first-opens: tests/hosts/programs/first_opens.c
$(BUILD)/hosts/asan-client: ALL_CFLAGS += -fsanitize=address
$(BUILD)/hosts/%:
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^

# CPython's own network suites, bare and preloaded. They take some minutes.
test-cpython:
	@scripts/setup.sh cpython
	@$(MAKE) --no-print-directory $(BUILD)/cpython-tests lib
	@CK_TIMEOUT_MULTIPLIER=30 $(TEST_PARAMETERS) $(BUILD)/cpython-tests

$(BUILD)/cpython-tests: $(call objects,tests/cpython/*.c) $(CHECK_SUPPORT)
	$(LINK_CHECK)

# One long scenario, in a host of its own.
soak: SCENARIO_HOST = $(abspath $(BUILD))/soak-host
soak:
	@scripts/setup.sh scenarios
	@$(MAKE) --no-print-directory $(BUILD)/scenario-runner $(BUILD)/soak-host lib
	@CK_TIMEOUT_MULTIPLIER=30 $(SCENARIO_PARAMETERS) $(TEST_PARAMETERS) $(BUILD)/scenario-runner

$(BUILD)/soak-host: $(call objects,tests/soak/*.c tests/support/*.c tests/support/host/*.c)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -pthread
