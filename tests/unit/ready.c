#include "policy/ready.h"
#include "tests/unit/fixture.h"

#include <string.h>

#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

#define SSL_REQUEST "\0\0\0\x08\x04\xd2\x16\x2f"
#define GSS_REQUEST "\0\0\0\x08\x04\xd2\x16\x30"
#define STARTUP "\0\0\0\x12\0\x03\0\0user\0app\0\0"
#define STARTING_UP "E\0\0\0\x1cSFATAL\0C57P03\0Mnot yet\0\0"
#define HELLO "\x16\x03\x01\0\x08\x01\0\0\x04\x03\x03rr"
#define BANNER "SSH-2.0-OpenSSH_9.2\r\n"
#define GET "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"
#define AUTH "*2\r\n$4\r\nauth\r\n$2\r\npw\r\n"
#define MULTI "*1\r\n$5\r\nMULTI\r\n"
#define PING "*1\r\n$4\r\nPING\r\n"
#define LOADING "-LOADING Redis is loading the dataset in memory\r\n"

static void expect_only_when_whole(struct span sent, enum opening opening)
{
    EXPECT_EQ(opening_classify(sent), opening);
    while (sent.length-- > 0)
        EXPECT_EQ(opening_classify(sent), OPENING_INCOMPLETE);
}

TEST(opening_is_known_at_its_last_byte)
{
    expect_only_when_whole(BYTES(SSL_REQUEST), OPENING_POSTGRES_NEGOTIATION);
    expect_only_when_whole(BYTES(GSS_REQUEST), OPENING_POSTGRES_NEGOTIATION);
    expect_only_when_whole(BYTES(STARTUP), OPENING_POSTGRES_STARTUP);
    expect_only_when_whole(BYTES(HELLO), OPENING_TLS);
    expect_only_when_whole(BYTES(BANNER), OPENING_SSH);
    expect_only_when_whole(BYTES(GET), OPENING_REDIS);
    expect_only_when_whole(BYTES(AUTH), OPENING_REDIS_PREAMBLE);
    expect_only_when_whole(BYTES(MULTI), OPENING_REDIS_UNSAFE);
}

TEST(what_a_server_may_act_on_is_unsafe)
{
    const struct span unsafe[] = {
        BYTES("GET / HTTP/1.1\r\n\r\n"),
        BYTES("SET k v\r\n"),
        BYTES("\0\0\0\x10\x04\xd2\x16\x2epid.key."),     /* CancelRequest */
        BYTES("\0\0\0\x10\0\x03\0\0\0\0\0\x01\0\0\0\0"), /* Kafka */
        BYTES("\0\0\0\x08\0\x03\0\0"),
        BYTES("\0\0\x20\0\0\x03\0\0user"),
        BYTES(STARTUP "Q"),
        BYTES(SSL_REQUEST "\x16"),
        BYTES(HELLO "\x17"),                             /* early data */
        BYTES("\x16\x03\x01\0\x08\x01\0\0\x09\x03\x03"), /* a hello in two records */
        BYTES("\x16\x03\x03\0\x08\x10\0\0\x04keys"),
        BYTES(BANNER "\0"),
        BYTES("SSH-1.5-old\n"),
        BYTES(GET "FLUSHALL\r\n"),
        BYTES("*0\r\n"),
        BYTES("*-1\r\n"),
        BYTES("*1\r\n$\r\n"),
        BYTES("*1\r\n$2\r\nPING\r\n"),
        BYTES("*1\r\n$18446744073709551620\r\nPING\r\n"),
    };
    for (size_t i = 0; i < sizeof unsafe / sizeof *unsafe; i++)
        ck_assert_msg(opening_classify(unsafe[i]) == OPENING_UNSAFE, "row %zu", i);
    EXPECT_EQ(opening_classify(span_of(text("SSH-2.0-%0250d", 0))), OPENING_UNSAFE);
}

