/* While nothing fails, a host may forbid every system call that it does not make itself. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <netdb.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* From linux/filter.h and linux/seccomp.h, which musl's compiler cannot see. */
struct instruction {
    uint16_t code;
    uint8_t skip_if_true;
    uint8_t skip_if_false;
    uint32_t operand;
};

struct filter {
    unsigned short length;
    struct instruction *instructions;
};

enum {
    LOAD_WORD = 0x20, /* the call's number, at offset 0 */
    FIRST_ARGUMENT = 16,
    JUMP_IF_EQUAL = 0x15,
    RETURN = 0x06,
    TRAP = 0x00030000,
    ALLOW = 0x7fff0000,
    FILTER_MODE = 2
};

/* clang-format off */
static const int own_calls[] = {
    SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_close, SYS_exit_group,
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
#ifdef __GLIBC__
    SYS_epoll_pwait2,
#endif
#ifdef SYS_poll
    SYS_poll, SYS_select, SYS_epoll_wait,
#endif
#ifdef SYS_socketcall
    SYS_socketcall, SYS__newselect, SYS_ppoll_time64, SYS_pselect6_time64,
#endif
};
/* clang-format on */

static void exit_with_call_number(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    syscall(SYS_exit_group, info->si_syscall ? info->si_syscall : EXIT_FAILURE);
}

static void install(struct filter filter)
{
    leave_out_if(UNDER_SANITIZER || running_under("qemu") || running_under("valgrind"),
                 "the checker or emulator makes system calls of its own");
    struct sigaction action = {.sa_sigaction = exit_with_call_number, .sa_flags = SA_SIGINFO};
    MUST(sigaction(SIGSYS, &action, NULL));
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_SECCOMP, FILTER_MODE, &filter));
}

static void allow_only_own_calls(void)
{
    struct instruction code[COUNT_OF(own_calls) + 3] = {{.code = LOAD_WORD}};
    int count = COUNT_OF(own_calls);
    for (int i = 0; i < count; i++)
        code[1 + i] = (struct instruction){JUMP_IF_EQUAL, count - i, 0, own_calls[i]};
    code[count + 1] = (struct instruction){.code = RETURN, .operand = TRAP};
    code[count + 2] = (struct instruction){.code = RETURN, .operand = ALLOW};
    install((struct filter){COUNT_OF(code), code});
}

/* Each wait and each send gets a socket on which it is the first thing after the connect. */
static void work_under_filter(void)
{
    int waited_for[WRITABLE_WAIT_COUNT];
    int sent_to[SEND_CALL_COUNT];
    listen_on(LOOPBACK, PORT);
    int blocking = MUST(dial(LOOPBACK, PORT));
    int unused = begin_connect(LOOPBACK, PORT);
    for (int i = 0; i < WRITABLE_WAIT_COUNT; i++)
        waited_for[i] = begin_connect(LOOPBACK, PORT);
    for (int i = 0; i < SEND_CALL_COUNT; i++)
        sent_to[i] = begin_connect(LOOPBACK, PORT);
    AWAIT(peer_port(sent_to[SEND_CALL_COUNT - 1]) == PORT);

    allow_only_own_calls();
    for (int i = 0; i < WRITABLE_WAIT_COUNT; i++) {
        EXPECT_EQ(writable_waits[i].wait(waited_for[i], PATIENCE_MS), 1);
        MUST(close(waited_for[i]));
    }
    for (int i = 0; i < SEND_CALL_COUNT; i++) {
        EXPECT_EQ(send_calls[i].move(sent_to[i], "", 1), 1);
        EXPECT_EQ(send_calls[i].move(blocking, "", 1), 1);
    }
    MUST(poll(NULL, 0, 1));
    MUST(close(unused));
    MUST(close(blocking));
    MUST(close(STDERR_FILENO));
}

SCENARIO(healthy_calls_and_exit_add_no_system_call, "RETRY_REPORT=")
{
    work_under_filter();
}

SCENARIO(rules_and_an_immediate_exit_add_no_system_call,
         "RETRY_REPORT= RETRY_DEADLINE=1m RETRY_RULES='to=:7000 attempts=5' RETRY_LOG=log")
{
    work_under_filter();
    _exit(0);
}

/* As systemd's RestrictAddressFamilies does, but fatally. */
SCENARIO(retries_open_no_netlink_socket, "")
{
    write_file("/etc/hosts", LOOPBACK " db\n127.0.0.2 db\n");
    listen_after_refusals(5, PORT);
    struct addrinfo *found;
    EXPECT_EQ(getaddrinfo("db", NULL, &(struct addrinfo){.ai_family = AF_INET}, &found), 0);
    struct instruction code[] = {
        {.code = LOAD_WORD},
        {JUMP_IF_EQUAL, 0, 3, SYS_socket},
        {.code = LOAD_WORD, .operand = FIRST_ARGUMENT},
        {JUMP_IF_EQUAL, 0, 1, AF_NETLINK},
        {.code = RETURN, .operand = TRAP},
        {.code = RETURN, .operand = ALLOW},
    };
    install((struct filter){COUNT_OF(code), code});
    MUST(dial(LOOPBACK, PORT));
}

SCENARIO(filter_catches_an_added_system_call, "RETRY_REPORT=", .status = SYS_getppid)
{
    allow_only_own_calls();
    getppid();
}
