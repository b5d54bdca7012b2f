/* The library shares its process with other interposers, in either order. */
#include "tests/hosts/built.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"
#include "tests/support/sockets.h"

#include <string.h>
#include <unistd.h>

#define REPORTING "RETRY_REPORT=" REPORT_FILE

static void expect_rescue(const char *variables, const char *preloads, const char *client)
{
    in_case(preloads);
    unlink(REPORT_FILE);
    refuse_first(2, PORT);
    struct outcome outcome = run_command(
        text(REPORTING " %s LD_PRELOAD='%s' %s " LOOPBACK, variables, preloads, client));
    EXPECT_LACKS(outcome.err, "cannot be preloaded");
    EXPECT_CONTAINS(outcome.out, "ordinary");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1 attempts=3");
    remove_rules("input");
}

static void expect_rescue_beside(const char *neighbour, const char *variables)
{
    expect_rescue(variables, text("%s %s", neighbour, LIBRARY), CLIENT);
    expect_rescue(variables, text("%s %s", LIBRARY, neighbour), CLIENT);
}

SANDBOXED_TEST(jemalloc_may_come_before_or_after)
{
    listen_on(LOOPBACK, PORT);
    expect_rescue_beside("libjemalloc.so.2", "");
    expect_rescue_beside("libjemalloc.so.2", "RETRY_STATE=state RETRY_HOOKS=absent.so");
}

SANDBOXED_TEST(faketime_may_come_before_or_after)
{
    const char *faketime = "/usr/$LIB/faketime/libfaketime.so.1";
    listen_on(LOOPBACK, PORT);
    expect_rescue_beside(faketime, "FAKETIME=-10y");
    expect_rescue_beside(faketime, "FAKETIME='+1y x10'");
    expect_rescue_beside(faketime, "FAKETIME='2020-01-01 00:00:00'");
}

/* It grants every request unread. */
static void serve_as_proxy(void *unused)
{
    (void)unused;
    const char granted[] = "HTTP/1.0 200 OK\r\n\r\n";
    int listener = listen_on(LOOPBACK, OTHER_PORT);
    for (;;)
        MUST(write(accept_one(listener), granted, strlen(granted)));
}

static void expect_proxied(const char *preloads)
{
    in_case(preloads);
    must_run(text("PROXYCHAINS_CONF_FILE=proxychains.conf LD_PRELOAD='%s' %s 127.0.0.2", preloads,
                  CLIENT));
}

SANDBOXED_TEST(proxychains_may_come_before_or_after)
{
    write_file("proxychains.conf", "strict_chain\n[ProxyList]\nhttp 127.0.0.1 7001\n");
    start_fixture(serve_as_proxy, NULL);
    refuse_first(2, OTHER_PORT);
    expect_proxied(text("libproxychains.so.4 %s", LIBRARY));
    remove_rules("input");
    expect_proxied(text("%s libproxychains.so.4", LIBRARY));
}

/* ASan refuses to start behind any preloaded library, unless it is told not to mind. */
SANDBOXED_TEST(sanitized_host_needs_one_setting)
{
    const char *setting = "ASAN_OPTIONS=verify_asan_link_order=0";
    listen_on(LOOPBACK, PORT);
    expect_rescue(setting, LIBRARY, built("hosts/asan-client"));
    EXPECT_CONTAINS(read_file(text("%s/docs/host.md", test_parameter("TEST_SOURCE"))), setting);
}
