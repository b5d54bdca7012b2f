# `make lint` checks every tracked C and shell file. `make lint LINT_PATHS=policy` checks fewer.
LINT_PATHS ?= .

.PHONY: lint lint-all lint-format lint-shell
lint:
	@scripts/setup.sh lint
	@$(MAKE) --no-print-directory --keep-going --output-sync --jobs=$$(nproc) lint-all

# Only that second make needs git, so a build from a tarball never asks for it.
ifeq ($(MAKECMDGOALS),lint-all)
LINT_FILES := $(wildcard $(shell git ls-files -- $(LINT_PATHS)))
LINT_C = $(filter %.c %.h,$(LINT_FILES))
LINT_SHELL = $(filter %.sh %.bash .ci/run,$(LINT_FILES))
LINT_UNITS = $(addprefix lint/,$(filter %.c,$(LINT_FILES)))
ifeq ($(LINT_FILES),)
$(error git tracks no file under $(LINT_PATHS))
endif

lint-all: lint-format lint-shell $(LINT_UNITS)
	@echo "lint: $(words $(LINT_C)) C and $(words $(LINT_SHELL)) shell files are clean"

lint-format:
	@$(if $(LINT_C),clang-format --dry-run --Werror $(LINT_C))

lint-shell:
	@$(if $(LINT_SHELL),shellcheck $(LINT_SHELL))

# A full compile, since gcc finds several kinds of fault only while it optimises.
.PHONY: $(LINT_UNITS)
$(LINT_UNITS): lint/%:
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Werror -S -o /dev/null $*
	@clang-tidy --quiet $* -- $(ALL_CPPFLAGS) -std=c11 $(WARNINGS) -fno-caret-diagnostics
endif
