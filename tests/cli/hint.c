/* The line that a failing program gets when its last network call was left alone. */
#include "tests/cli/shell.h"

#include "tests/support/dns.h"

#define UNKNOWN_NAME "try: socket.getaddrinfo(\"db\", 80)\nexcept OSError: pass\n"
#define CONNECT(port) "s = socket.socket(); s.connect_ex((\"127.0.0.1\", " #port "))\n"
#define UNIX(path) "socket.socket(socket.AF_UNIX).connect_ex(\"" path "\")\n"

static const char *stderr_of(const char *variables, const char *script)
{
    return sh(text("%s " PRELOADED "python3 -c 'import os, socket\n%s'", variables, script)).err;
}

static void expect_one_line(const char *err, const char *content)
{
    EXPECT_CONTAINS(err, content);
    EXPECT_EQ(count_occurrences(err, "\n"), 1);
}

SANDBOXED_TEST(unknown_name_gets_the_setting_that_retries_it)
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    const char *line = "getaddrinfo db: EAI_NONAME was not retried; RETRY_ON=+EAI_NONAME would";
    expect_one_line(stderr_of("", UNKNOWN_NAME "exit(3)"), line);
    expect_one_line(stderr_of("", UNKNOWN_NAME "os._exit(3)"), line);
    expect_one_line(sh(PRELOADED "curl -s http://db/").err, line);
    expect_one_line(stderr_of("RETRYSHIM_DELAY=1ms", UNKNOWN_NAME "exit(3)"), " RETRYSHIM_ON=+");
    const char *retried =
        stderr_of("RETRY_ON=+EAI_NONAME RETRY_ATTEMPTS=2", UNKNOWN_NAME "exit(3)");
    EXPECT_CONTAINS(retried, "gave up after 2 attempts");
    EXPECT_LACKS(retried, "would retry");
}

SANDBOXED_TEST(unix_path_gets_the_rule_that_retries_it)
{
    expect_one_line(stderr_of("", UNIX("/run/db.sock") "exit(1)"),
                    "ENOENT was not retried; RETRY_RULES='to=unix:/run/db.sock' would retry it");
    const char *retried = stderr_of("RETRY_RULES=to=unix:/run/db.sock RETRY_ATTEMPTS=2",
                                    UNIX("/run/db.sock") "exit(1)");
    EXPECT_CONTAINS(retried, "gave up after 2 attempts");
    EXPECT_LACKS(retried, "would retry");
}

SANDBOXED_TEST(connect_that_a_policy_forbids_gets_its_error_named)
{
    add_link();
    output_of("ip route add prohibit " FAR_IP);
    expect_one_line(sh(PRELOADED "nc -z " FAR_IP " 7000").err, "RETRY_ON=+EACCES would retry it");
}

SANDBOXED_TEST(failure_that_the_program_got_past_is_not_blamed)
{
    static const char *const scripts[] = {
        UNKNOWN_NAME "exit(0)",
        UNKNOWN_NAME "exit(256)",
        UNKNOWN_NAME CONNECT(7000) "exit(1)",
        UNKNOWN_NAME "socket.getaddrinfo(\"localhost\", 80); exit(1)",
        CONNECT(7000) UNIX("/run/keys") "s.send(b\"x\"); exit(1)",
        UNIX("/run/absent") "l = socket.socket(socket.AF_UNIX); l.bind(\"up\"); l.listen()\n" UNIX(
            "up") "exit(1)",
        UNIX("/var/run/nscd/socket") "exit(1)",
        UNKNOWN_NAME "os.wait() if os.fork() else exit(1)",
    };
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    start_server((struct server_plan){0});
    for (int i = 0; i < COUNT_OF(scripts); i++)
        EXPECT_TEXT(stderr_of("", scripts[i]), "");
    EXPECT_TEXT(stderr_of("RETRY_ATTEMPTS=1", UNKNOWN_NAME "exit(1)"), "");
    EXPECT_TEXT(stderr_of("RETRY_LOG_LEVEL=off", UNKNOWN_NAME "exit(1)"), "");
}