TEST(redis_pipeline_is_as_unsafe_as_any_part)
{
    EXPECT_EQ(opening_classify(BYTES(GET PING)), OPENING_REDIS);
    EXPECT_EQ(opening_classify(BYTES(GET "*2\r")), OPENING_INCOMPLETE);
    EXPECT_EQ(opening_classify(BYTES(AUTH "*3\r\n$6\r\nCLIENT\r\n$7\r\nSETNAME\r\n$0\r\n\r\n")),
              OPENING_REDIS_PREAMBLE);
    EXPECT_EQ(opening_classify(BYTES("*2\r\n$6\r\nCLIENT\r\n$4\r\nKILL\r\n")),
              OPENING_REDIS_UNSAFE);
    EXPECT_EQ(opening_classify(BYTES("*1\r\n$7\r\nCOMMAND\r\n")), OPENING_REDIS_UNSAFE);
    EXPECT_EQ(opening_classify(BYTES(AUTH GET)), OPENING_REDIS_UNSAFE);
    EXPECT_EQ(opening_classify(BYTES(GET MULTI GET)), OPENING_REDIS_UNSAFE);
    EXPECT_EQ(opening_classify(BYTES(MULTI "*2")), OPENING_REDIS_UNSAFE);
    const char *large = text("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5000\r\n%05000d\r\n", 0);
    EXPECT_EQ(opening_classify(span_of(large)), OPENING_REDIS_UNSAFE);
    EXPECT_EQ(opening_classify((struct span){large, MAX_OPENING_BYTES}), OPENING_REDIS_UNSAFE);
}

TEST(redis_command_that_got_no_answer_may_have_run)
{
    EXPECT(!opening_is_repeatable(OPENING_REDIS));
    EXPECT(!opening_is_repeatable(OPENING_REDIS_UNSAFE));
    EXPECT(!opening_is_repeatable(OPENING_UNSAFE));
    EXPECT(opening_is_repeatable(OPENING_REDIS_PREAMBLE));
    EXPECT(opening_is_repeatable(OPENING_TLS));
}

static enum ready_verdict judge(struct span sent, struct span answer)
{
    return opening_judge_answer(opening_classify(sent), sent, answer);
}

static void expect_refusal(struct span sent, struct span answer)
{
    EXPECT_EQ(judge(sent, answer), READY_NOT_YET);
    while (answer.length-- > 0)
        EXPECT_EQ(judge(sent, answer), READY_NEEDS_MORE);
}

TEST(postgres_is_not_ready_only_with_its_code_for_that)
{
    expect_refusal(BYTES(STARTUP), BYTES(STARTING_UP));
    expect_refusal(BYTES(STARTUP), BYTES("v\0\0\0\x0c\0\x03\0\0\0\0\0\0" STARTING_UP));
    EXPECT_EQ(judge(BYTES(STARTUP), BYTES("E\0\0\0\x1cSFATAL\0C28000\0MC57P03.\0\0")), READY_YES);
    EXPECT_EQ(judge(BYTES(STARTUP), BYTES("R")), READY_YES);
    EXPECT_EQ(judge(BYTES(SSL_REQUEST), BYTES("S")), READY_YES);
    EXPECT_EQ(judge(BYTES(SSL_REQUEST), BYTES("N")), READY_YES);
    EXPECT_EQ(judge(BYTES(SSL_REQUEST), BYTES("Ecould not fork")), READY_YES);
    EXPECT_EQ(judge(BYTES(HELLO), BYTES(STARTING_UP)), READY_YES);
}

TEST(redis_is_not_ready_only_if_it_turned_every_command_away)
{
    expect_refusal(BYTES(GET), BYTES(LOADING));
    expect_refusal(BYTES(GET), BYTES("-LOADING Valkey is loading the dataset in memory\r\n"));
    expect_refusal(BYTES(GET PING), BYTES(LOADING LOADING));
    EXPECT_EQ(judge(BYTES(GET PING), BYTES(LOADING "+PONG\r\n")), READY_YES);
    EXPECT_EQ(judge(BYTES(GET), BYTES(LOADING LOADING)), READY_YES);
    EXPECT_EQ(judge(BYTES(GET), BYTES("-LOADING said a script\r\n")), READY_YES);
    EXPECT_EQ(judge(BYTES(GET), BYTES("-NOAUTH")), READY_YES);
    EXPECT_EQ(judge(BYTES(MULTI), BYTES(LOADING)), READY_YES);
}

static struct span probe(enum ready_mode mode, const char *to, const struct probe_login *login)
{
    static char buffer[PROBE_REQUEST_SIZE];
    struct readiness ready = {.mode = mode, .http_path = "/up?x=1"};
    struct destination destination = destination_from(CALL_CONNECT, to);
    return (struct span){buffer, probe_request(&ready, &destination, login, buffer, sizeof buffer)};
}

TEST(postgres_probe_is_a_startup_message_without_the_password)
{
    EXPECT_EQ(opening_classify(probe(READY_POSTGRES, "db", NULL)), OPENING_POSTGRES_STARTUP);
    struct probe_login login = {.user = "app", .database = "shop", .password = "pw"};
    struct span sent = probe(READY_POSTGRES, "db", &login);
    struct span wanted =
        BYTES("\0\0\0\x3b\0\x03\0\0user\0app\0database\0shop\0application_name\0retryshim\0\0");
    EXPECT_EQ(sent.length, wanted.length);
    EXPECT_EQ(memcmp(sent.start, wanted.start, wanted.length), 0);
    EXPECT_EQ(probe_judge_answer(READY_POSTGRES, BYTES(STARTING_UP)), READY_NOT_YET);
    EXPECT_EQ(probe_judge_answer(READY_POSTGRES, BYTES("R")), READY_YES);
}

