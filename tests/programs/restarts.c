/*
 * Restarts real databases ten times. Clients connect while the server is down, which needs no
 * setting, and while it recovers, which needs a rule that names it.
 */
#include "tests/programs/restarts.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAIT "exec \"$TEST_BUILD/retryshim\" wait "
/* PostgreSQL forks for each attempt, so sixteen eager clients would starve a small machine. */
#define LOGGED \
    PRELOADED "RETRY_DELAY=100ms RETRY_MAX_DELAY=300ms RETRY_LOG=retries RETRY_LOG_LEVEL=info "
#define JAVA "java -XX:-UsePerfData -XX:TieredStopAtLevel=1 "
#define REDIS_CLI "redis-cli -p " SERVICE_PORT " -a secret --no-auth-warning "

enum {
    RESTARTS = 10,
    DRIVERS = 4
};

static int lines_with(const char *path, const char *words)
{
    return count_occurrences(read_file(path), words);
}

/* Until the log shows that so many more connects have begun, and met the server as it now is. */
static void await_first_failures(int more)
{
    static int wanted;
    wanted += more;
    for (long long start_ms = now_ms(); lines_with("retries", " attempt 1 failed") < wanted;
         sleep_ms(20))
        if (ms_since(start_ms) > 3LL * PATIENCE_MS)
            FAIL("a client does not retry:\n%s", must_run("tail results retries; true"));
}

static struct process start_server(const char *command)
{
    write_file("server.log", "");
    return start_command(text("exec " AS_ORDINARY_USER "%s >>server.log 2>&1", command));
}

static void stop_server(struct process server, int signal_number)
{
    kill(server.pid, signal_number);
    finish_command(server);
}

static void expect_still_waiting(struct process waiter)
{
    EXPECT_EQ(waitpid(waiter.pid, NULL, WNOHANG), 0);
}

/* They follow the orders in the file of that name. */
static void start_drivers(const char *orders, const char *settings)
{
    static const char *const drivers[DRIVERS] = {
        CLIENTS "/logins.sh",
        "python3 " CLIENTS "/logins.py",
        "NODE_PATH=\"$TEST_BUILD/node_modules\" node " CLIENTS "/logins.cjs",
        JAVA "-cp /usr/share/java/postgresql.jar:. Logins",
    };
    write_file(orders, "");
    for (int i = 0; i < DRIVERS; i++)
        start_command(text("tail -f -n +1 %s | " LOGGED "%s %s >>results 2>&1", orders, settings,
                           drivers[i]));
}

/* Each driver logs in twice, without TLS and with it. */
static void order_logins(const char *orders)
{
    must_run(text("printf 'db %%s\\n' disable require >>%s", orders));
    await_first_failures(2 * DRIVERS);
}

/* Half of the restarts, so as to keep well within the time of one test. */
static void restart_postgresql(int stopping_signal)
{
    /* Its recovery lasts until the file "recovered" exists. */
    const char *serve =
        text("%s -l -c ssl_cert_file=../tls.crt -c ssl_key_file=../tls.key "
             "-c hot_standby=off "
             "-c restore_command='until [ -e ../recovered ]; do sleep 0.02; done; false'",
             postgresql_service.serve);
    prepare_service(&postgresql_service);
    must_run(MAKE_CERTIFICATE);
    write_file("/etc/hosts", "127.0.0.1 localhost db\n");
    setenv("PGPORT", SERVICE_PORT, 1);
    setenv("PGUSER", "tester", 1);
    setenv("PGDATABASE", "postgres", 1);
    must_run("javac -J-XX:-UsePerfData -J-XX:TieredStopAtLevel=1 -d . " CLIENTS "/Logins.java");
    start_drivers("while-down", "");
    /* Under TLS, a process that lives on and has seen no failure needs the probe by name. */
    start_drivers("in-recovery",
                  "RETRY_RULES='to=db; to=db program=python3,node,java ready=postgres'");

    for (int restart = 0; restart < RESTARTS / 2; restart++) {
        in_case(text("restart %d", restart));
        must_run("rm -f recovered; touch data/recovery.signal");
        struct process waiter =
            start_command(WAIT "postgres://tester@db:" SERVICE_PORT "/postgres");
        order_logins("while-down");
        struct process server = start_server(serve);
        AWAIT(lines_with("server.log", "the database system is starting up") > 0);
        order_logins("in-recovery");
        expect_still_waiting(waiter);
        write_file("recovered", "");

        int ordered = 4 * DRIVERS * (restart + 1);
        AWAIT(lines_with("results", " ends ") == ordered);
        if (lines_with("results", " ends well\n") != ordered)
            FAIL("%s", must_run("grep badly results"));
        EXPECT_EQ(finish_command(waiter).status, 0);
        stop_server(server, stopping_signal);
    }
}

SANDBOXED_TEST(postgresql_drivers_log_in_through_clean_restarts)
{
    restart_postgresql(SIGINT);
}

SANDBOXED_TEST(postgresql_drivers_log_in_through_crashes)
{
    restart_postgresql(SIGQUIT);
}

static struct process start_increment(const char *settings)
{
    return start_command(text(LOGGED "%s " REDIS_CLI "incr count", settings));
}

static struct process start_transaction(void)
{
    return start_command("printf 'multi\\nincr count\\nexec\\n' | " LOGGED
                         "RETRY_READY=redis " REDIS_CLI);
}

static void expect_a_count(struct process client, const char *before)
{
    struct outcome outcome = finish_command(client);
    EXPECT_TEXT(outcome.out, text("%s%c\n", before, outcome.out[strspn(outcome.out, before)]));
    EXPECT_EQ(outcome.status, 0);
}

SANDBOXED_TEST(redis_runs_each_command_once_through_restarts)
{
    const char *serve = text("%s --requirepass secret --rdbcompression no", redis_service.serve);
    struct process server = start_server(text("%s --enable-debug-command yes", serve));
    AWAIT(lines_with("server.log", redis_service.ready) > 0);
    must_run(REDIS_CLI "debug populate 2000 key 1024; " REDIS_CLI "save");

    for (int restart = 0; restart < RESTARTS; restart++) {
        in_case(text("restart %d", restart));
        stop_server(server, SIGKILL);
        struct process waiter = start_command(WAIT "redis://:secret@127.0.0.1:" SERVICE_PORT);
        struct process increments[2] = {start_increment("")};
        struct process transactions[2] = {start_transaction()};
        await_first_failures(2);
        /* It would load for 40 s, if the delay were not lifted. */
        server = start_server(text("%s --key-load-delay 20000 "
                                   "--loading-process-events-interval-bytes 1024",
                                   serve));
        AWAIT(lines_with("server.log", "Loading RDB") > 0);
        increments[1] = start_increment("RETRY_RULES=to=127.0.0.1");
        transactions[1] = start_transaction();
        await_first_failures(2);
        expect_still_waiting(waiter);
        must_run(REDIS_CLI "config set key-load-delay 0");

        for (int i = 0; i < 2; i++) {
            expect_a_count(increments[i], "");
            expect_a_count(transactions[i], "OK\nQUEUED\n");
        }
        EXPECT_EQ(finish_command(waiter).status, 0);
        EXPECT_TEXT(must_run(REDIS_CLI "get count"), "4\n");
    }
}
