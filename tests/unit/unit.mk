TEST_TARGETS += test-unit

.PHONY: test-unit
test-unit: $(BUILD)/unit-tests
	@$(RUN_CHECK)

$(BUILD)/unit-tests: $(call objects,tests/unit/*.c) $(POLICY_OBJECTS) $(CHECK_SUPPORT)
	$(LINK_CHECK) -pthread
