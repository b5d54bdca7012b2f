/*
 * Most of what the library adds to a process's start is page faults, and to a healthy call, misses
 * of the caches that the kernel has just filled. So what every process and every healthy call uses
 * lies together. Only speed depends on these lists.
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
        *(.text.log_has_unsummed_warnings .text.shared_state_is_on)
        *(.text.give_hint .text.hint_give)
    }
    .text.healthy : {
        *(.text.socket .text.connect .text.connect_with_retries .text.getsockopt .text.setsockopt)
        *(.text.accept .text.accept4 .text.close .text.read .text.readv .text.recv .text.recvfrom)
        *(.text.write .text.write_to_socket .text.writev .text.send .text.sendto .text.sendmsg .text.send_transfer* .text.move_by_send*)
        *(.text.epoll_ctl .text.epoll_wait .text.epoll_pwait .text.epoll_finish)
        *(.text.epoll_index_add .text.epoll_index_find .text.epoll_waiters_of)
        *(.text.poll .text.poll_watched)
    }
} INSERT BEFORE .text;

/* These fill the page that the loader has written already, instead of lying between large tables. */
SECTIONS {
    .bss.start : {
        *crtbegin*.o(.bss)
        */wrappers/lifecycle.o(.bss*) */fd/real.o(.bss*)
        *(.bss.settings .bss.process .bss.program .bss.adopted_stderr .bss.stores .bss.storm)
        *(.bss.dial_count .bss.black_holes .bss.hint_state .bss.is_finished)
        *(.bss.has_unprinted_events .bss.slow_path_reasons .bss.links_in_use .bss.fork_memory)
        *(.bss.descriptors_* .bss.descriptor_disturbances .bss.serving_generation .bss.next_flush)
        *(.bss.hand_overs_next_row .bss.watch_until .bss.has_failures .bss.knowledge_version)
    }
} INSERT BEFORE .bss;
