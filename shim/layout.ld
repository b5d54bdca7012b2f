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
        *(.text.dials_exist .text.log_has_unsummed_warnings .text.shared_state_is_on)
        *(.text.give_hint .text.hint_give)
    }
    .text.healthy : {
        */wrappers/sockets.o(.text*) */wrappers/descriptors.o(.text*) */wrappers/accepts.o(.text*)
        */wrappers/epolls.o(.text*) */wrappers/sends.o(.text*) */wrappers/receives.o(.text*)
        */fd/connect.o(.text*) */fd/descriptor.o(.text*) */core/recent_dials.o(.text*)
        *(.text.address_hash .text.address_from_sockaddr .text.endpoint_key .text.host_hash)
        *(.text.destination_init .text.destination_set_sockaddr .text.destination_key)
        *(.text.lookup_is_under_way .text.known_names_recall .text.names_recall .text.best_way*)
        *(.text.stand_ins_note_connect .text.hand_overs_follow .text.slow_path_checks_readiness)
        *(.text.ready_check_is_wanted .text.history_has_lately_failed .text.counts_row_for)
        *(.text.call_health_key .text.call_*_plain_success .text.statistics_count_plain_send)
        *(.text.shared_state_flush_now_and_then .text.*first_attempt_* .text.end_first_attempt*)
        *(.text.stream_before_connect .text.stream_forget .text.connection_forget_known)
        *(.text.epoll_note_registration .text.epoll_find_registration .text.epoll_waiters_of)
        *(.text.epoll_index_add .text.epoll_index_find .text.epoll_set_name .text.epoll_finish)
        *(.text.sift_epoll .text.wait_finish .text.connection_hides_event)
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
        *(.bss.hand_overs_next_row .bss.watch_until .bss.has_failures)
    }
} INSERT BEFORE .bss;
