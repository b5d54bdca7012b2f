/* retryshim check and retryshim explain. */
#include "tests/cli/shell.h"

SANDBOXED_TEST(check_accepts_sound_settings_and_lists_foreign_names)
{
    write_file("rules", "retry to=db deadline=1m\nchaos fail=EIO\n");
    EXPECT_QUIET(
        "RETRY_MINE=1 RETRY_STATE=state RETRY_LOG=syslog retryshim check rules; ! test -e state",
        "RETRY_MINE is not a retryshim setting; it may be the program's own\n"
        "/run/test/rules: 2 rules\nThe settings are valid.\n");
}

SANDBOXED_TEST(check_names_every_fault)
{
    static const char *const cases[][2] = {
        {"RETRY_DEADLINE=5", "write 5s or 5ms"},
        {"RETRY_MAX_ATTEMPTS=5", "did you mean RETRY_ATTEMPTS"},
        {"RETRY_LOG=true", "'true' is a switch"},
        {"env RETRY_RULES=to=db deadline=2m", "put quotes around the whole assignment"},
        {"RETRY_CHAOS=fail=EWHAT", "RETRY_CHAOS"},
        {"RETRY_CONFIG=rules", "rules:1"},
        {"RETRY_CONFIG=rules", "rules:3"},
        {"RETRY_CONFIG=rules RETRY_DISABLE=1", "rules:1"},
        {"RETRY_CONFIG=missing", "no such file"},
        {"RETRY_CONFIG=.", "directory"},
        {"RETRY_STATE=rules", "is not a retryshim state file"},
        {"RETRY_STATE=missing/state", "RETRY_STATE: cannot write"},
        {"RETRY_REPORT=missing/r.csv", "RETRY_REPORT: cannot write"},
        {"RETRY_LOG=.", "Is a directory"},
        {"RETRY_HOOKS=./missing.so", "RETRY_HOOKS: cannot use"},
    };
    write_file("rules", "retry deadline=5\n\nretyr to=db\n");
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_REFUSAL(text("%s retryshim check", cases[i][0]), 1, cases[i][1]);
}

static const char *explained(const char *arguments)
{
    return squeezed(output_of(text("retryshim explain %s", arguments)));
}

SANDBOXED_TEST(explain_says_what_set_each_value)
{
    write_file("rules", "# comment\nretry to=db:5432 breaker=9\nchaos to=db fail=EIO first=2\n");
    const char *lines = explained("--attempts 4 --connect-delay 1s --config rules --rules "
                                  "'to=web rate=1; to=db rate=7; program=psql rate=8' DB:5432");
    EXPECT_CONTAINS(lines, "connect db:5432\n attempts 4 --attempts\n"
                           " deadline unlimited default, given attempts\n"
                           " backoff exponential default\n delay 1s --connect-delay\n"
                           " max_delay 25s default, given delay\n");
    EXPECT_CONTAINS(lines, " breaker 9 /run/test/rules:2\n");
    EXPECT_CONTAINS(lines, " rate 7 --rules, rule 2\n");
    EXPECT_CONTAINS(lines, " fault fail=EIO first=2, from /run/test/rules:3\n");
    EXPECT_CONTAINS(lines,
                    " 2 1s 1s\n 3 2s 3s\n 4 4s 7s\n worst case: 4 attempts and 7s of waiting");
    EXPECT_CONTAINS(lines, "\ngetaddrinfo db ");
    EXPECT_CONTAINS(explained("--rules 'program=psql rate=8' --program psql db"), " rate 8 ");
    EXPECT_CONTAINS(squeezed(output_of("RETRY_SEND_RATE=7 retryshim explain db")),
                    " 7 RETRY_SEND_RATE\n");
    EXPECT_CONTAINS(squeezed(output_of("RETRYSHIM_RULES=rate=7 retryshim explain db")),
                    " 7 RETRYSHIM_RULES, rule 1\n");
    EXPECT_CONTAINS(explained("--deadline 1m --call send db"), " deadline 50ms the cap on a send");
}

SANDBOXED_TEST(explain_gives_the_schedule_that_the_library_keeps)
{
    count_attempts(PORT);
    EXPECT_CONTAINS(explained("--delay 400ms --backoff fixed --deadline 1s " DESTINATION),
                    " 2-3 400ms 800ms\n 4 200ms 1s\n worst case: 4 attempts and 1s of waiting\n");
    sh("retryshim run --delay 400ms --backoff fixed --deadline 1s " KNOCK);
    EXPECT_BETWEEN(attempts_seen(PORT), 3, 4);
    EXPECT_CONTAINS(explained("--deadline unlimited db"), "worst case: no end");
    EXPECT_CONTAINS(explained("--delay 0 db"), "worst case: 10s of waiting");
    EXPECT_CONTAINS(explained("--attempts 1 db"), "worst case: 1 attempt and 0 of waiting\n");
}

