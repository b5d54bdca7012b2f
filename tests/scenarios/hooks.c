/* The chain of RETRY_HOOKS, and the example hook of the manual. */
#include "tests/support/preloads/scripted_hook.h"
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <dlfcn.h>
#include <netdb.h>
#include <setjmp.h>

#define SCRIPTED "\"$TEST_BUILD/preloads/libscripted_hook.so\""
#define EXAMPLE "\"$TEST_BUILD/examples/wanted_addresses.so\""
#define HOOKS(list) "RETRY_DELAY=1ms RETRY_ATTEMPTS=3 RETRY_HOOKS=" list
#define WANTING_TWO " WANTED_NAME=peers WANTED_ADDRESSES=2"

/* A line for each time the hook ran. */
static const char *trace = "";
/* The hook's verdicts in turn: accept, retry, give up, or anything else to pass the verdict on. */
static const char *verdicts;
static void (*side_effect)(const struct retryshim_event *event);

static void note(const struct retryshim_event *event, const char *ending)
{
    static const char *const calls[] = {"connect", "getaddrinfo", "send"};
    trace = text("%s%s %s %d %s%s %s\n", trace, calls[event->call], event->destination,
                 (int)event->attempt, event->error ? event->error_name : "ok",
                 event->injected ? "*" : "", ending);
}

static enum retryshim_verdict judge(const struct retryshim_event *event,
                                    enum retryshim_verdict so_far)
{
    static const char *const names[] = {"accept", "retry", "give_up"};
    static const char letters[] = "arg";
    note(event, names[so_far]);
    if (side_effect)
        side_effect(event);
    const char *letter = *verdicts ? strchr(letters, *verdicts++) : NULL;
    return letter ? (enum retryshim_verdict)(letter - letters) : so_far;
}

static void done(const struct retryshim_event *event, enum retryshim_outcome outcome)
{
    static const char *const names[] = {"SUCCEEDED", "RECOVERED", "FAILED", "ABANDONED"};
    note(event, names[outcome]);
}

static void script_hook(const char *its_verdicts)
{
    void *library = dlopen(text("%s/preloads/libscripted_hook.so", getenv("TEST_BUILD")), RTLD_NOW);
    EXPECT(library);
    *(struct scripted_hook *)dlsym(library, "scripted_hook") = (struct scripted_hook){judge, done};
    verdicts = its_verdicts;
    trace = "";
}

SCENARIO(hook_sees_each_attempt_and_the_end, HOOKS(SCRIPTED) " RETRY_CHAOS='fail=ENOBUFS first=1'"
                                                             " RETRY_SEND_DEADLINE=20s")
{
    listen_after_refusals(1, PORT);
    write_file("/etc/hosts", LOOPBACK " db\n");
    script_hook("");
    EXPECT_EQ(send(MUST(dial_name("db", PORT)), "x", 1, 0), 1);
    EXPECT_TEXT(trace, "getaddrinfo db 1 ok accept\n"
                       "getaddrinfo db 1 ok SUCCEEDED\n"
                       "connect db:7000 1 ECONNREFUSED retry\n"
                       "connect db:7000 2 ok accept\n"
                       "connect db:7000 2 ok RECOVERED\n"
                       "send db:7000 1 ENOBUFS* retry\n"
                       "send db:7000 2 ok accept\n"
                       "send db:7000 2 ok RECOVERED\n");
}

SCENARIO(each_hook_gets_the_verdict_of_the_one_before, HOOKS(SCRIPTED ":" SCRIPTED))
{
    script_hook("gr-g");
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 2);
    EXPECT_TEXT(trace, "connect " DESTINATION " 1 ECONNREFUSED retry\n"
                       "connect " DESTINATION " 1 ECONNREFUSED give_up\n"
                       "connect " DESTINATION " 2 ECONNREFUSED retry\n"
                       "connect " DESTINATION " 2 ECONNREFUSED retry\n"
                       "connect " DESTINATION " 2 ECONNREFUSED FAILED\n"
                       "connect " DESTINATION " 2 ECONNREFUSED FAILED\n");
}

SCENARIO(hook_retries_an_unlisted_error_within_the_limits,
         HOOKS(SCRIPTED ":" EXAMPLE) " RETRY_ON=ETIMEDOUT")
{
    script_hook("rrrrr");
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3);
}

SCENARIO(hook_cannot_take_back_a_connection_or_repeat_a_send, HOOKS(SCRIPTED))
{
    int listener = listen_on(LOOPBACK, PORT);
    script_hook("rrrrr");
    int fd = MUST(dial(LOOPBACK, PORT));
    EXPECT_EQ(send(fd, "x", 1, 0), 1);
    EXPECT_EQ(recv(accept_one(listener), (char[2]){0}, 2, 0), 1);
    MUST(shutdown(fd, SHUT_WR));
    EXPECT_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
}

AFTERWARDS(hook_cannot_take_back_a_connection_or_repeat_a_send)
{
    EXPECT_NO_RETRY();
}

