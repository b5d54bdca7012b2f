/* A million mixed calls from eight threads, with faults on and the rule file changing. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <dirent.h>
#include <stdio.h>

enum {
    THREADS = 8,
    CALLS = 1000000,
    WARM_UP_CALLS = CALLS / 5,
    ALLOWED_GROWTH_KB = 512
};

/* What the program saw, to be held against the report. */
static struct seen {
    const char *call;
    atomic_int calls;
    atomic_int failed;
} connects = {.call = "connect"}, lookups = {.call = "getaddrinfo"}, sends = {.call = "send"};

static atomic_int calls_made;
static atomic_int connections;

static bool count_call(struct seen *seen, bool has_succeeded)
{
    calls_made++;
    seen->calls++;
    seen->failed += !has_succeeded;
    return has_succeeded;
}

/* Sends one byte by each call in turn. Those that were said to be sent arrive, once and in order.
 */
static void send_bytes(int fd, int peer, int round)
{
    char sent[2] = "";
    char received[sizeof sent + 1];
    size_t count = 0;
    for (size_t i = 0; i < sizeof sent; i++) {
        sent[count] = (char)i;
        ssize_t size = send_calls[(round + i) % SEND_CALL_COUNT].move(fd, &sent[count], 1);
        count += count_call(&sends, size == 1);
    }
    MUST(shutdown(fd, SHUT_WR));
    EXPECT_EQ(recv(peer, received, sizeof received, MSG_WAITALL), count);
    EXPECT(memcmp(sent, received, count) == 0);
}

/* Turn by turn a blocking connect, and a pending one with each kind of wait. */
static bool connect_somehow(int fd, int port, int round)
{
    int manner = round % (WRITABLE_WAIT_COUNT + 1);
    if (manner == WRITABLE_WAIT_COUNT)
        return connect_to(fd, LOOPBACK, port) == 0;
    set_blocking(fd, false);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, port), EINPROGRESS);
    EXPECT_EQ(writable_waits[manner].wait(fd, 3 * PATIENCE_MS), 1);
    return socket_error(fd) == 0;
}

static void use_connection(int listener, int port, int round)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    if (count_call(&connects, connect_somehow(fd, port, round))) {
        int peer = accept_one(listener);
        connections++;
        send_bytes(fd, peer, round);
        close_with_reset(peer);
    }
    MUST(close(fd));
}

static void use_dead_port(int round)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    EXPECT(!count_call(&connects, connect_somehow(fd, PORT, round)));
    MUST(close(fd));
}

static void *work(void *listener_address)
{
    int listener = *(int *)listener_address;
    int port = local_port(listener);
    for (int round = 0; calls_made < CALLS; round++) {
        count_call(&lookups, lookup_calls->finds("localhost"));
        use_connection(listener, port, round);
        if (round % 5 == 0)
            use_dead_port(round);
    }
    EXPECT_EQ(accept_all(listener), 0);
    return NULL;
}

/* Every fifth version is a bad edit. */
static void change_rules(void *unused)
{
    (void)unused;
    for (int version = 0;; version++) {
        const char *bad_line = version % 5 == 4 ? "retry attempts=many\n" : "";
        write_file("rules.new",
                   text("retry attempts=%d delay=20us\n%s"
                        "chaos fail=ECONNREFUSED,EHOSTUNREACH chance=%d%%\n"
                        "chaos fail=EAI_AGAIN chance=20%%\nchaos fail=ENOBUFS chance=20%%\n",
                        2 + version % 3, bad_line, 10 + version % 4 * 10));
        MUST(rename("rules.new", "rules"));
        sleep_ms(130);
    }
}

static long resident_kb(void)
{
    return strtol(strstr(read_file("/proc/self/status"), "VmRSS:") + strlen("VmRSS:"), NULL, 10);
}

static int count_descriptors(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    EXPECT(descriptors);
    int count = 0;
    while (readdir(descriptors))
        count++;
    closedir(descriptors);
    return count;
}

static long resident_kb_after(int calls)
{
    while (calls_made < calls)
        sleep_ms(1);
    return resident_kb();
}

static void write_down(const struct seen *seen)
{
    write_file(seen->call, text("calls=%d failed=%d abandoned=0 recovered>0 injected>0",
                                seen->calls, seen->failed));
}

SCENARIO(million_calls_leak_nothing_and_add_up,
         "RETRY_CONFIG=rules RETRY_STATE=state RETRY_RATE=unlimited RETRY_LOG=log RETRY_STATS=off")
{
    pthread_t threads[THREADS];
    int listeners[THREADS];
    start_fixture(change_rules, NULL);
    AWAIT(file_exists("rules"));
    for (int i = 0; i < THREADS; i++)
        listeners[i] = listen_on(LOOPBACK, OTHER_PORT + i);
    int descriptors = count_descriptors();
    long long start_ms = now_ms();
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(work, &listeners[i]);
    long warm_kb = resident_kb_after(WARM_UP_CALLS);
    long last_kb = resident_kb_after(CALLS);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);

    printf("%d calls in %lld ms; resident %ld kB after %d calls and %ld kB at the end; "
           "%d descriptors gained\n",
           calls_made, ms_since(start_ms), warm_kb, WARM_UP_CALLS, last_kb,
           count_descriptors() - descriptors);
    EXPECT_BETWEEN(last_kb, 0, warm_kb + ALLOWED_GROWTH_KB);
    EXPECT_EQ(count_descriptors(), descriptors);
    EXPECT_EQ(kernel_count("Tcp", "PassiveOpens"), connections);
    write_down(&connects);
    write_down(&lookups);
    write_down(&sends);
}

AFTERWARDS(million_calls_leak_nothing_and_add_up)
{
    EXPECT_ROW("connect", NULL, read_file("connect"));
    EXPECT_ROW("getaddrinfo", NULL, read_file("getaddrinfo"));
    EXPECT_ROW("send", NULL, read_file("send"));
    printf("%s%s", read_file(STDOUT_FILE), read_file(REPORT_FILE));
}
