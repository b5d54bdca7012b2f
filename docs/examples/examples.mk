# The examples include the header as a user does, and the scenarios run them.
lint/docs/examples/%: ALL_CPPFLAGS += -Ishim

test-scenarios: $(patsubst docs/%.c,$(BUILD)/%.so,$(wildcard docs/examples/*.c))

$(BUILD)/examples/%.so: docs/examples/%.c shim/retryshim.h
	@mkdir -p $(@D)
	$(CC) -Ishim $(ALL_CFLAGS) -fPIC -shared $(LDFLAGS) -o $@ $<
