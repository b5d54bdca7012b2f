/*
 * Most of what the library adds to a process's start is page faults. So what runs and is written in
 * every process, from load to exit, lies together. Only speed depends on these lists.
 */

/* The constants share a mapping with the symbol tables. */
SECTIONS {
    .rodata : { *(.rodata .rodata.*) }
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .eh_frame : { KEEP(*(.eh_frame)) }
} INSERT BEFORE .init;

/* One fault maps 64 kB of code. */
SECTIONS {
    .fini : { KEEP(*(SORT_NONE(.fini))) }
    .text.start : {
        *crtbegin*.o(.text)
        *(.text.startup* .text.exit* .text.unlikely* .text.real_symbol*)
        */wrappers/lifecycle.o(.text*) */fd/real.o(.text*) */fd/loader.o(.text*)
        */core/runtime.o(.text*) */core/settings.o(.text*) */core/process.o(.text*)
        */core/output.o(.text*) */core/summary.o(.text*) */os/kernel.o(.text*)
        */config/environment.o(.text*) */base/text.o(.text*)
        *(.text.dials_exist .text.log_has_unsummed_warnings .text.shared_state_is_on)
        *(.text.give_hint .text.hint_give)
    }
} INSERT BEFORE .text;

/* These fill the page that the loader has written already, instead of lying between large tables. */
SECTIONS {
    .bss.start : {
        *crtbegin*.o(.bss)
        */wrappers/lifecycle.o(.bss*) */fd/real.o(.bss*)
        *(.bss.settings .bss.process .bss.program .bss.adopted_stderr .bss.stores .bss.storm)
        *(.bss.dial_count .bss.black_holes .bss.hint_state .bss.is_finished)
        *(.bss.has_unprinted_events)
    }
} INSERT BEFORE .bss;
