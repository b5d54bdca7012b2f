/* The library loads into a process that is not ready for it, and leaves no trace at main. */
#include "tests/support/every_wrapper.h"
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/select.h>

/* glibc runs the constructor of the last preload first, and musl that of the first. */
#define STARTING_EARLIER(library) \
    .preload_before = ON_GLIBC ? NULL : (library), .preload_after = ON_GLIBC ? (library) : NULL

void run_before_the_library_starts(void);

/* Only the first network call finds the library unstarted, so each kind is first in some child. */
static void call_first_in_child(int kind, int listener)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        if (kind < LOOKUP_CALL_COUNT)
            EXPECT(lookup_calls[kind].finds("localhost"));
        else if (kind == LOOKUP_CALL_COUNT)
            EXPECT_ERRNO(send(listener, "", 1, MSG_NOSIGNAL), EPIPE);
        use_socket_wrappers(listener);
        _exit(0);
    }
    expect_child_succeeds(child);
}

void run_before_the_library_starts(void)
{
    setenv("RETRY_ATTEMPTS", "3", 1);
    int listener = listen_on(LOOPBACK, PORT);
    for (int kind = 0; kind < LOOKUP_CALL_COUNT + 2; kind++)
        call_first_in_child(kind, listener);
    use_every_wrapper(listener);
}

SCENARIO(earlier_constructor_can_call_every_wrapper, "RETRY_ATTEMPTS=2",
         STARTING_EARLIER("libearly_caller.so"))
{
    /* The library saw the constructor's setting, so it did start later. */
    EXPECT_EQ(attempts_to(LOOPBACK, OTHER_PORT), 3);
}

#define LOCKING_ALLOCATOR (UNDER_SANITIZER ? NULL : "liblocking_allocator.so")

static void expect_no_allocation(void)
{
    leave_out_if(UNDER_SANITIZER || running_under("valgrind"), "the checker has its own allocator");
    const atomic_int *allocations = dlsym(RTLD_DEFAULT, "allocations");
    int listener = listen_on(LOOPBACK, PORT);
    int at_main = *allocations;
    refuse_first(2, PORT);
    int before = *allocations;
    EXPECT(before > at_main);
    use_socket_wrappers(listener);
    EXPECT_EQ(*allocations, before);
}

SCENARIO(allocator_in_front_may_close_under_its_lock, "", .preload_before = LOCKING_ALLOCATOR)
{
    expect_no_allocation();
}

SCENARIO(allocator_behind_may_close_under_its_lock, EVERY_CALL_FAILS_ONCE "RETRY_LOG_LEVEL=debug",
         .preload_after = LOCKING_ALLOCATOR)
{
    expect_no_allocation();
}

#define BROKEN_SETTINGS                                                           \
    "RETRY_DELAY=5 RETRY_MAX_ATTEMPTS=x RETRY_RULES=to= RETRY_LOG=/absent/log "   \
    "RETRY_LOG_LEVEL=debug RETRY_CONFIG=/absent/rules RETRY_STATE=/absent/state " \
    "RETRY_HOOKS=/absent/hook.so RETRY_REPORT=/absent/report.csv "

SCENARIO(broken_settings_leave_no_error_at_main, BROKEN_SETTINGS)
{
    EXPECT_EQ(errno, 0);
    EXPECT(dlerror() == NULL);
}

/* No call in these tests sets it. */
enum {
    MARK = EDOM
};

static void expect_errno_kept(int result)
{
    EXPECT_EQ(errno, MARK);
    MUST(result);
}

SCENARIO(recovered_calls_leave_errno_alone, BROKEN_SETTINGS
         "RETRY_SEND_DEADLINE=1m RETRY_CHAOS='fail=ENOBUFS first=2; fail=EAI_AGAIN first=2'")
{
    listen_after_refusals(2, PORT);
    listen_after_refusals(2, OTHER_PORT);
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    errno = MARK;
    expect_errno_kept(connect_to(fd, LOOPBACK, PORT));
    expect_errno_kept((int)send(fd, "", 1, 0));

    fd = begin_connect(LOOPBACK, OTHER_PORT);
    errno = MARK;
    expect_errno_kept(poll_one(fd, POLLOUT, PATIENCE_MS));

    EXPECT(count_addresses("localhost") > 0);
    int after_recovery = errno;
    errno = MARK;
    count_addresses("localhost");
    EXPECT_EQ(after_recovery, errno);
}

static const char *read_library(const char *option)
{
    return must_run(text("readelf --wide %s \"$SCENARIO_LIBRARY\"", option));
}

SCENARIO(library_needs_nothing_newer_than_glibc_2_17, "")
{
    leave_out_if(!ON_GLIBC, "musl has no symbol versions");
    leave_out_if(UNDER_SANITIZER, "this build needs the sanitizer's runtime");
    const char *needs = read_library("--dynamic");
    EXPECT_EQ(count_occurrences(needs, "(NEEDED)"), 1);
    EXPECT_CONTAINS(needs, "[libc.so.6]");
    EXPECT_LACKS(needs, "RELR");

    /* An old libc does not have these. */
    const char *symbols = read_library("--dyn-syms");
    EXPECT_LACKS(symbols, "UND dlopen");
    EXPECT_LACKS(symbols, "UND dlsym");
    EXPECT_LACKS(symbols, "UND dlerror");

    const char *version = read_library("--version-info");
    EXPECT_CONTAINS(version, "GLIBC_2.");
    for (; (version = strstr(version, "GLIBC_2.")); version++)
        EXPECT_BETWEEN(strtol(version + strlen("GLIBC_2."), NULL, 10), 0, 17);
}

static void expect_in_library(const char *name, void *function)
{
    Dl_info found;
    in_case(name);
    EXPECT(dladdr(function, &found));
    EXPECT_CONTAINS(found.dli_fname, "libretryshim");
}

#define EXPECT_IN_LIBRARY(function) expect_in_library(#function, (void *)(function))

/* The headers redirect these to other symbols where time_t or off_t has been widened. */
SCENARIO(renamed_calls_still_reach_the_library, "")
{
    leave_out_if(UNDER_SANITIZER, "the sanitizer's own wrappers come first");
    EXPECT_IN_LIBRARY(ppoll);
    EXPECT_IN_LIBRARY(select);
    EXPECT_IN_LIBRARY(pselect);
    EXPECT_IN_LIBRARY(sendmsg);
    EXPECT_IN_LIBRARY(sendmmsg);
    EXPECT_IN_LIBRARY(recvmsg);
    EXPECT_IN_LIBRARY(recvmmsg);
    EXPECT_IN_LIBRARY(getsockopt);
    EXPECT_IN_LIBRARY(setsockopt);
    EXPECT_IN_LIBRARY(fcntl);
#ifdef __GLIBC__
    EXPECT_IN_LIBRARY(epoll_pwait2);
#endif
}
