# The build is a second make, since the compiler itself may have to be installed first.
.PHONY: demo
demo:
	@scripts/setup.sh demo
	@$(MAKE) --no-print-directory --silent lib
	@scripts/demo.sh $(BUILD)/libretryshim.so
