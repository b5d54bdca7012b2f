TEST_TARGETS += test-cli

# Programs that the library cannot reach.
CLIENTS = $(addprefix $(BUILD)/clients/,go-static go-cgo musl-static musl-dynamic)

.PHONY: test-cli
test-cli: $(BUILD)/cli-tests $(CLIENTS) all deb
	@$(RUN_CHECK)

test-programs: $(CLIENTS)

$(BUILD)/cli-tests: $(call objects,tests/cli/*.c) $(POLICY_OBJECTS) $(CHECK_SUPPORT)
	$(LINK_CHECK) $(SECCOMP_LIBS)

$(BUILD)/clients/go-%: tests/cli/clients/client.go
	CGO_ENABLED=$(if $(filter cgo,$*),1,0) GOCACHE='$(abspath $(BUILD))/go-cache' go build -o $@ $<

$(BUILD)/clients/musl-%: tests/cli/clients/client.c
	@mkdir -p $(@D)
	musl-gcc -D_GNU_SOURCE $(WARNINGS) $(if $(filter static,$*),-static) -o $@ $<