SCENARIO(pending_connect_ends_once_whatever_its_outcome, HOOKS(SCRIPTED))
{
    script_hook("");
    close(begin_connect(LOOPBACK, PORT));
    int refused = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(await_outcome(refused), ECONNREFUSED);
    close(refused);
    listen_after_refusals(1, PORT);
    for (int i = 0; i < 2; i++) {
        int fd = begin_connect(LOOPBACK, PORT);
        await_connection(fd, PORT);
        close(fd);
    }
    EXPECT_EQ(count_occurrences(trace, "1 ECONNREFUSED ABANDONED\n"), 1);
    EXPECT_EQ(count_occurrences(trace, "3 ECONNREFUSED FAILED\n"), 1);
    EXPECT_EQ(count_occurrences(trace, "2 ok RECOVERED\n"), 1);
    EXPECT_EQ(count_occurrences(trace, "1 ok SUCCEEDED\n"), 1);
    EXPECT_EQ(count_occurrences(trace, "ED\n"), 4);
}

static void call_another_port(const struct retryshim_event *event)
{
    EXPECT(event->elapsed_ns >= (event->attempt - 1) * 500000);
    EXPECT_EQ(attempts_to(LOOPBACK, OTHER_PORT), 1);
}

SCENARIO(hooks_own_calls_are_not_retried, HOOKS(SCRIPTED))
{
    script_hook("");
    side_effect = call_another_port;
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_EQ(count_occurrences(trace, "\n"), 3 + 1);
}

static void add_second_peer(const struct retryshim_event *event)
{
    write_file("/etc/hosts", "127.0.0.2 peers\n127.0.0.3 peers\n");
    if (event->error == 0)
        EXPECT_EQ(event->addresses[1].ss_family, AF_INET);
}

SCENARIO(later_hooks_see_a_rejected_answer_as_a_failure,
         HOOKS(EXAMPLE ":" SCRIPTED) WANTING_TWO " RESOLV_MULTI=on")
{
    write_file("/etc/hosts", "127.0.0.2 peers\n");
    script_hook("");
    side_effect = add_second_peer;
    EXPECT_EQ(count_addresses("peers"), 2);
    EXPECT_TEXT(trace, "getaddrinfo peers 1 EAI_AGAIN retry\n"
                       "getaddrinfo peers 2 ok accept\n"
                       "getaddrinfo peers 2 ok RECOVERED\n");
}

SCENARIO(answer_that_stays_rejected_ends_as_a_failure, HOOKS(EXAMPLE) WANTING_TWO)
{
    write_file("/etc/hosts", "127.0.0.2 peers db\n");
    EXPECT_EQ(count_addresses("peers"), EAI_AGAIN);
    EXPECT(!gethostbyname("peers") && h_errno == TRY_AGAIN);
    EXPECT_EQ(count_addresses("db"), 1);
}

AFTERWARDS(answer_that_stays_rejected_ends_as_a_failure)
{
    EXPECT_ROW("getaddrinfo", "peers", "attempts=6 failed=2 last_error=EAI_AGAIN");
}

static void *look_up_peers(void *unused)
{
    count_addresses("peers");
    return unused;
}

static atomic_bool has_run;

static void note_run(const struct retryshim_event *event)
{
    has_run = event != NULL;
}

SCENARIO(cancelled_lookup_has_no_end, "RETRY_DELAY=1h RETRY_DEADLINE=1h RETRY_HOOKS=" SCRIPTED)
{
    write_file("/etc/hosts", "127.0.0.2 peers\n");
    script_hook("r");
    side_effect = note_run;
    pthread_t thread = start_thread(look_up_peers, NULL);
    AWAIT(has_run);
    pthread_cancel(thread);
    EXPECT(join_thread(thread) == PTHREAD_CANCELED);
    EXPECT_TEXT(trace, "getaddrinfo peers 1 ok accept\n");
}

static sigjmp_buf escape;

static void jump_out(int number)
{
    siglongjmp(escape, number);
}

/* Signals are blocked while a hook runs, so this one arrives in the wait that follows. */
static void raise_alarm(const struct retryshim_event *event)
{
    if (event->error != 0)
        raise(SIGALRM);
}

SCENARIO(
    send_that_is_left_by_a_jump_has_no_end,
    "RETRY_SEND_DELAY=1h RETRY_SEND_DEADLINE=1h RETRY_CHAOS=fail=ENOBUFS RETRY_HOOKS=" SCRIPTED)
{
    listen_on(LOOPBACK, PORT);
    script_hook("");
    int fd = MUST(dial(LOOPBACK, PORT));
    trace = "";
    side_effect = raise_alarm;
    /* Without SA_RESTART, the signal would abandon the call before its handler ran. */
    struct sigaction action = {.sa_handler = jump_out, .sa_flags = SA_RESTART};
    MUST(sigaction(SIGALRM, &action, NULL));
    if (sigsetjmp(escape, 1) == 0)
        FAIL("send returned %zd", send(fd, "x", 1, 0));
    EXPECT_TEXT(trace, "send " DESTINATION " 1 ENOBUFS* retry\n");
}

SCENARIO(unusable_hook_costs_a_line_and_the_rest_run,
         HOOKS("./missing.so:\"$TEST_BUILD/preloads/libfailing_sends.so\":" SCRIPTED))
{
    EXPECT(!dlerror());
    script_hook("g");
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 1);
    EXPECT_CONTAINS(scenario_stderr(), "RETRY_HOOKS: cannot use './missing.so': ");
    EXPECT_CONTAINS(scenario_stderr(), "it exports no retryshim_on_success");
    EXPECT_EQ(count_occurrences(scenario_stderr(), "\n"), 2);
}
