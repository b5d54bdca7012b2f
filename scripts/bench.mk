# `make bench` measures everything, `make bench SECTIONS='calls start'` a part of it, and
# `make bench-docs` puts the last results into docs/. scripts/bench/run.sh lists the sections.
SECTIONS ?=
BENCH = $(abspath $(BUILD))/bench

.PHONY: bench bench-tools bench-docs
bench:
	@scripts/setup.sh bench
	@$(MAKE) --no-print-directory --silent all bench-tools
	@$(BENCH)/measure sandbox '$(CURDIR)/scripts/bench/run.sh' '$(abspath $(BUILD))' $(SECTIONS)

bench-docs:
	@scripts/bench/publish.sh $(BENCH) docs

bench-tools: $(BENCH)/measure $(BENCH)/libempty.so $(BENCH)/libempty-dl.so $(BENCH)/libreturning.so

$(BENCH)/measure: $(call objects,scripts/bench/*.c tests/support/*.c tests/support/check/sandbox.c)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -pthread -ldl

$(BENCH)/libempty-dl.so: EMPTY_LIBS = $(LIBDL)
$(BENCH)/libempty.so $(BENCH)/libempty-dl.so:
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared $(LDFLAGS) -o $@ -x c /dev/null $(EMPTY_LIBS)

$(BENCH)/libreturning.so: scripts/bench/preloads/returning.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -fno-optimize-sibling-calls -fPIC -shared $(LDFLAGS) \
		-o $@ $< -ldl
