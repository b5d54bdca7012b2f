.PHONY: lint lint-all lint-format lint-shell lint-includes bench bench-tools bench-docs

# `make lint` checks every tracked C and shell file. `make lint LINT_PATHS=policy` checks fewer.
LINT_PATHS ?= .

lint:
	@scripts/setup.sh lint
	@$(MAKE) $(SECOND_MAKE) --keep-going --output-sync lint-all

# Only that second make needs git, so a build from a tarball never asks for it.
ifeq ($(MAKECMDGOALS),lint-all)
LINT_FILES := $(wildcard $(shell git ls-files -- $(LINT_PATHS)))
LINT_C = $(filter %.c %.h,$(LINT_FILES))
LINT_SHELL = $(filter %.sh %.bash .ci/run,$(LINT_FILES))
LINT_UNITS = $(addprefix lint/,$(filter %.c,$(LINT_FILES)))
ifeq ($(LINT_FILES),)
$(error git tracks no file under $(LINT_PATHS))
endif

lint-all: lint-format lint-shell lint-includes $(LINT_UNITS)
	@echo "lint: $(words $(LINT_C)) C and $(words $(LINT_SHELL)) shell files are clean"

lint-format:
	@$(if $(LINT_C),clang-format --dry-run --Werror $(LINT_C))

lint-shell:
	@$(if $(LINT_SHELL),shellcheck $(LINT_SHELL))

lint-includes:
	@scripts/check-includes.sh

# The examples include the header as a user does.
lint/docs/examples/%: ALL_CPPFLAGS += -Ishim

# A full compile, since gcc finds several kinds of fault only while it optimises.
.PHONY: $(LINT_UNITS)
$(LINT_UNITS): lint/%:
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Werror -S -o /dev/null $*
	@clang-tidy --quiet $* -- $(ALL_CPPFLAGS) -std=c11 $(WARNINGS) -fno-caret-diagnostics
endif

# `make bench` measures everything, `make bench SECTIONS='calls start'` a part of it, and
# `make bench-docs` puts the last results into docs/. scripts/bench/run.sh lists the sections.
SECTIONS ?=
BENCH = $(abspath $(BUILD))/bench

bench:
	@scripts/setup.sh bench
	@$(MAKE) $(SECOND_MAKE) --silent all bench-tools
	@$(BENCH)/measure sandbox '$(CURDIR)/scripts/bench/run.sh' '$(abspath $(BUILD))' $(SECTIONS)

bench-docs:
	@scripts/bench/publish.sh $(BENCH) docs

bench-tools: $(BENCH)/measure $(BENCH)/libempty.so $(BENCH)/libreturning.so \
	$(BENCH)/libleast.so $(BUILD)/clients/dials $(BUILD)/clients/zone

$(BENCH)/measure: $(call objects,scripts/bench/*.c tests/support/*.c tests/support/check/sandbox.c)
	$(LINK) -pthread -ldl

$(BENCH)/libempty.so:
	$(LINK) -shared -x c /dev/null

$(BENCH)/libreturning.so $(BENCH)/libleast.so: $(BENCH)/lib%.so: scripts/bench/preloads/%.c
	$(COMPILE) -U_FORTIFY_SOURCE -fPIC -shared $(LDFLAGS) -o $@ $< -ldl
