/* The smallest stack, the longest list and the highest descriptor. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"

#include <limits.h>

enum {
    /* musl allows a smaller stack, on which its own getaddrinfo does not fit. */
    GLIBC_SMALLEST_STACK = 16384,
    LONG_LIST = 10000,
    HIGH_DESCRIPTOR = 100000
};

static void run_on_smallest_stack(void *(*run)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    size_t size = ON_GLIBC ? PTHREAD_STACK_MIN : GLIBC_SMALLEST_STACK;
    /* A sanitizer's frames are several times as large. */
    EXPECT_EQ(pthread_attr_setstacksize(&attributes, UNDER_SANITIZER ? 16 * size : size), 0);
    EXPECT_EQ(pthread_create(&thread, &attributes, run, NULL), 0);
    join_thread(thread);
}

static void *use_everything_and_exit(void *unused)
{
    (void)unused;
    use_every_wrapper(listen_on(LOOPBACK, PORT));
    _exit(0);
}

SCENARIO(every_wrapper_fits_the_smallest_stack, EVERY_CALL_FAILS_ONCE "RETRY_LOG_LEVEL=debug")
{
    run_on_smallest_stack(use_everything_and_exit);
}

AFTERWARDS(every_wrapper_fits_the_smallest_stack)
{
    expect_every_kind_recovered();
}

SCENARIO(files_and_json_fit_the_smallest_stack, EVERY_CALL_FAILS_ONCE
         "RETRY_LOG_LEVEL=debug RETRY_LOG=log RETRY_LOG_FORMAT=json RETRY_STATE=state "
         "RETRY_CONFIG=rules RETRY_JITTER=wrong RETRY_RESOLVE=1ms")
{
    write_file("rules", "retry to=local*,10.0.0.0/8,[::1]:80 program=scen* on=+EACCES\n");
    run_on_smallest_stack(use_everything_and_exit);
}

AFTERWARDS(files_and_json_fit_the_smallest_stack)
{
    expect_every_kind_recovered();
    EXPECT_CONTAINS(read_file("log"), "\"reload\"");
}

static void *poll_long_list(void *unused)
{
    static struct pollfd entries[LONG_LIST];
    int idle = listen_on(LOOPBACK, OTHER_PORT);
    for (int i = 0; i < LONG_LIST; i++)
        entries[i] = (struct pollfd){.fd = idle, .events = POLLIN};
    struct pollfd *last = &entries[LONG_LIST - 1];
    *last = (struct pollfd){.fd = begin_connect(LOOPBACK, PORT), .events = POLLOUT};
    EXPECT_EQ(poll(entries, LONG_LIST, PATIENCE_MS), 1);
    EXPECT_EQ(last->revents, POLLOUT);
    EXPECT_EQ(peer_port(last->fd), PORT);
    return unused;
}

SCENARIO(poll_of_ten_thousand_entries_drives_the_retries, "RETRY_LOG_LEVEL=debug")
{
    require_descriptors(LONG_LIST);
    listen_after_refusals(3, PORT);
    run_on_smallest_stack(poll_long_list);
}

SCENARIO(descriptor_one_hundred_thousand_is_retried, "")
{
    require_descriptors(HIGH_DESCRIPTOR + 1);
    listen_after_refusals(3, PORT);
    int fd = MUST(dup2(socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK), HIGH_DESCRIPTOR));
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    EXPECT_EQ(next_events(epoll_watching(fd, EPOLLOUT), PATIENCE_MS), EPOLLOUT);
    await_connection(fd, PORT);
}
