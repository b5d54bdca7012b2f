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
        *(.text.accept .text.accept4 .text.close .text.dup .text.read .text.readv .text.recv .text.recvfrom)
        *(.text.write .text.write_to_socket .text.writev .text.send .text.sendto .text.sendmsg .text.send_transfer* .text.move_by_send*)
        *(.text.epoll_ctl .text.epoll_wait .text.epoll_pwait .text.epoll_finish)
        *(.text.epoll_index_add .text.epoll_index_find .text.epoll_waiters_of)
        *(.text.poll .text.poll_watched)
        *(.text.getaddrinfo .text.lookup_is_ours .text.lookup_with_retries .text.ask .text.ask.*)
        *(.text.read_answer .text.lookup_read_addrinfo .text.answer_add .text.destination_set_name)
        *(.text.known_names_remember .text.names_remember .text.call_count_plain_success)
        *(.text.address_hash .text.address_from_sockaddr .text.destination_init)
        *(.text.destination_key .text.counts_row_for .text.call_health_key .text.call_tally_for)
        *(.text.shared_state_flush_now_and_then .text.follow_up .text.destination_set_sockaddr)
        *(.text.known_names_recall .text.names_recall .text.best_way* .text.destination_is_trusted)
        *(.text.stand_ins_note_connect .text.hand_overs_follow .text.hand_overs_are_watched)
        */core/recent_dials.o(.text*) *(.text.endpoint_key .text.host_hash .text.repeat_remember)
        *(.text.ready_check_is_wanted .text.slow_path_checks_readiness)
        *(.text.history_has_lately_failed)
    }
} INSERT BEFORE .text;

/* These fill the page that the loader has written already, instead of lying between large tables. */
SECTIONS {
    .bss.start : {
        *(.bss.process .bss.serving_generation .bss.never_failed*)
        . = ALIGN(64);
        *(.bss.fork_memory .bss.hand_overs_next_row) *(.bss.shim_state .bss.slow_path_reasons)
        *(.bss.descriptors_* .bss.descriptor_disturbances .bss.links_in_use .bss.hint_state)
        *(.bss.knowledge_version .bss.dial_count)
        *(.bss.shim_is_supervised .bss.epoll_index_has_had_reader)
        . = ALIGN(64);
        *(.bss.real_symbols) *crtbegin*.o(.bss) */wrappers/lifecycle.o(.bss*) */fd/real.o(.bss*)
        *(.bss.settings .bss.program .bss.adopted_stderr .bss.stores .bss.storm .bss.black_holes)
        *(.bss.is_finished .bss.has_unprinted_events .bss.next_flush .bss.watch_until)
        *(.bss.has_failures)
    }
} INSERT BEFORE .bss;