SANDBOXED_TEST(explain_reads_destinations_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"10.0.0.1:80", "connect 10.0.0.1:80\n"},
        {"'[::1]:80'", "connect [::1]:80\n"},
        {"::1", "connect ::1\n"},
        {":5432", "connect *:5432\n"},
        {"http://me:secret@web:8080/a?b", "connect web:8080\n"},
        {"/run/db", "not retried: a unix path needs a rule"},
        {"--rules 'to=unix:/run/*' unix:/run/db", "worst case"},
        {"169.254.0.1:80", "not retried: a link-local address"},
        {"--disable db", "not retried: RETRY_DISABLE"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_CONTAINS(explained(cases[i][0]), cases[i][1]);
    EXPECT_REFUSAL("retryshim explain db:99999", 2, "'db:99999' is not a destination");
    EXPECT_REFUSAL("retryshim explain 5432", 2, "is not a destination");
    EXPECT_REFUSAL("retryshim explain --call read db", 2, "one of connect, getaddrinfo, send");
    EXPECT_REFUSAL("RETRY_DELAY=5 retryshim explain db", 1, "needs a unit");
}

SANDBOXED_TEST(check_remarks_on_what_can_have_no_effect)
{
    static const char *const cases[][2] = {
        {"RETRY_RULES='attempts=1; to=db deadline=2m'",
         "note: RETRY_RULES, rule 2: deadline has no effect:\n retries stay off until attempts is "
         "above 1 or unlimited (see RETRY_RULES, rule 1)\n"},
        {"RETRY_ATTEMPTS=1 RETRY_DELAY=1s", "RETRY_DELAY has no effect:\n retries stay off"},
        {"RETRY_RULES='to=db.test rate=1; to=*.test rate=2'",
         "rule 1: rate has no effect:\n it is always overridden (see RETRY_RULES, rule 2)"},
        {"RETRY_BACKOFF=fixed RETRY_MULTIPLIER=3", "not exponential (see RETRY_BACKOFF)"},
        {"RETRY_DELAY=1s,2s RETRY_MAX_DELAY=1s", "do not grow (see RETRY_DELAY)"},
        {"RETRYSHIM_BREAKER=off RETRYSHIM_COOLDOWN=1s", "RETRYSHIM_COOLDOWN has no effect"},
        {"RETRY_SEND_RESOLVE=1s", "RETRY_SEND_RESOLVE has no effect:\n it is for connects"},
        {"RETRY_ON=+ECONNRESET", "RETRY_ON lists ECONNRESET in vain"},
        {"RETRY_ON=+EINTR", "that is no failure"},
        {"RETRY_RULES='to=:5432 on=+EAI_NONAME'", "this covers no lookup"},
        {"RETRY_CONNECT_ON=+EAI_NONAME", "this covers no lookup"},
        {"RETRY_RELOAD=0", "RETRY_RELOAD has no effect:\n there is no RETRY_CONFIG"},
        {"RETRY_RULES=to=db", "sets no key"},
        {"RETRY_RULES='to=db rate=1 program=nc attempts=2'", "is read as one rule"},
        {"RETRY_RULES='to=db rate=1 # slow to=web rate=2'", "all that follows # is a comment"},
        {"RETRY_RULES=rate=1 RETRYSHIM_SEED=1", "RETRY_RULES is left to the program"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case(cases[i][0]);
        EXPECT_CONTAINS(squeezed(output_of(text("%s retryshim check", cases[i][0]))), cases[i][1]);
    }
}

SANDBOXED_TEST(check_has_no_remark_on_settings_that_matter_somewhere)
{
    static const char *const cases[] = {
        "RETRY_RULES='attempts=1; to=db:5432 attempts=unlimited deadline=2m on=+EAI_NONAME'",
        "RETRY_RULES='to=*.test rate=1 on=+EIO; to=db.test rate=2 on=+EPERM; to=db[12] rate=3'",
        "RETRY_RULES='to=db deadline=1m; program=nc,ss attempts=1; to=unix:/run/db'",
        "RETRY_RULES='to=db startup=2m deadline=5s'",
        "RETRY_DELAY=1s RETRY_ATTEMPTS=1 RETRY_RULES='to=10.0.0.0/8 attempts=3'",
        "RETRY_DEADLINE=1m RETRY_CONNECT_DEADLINE=2m RETRY_ON=any RETRY_SEND_DEADLINE=1s",
        "RETRY_ATTEMPTS=1 RETRY_ATTEMPT_TIMEOUT=1s RETRY_CHAOS='to=db fail=EIO' retryshim run",
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case(cases[i]);
        const char *lines = output_of(text("%s retryshim check", cases[i]));
        EXPECT_LACKS(lines, "note:");
        EXPECT_LACKS(lines, "is not a");
    }
}

SANDBOXED_TEST(explain_shows_faults_on_receives)
{
    EXPECT_CONTAINS(explained("--chaos 'to=db call=recv latency=1s' db:80"),
                    "\nrecv db:80\n fault latency=1s, from --chaos, rule 1\n");
}