TEST(redis_probe_logs_in_if_it_can)
{
    EXPECT_TEXT(probe(READY_REDIS, "db", NULL).start, PING);
    EXPECT_TEXT(probe(READY_REDIS, "db", &(struct probe_login){.password = "pw"}).start,
                "*2\r\n$4\r\nAUTH\r\n$2\r\npw\r\n" PING);
    EXPECT_TEXT(probe(READY_REDIS, "db", &(struct probe_login){.user = "u", .password = "p"}).start,
                "*3\r\n$4\r\nAUTH\r\n$1\r\nu\r\n$1\r\np\r\n" PING);
    EXPECT_EQ(probe_judge_answer(READY_REDIS, BYTES(LOADING)), READY_NOT_YET);
    EXPECT_EQ(probe_judge_answer(READY_REDIS, BYTES("+OK\r\n" LOADING)), READY_NOT_YET);
    EXPECT_EQ(probe_judge_answer(READY_REDIS, BYTES("-ERR AUTH needless\r\n" LOADING)),
              READY_NOT_YET);
    EXPECT_EQ(probe_judge_answer(READY_REDIS, BYTES("+OK\r\n")), READY_NEEDS_MORE);
    EXPECT_EQ(probe_judge_answer(READY_REDIS, BYTES("+OK\r\n+PONG\r\n")), READY_YES);
    EXPECT_EQ(probe_judge_answer(READY_REDIS, BYTES("-NOAUTH")), READY_YES);
}

TEST(http_probe_names_the_host_as_a_client_would)
{
    EXPECT_TEXT(probe(READY_HTTP, "api@10.0.0.1:80", NULL).start,
                "GET /up?x=1 HTTP/1.1\r\nHost: api\r\nUser-Agent: retryshim\r\nAccept: */*\r\n"
                "Connection: close\r\n\r\n");
    EXPECT(strstr(probe(READY_HTTP, "[::1]:8080", NULL).start, "\nHost: [::1]:8080\r"));
    EXPECT(strstr(probe(READY_HTTP, "unix:/run/s", NULL).start, "\nHost: localhost\r"));
    EXPECT(
        strstr(probe(READY_HTTP, "api", &(struct probe_login){.basic_credentials = "YTpi"}).start,
               "\r\nAuthorization: Basic YTpi\r\n"));
}

TEST(http_is_ready_at_2xx_or_3xx)
{
    for (int status = 200; status < 600; status++)
        EXPECT_EQ(probe_judge_answer(READY_HTTP, span_of(text("HTTP/1.0 %d x\r\n", status))),
                  status < 400 ? READY_YES : READY_NOT_YET);
    EXPECT_EQ(probe_judge_answer(READY_HTTP, BYTES("HTTP/1.1 ")), READY_NEEDS_MORE);
    EXPECT_EQ(probe_judge_answer(READY_HTTP, BYTES("HTTP/1.1 103 x\r\n\r\n")), READY_NEEDS_MORE);
    EXPECT_EQ(probe_judge_answer(READY_HTTP, BYTES("HTTP/1.1 103 x\r\n\r\nHTTP/1.1 204")),
              READY_YES);
    EXPECT_EQ(probe_judge_answer(READY_HTTP, BYTES(BANNER)), READY_NOT_YET);
}

TEST(probe_is_whole_or_empty)
{
    EXPECT_EQ(probe(READY_DURATION, "db", NULL).length, 0);
    EXPECT_EQ(probe_judge_answer(READY_DURATION, BYTES("J")), READY_YES);
    struct probe_login login = {.password = text("%0*d", PROBE_REQUEST_SIZE, 0)};
    EXPECT_EQ(probe(READY_REDIS, "db", &login).length, 0);

    char buffer[PROBE_REQUEST_SIZE];
    struct readiness ready = {.mode = READY_HTTP};
    struct destination destination = destination_from(CALL_CONNECT, "10.0.0.1:65535");
    memset(ready.http_path, '/', sizeof ready.http_path - 1);
    destination_set_name(&destination, span_of(text("%0*d", NAME_SIZE, 0)));
    EXPECT(probe_request(&ready, &destination, NULL, buffer, sizeof buffer) > NAME_SIZE);
}
