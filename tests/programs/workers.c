/* A server that forks workers and kills the slow ones, while an optional cache is down. */
#include "tests/support/check/sandbox.h"
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
    THREE_DEADLINES_MS = 30000,
    REQUESTS = 10
};

/* A client in C, such as a driver's, gives Python no chance to act on gunicorn's SIGABRT. */
#define APPLICATION                                         \
    "import signal, socket\n"                               \
    "def app(environ, respond):\n"                          \
    "    signal.signal(signal.SIGABRT, signal.SIG_IGN)\n"   \
    "    socket.socket().connect_ex(('127.0.0.2', 6379))\n" \
    "    respond('200 OK', [])\n"                           \
    "    return [b'page']\n"

static bool gets_page(void)
{
    return strcmp(run_command("curl -s http://" DESTINATION "/").out, "page") == 0;
}

/* Returns how many requests were lost before the first page. No later one may be. */
static int requests_lost(const char *launcher)
{
    write_file("site_with_cache.py", APPLICATION);
    write_file("server.log", "");
    struct process server = start_command(text("exec env %s gunicorn --timeout 3 -b " DESTINATION
                                               " site_with_cache:app >server.log 2>&1",
                                               launcher));
    AWAIT(strstr(read_file("server.log"), "Booting worker"));
    long long start_ms = now_ms();
    int lost = 0;
    for (; !gets_page(); lost++)
        EXPECT(ms_since(start_ms) < THREE_DEADLINES_MS + 2 * PATIENCE_MS);
    printf("%s: %d requests lost in %lld ms\n", *launcher ? "preloaded" : "bare", lost,
           ms_since(start_ms));
    for (int i = 0; i < REQUESTS; i++)
        EXPECT(gets_page());
    MUST(kill(server.pid, SIGTERM));
    finish_command(server);
    return lost;
}

SANDBOXED_TEST(gunicorn_serves_again_though_every_waiting_worker_is_killed)
{
    EXPECT_EQ(requests_lost(""), 0);
    requests_lost("LD_PRELOAD=$TEST_BUILD/libretryshim.so");
}
