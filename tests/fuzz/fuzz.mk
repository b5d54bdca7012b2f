# `make fuzz` feeds the parsers to libFuzzer under ASan and UBSan. It is too slow for CI. What it
# learns stays in $(BUILD)/fuzz/corpus, and an input that fails is saved beside that folder.
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang

.PHONY: fuzz
fuzz:
	@scripts/setup.sh fuzz
	@$(MAKE) --no-print-directory $(BUILD)/fuzz/parsers
	@mkdir -p $(BUILD)/fuzz/corpus
	$(BUILD)/fuzz/parsers -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -timeout=10 \
		-dict=tests/fuzz/words.dict -artifact_prefix=$(BUILD)/fuzz/ -print_final_stats=1 \
		$(BUILD)/fuzz/corpus tests/unit/rule_files

$(BUILD)/fuzz/parsers: tests/fuzz/parsers.c $(wildcard policy/*.[ch] policy/*/*.[ch])
	@mkdir -p $(@D)
	$(FUZZ_CC) $(ALL_CPPFLAGS) -std=c11 $(WARNINGS) -O1 -g -fsanitize=fuzzer,address,undefined \
		-fno-sanitize-recover=all -o $@ $(filter %.c,$^)
