/* The failures that are left alone. No test here opens a socket. */
#include "tests/unit/fixture.h"

static const struct circumstances stream = {.is_stream = true};

/* Why the call's first failure is final, or REASON_NONE. */
static enum reason first_failure(struct retry retry, struct circumstances circumstances, int error)
{
    retry.circumstances = circumstances;
    retry.exemption = destination_exemption(&retry.destination, &circumstances, retry.match);
    retry_step(&retry, error, START_NS, NULL, NULL);
    return retry.reason;
}

static struct retry connect_to(const char *destination, const char *rule)
{
    in_case(text("%s under '%s'", destination, rule));
    return retry_for(text("RETRY_RULES=%s", rule), CALL_CONNECT, destination);
}

static enum reason refusal(const char *destination, const char *rule,
                           struct circumstances circumstances)
{
    return first_failure(connect_to(destination, rule), circumstances, ECONNREFUSED);
}

TEST(no_setting_retries_a_connect_that_has_not_failed_or_was_accepted)
{
    static const int errors[] = {EINTR, EINPROGRESS, EALREADY, EISCONN, ECONNRESET, EPIPE};
    for (int i = 0; i < COUNT_OF(errors); i++)
        EXPECT_EQ(first_failure(connect_to("10.0.0.1:80", "to=10.0.0.1 on=any"), stream, errors[i]),
                  REASON_UNSAFE);
}

TEST(no_setting_repeats_a_send_that_may_have_had_effect)
{
    static const int errors[] = {EINTR, EAGAIN, EPIPE, ECONNRESET, ETIMEDOUT, EHOSTUNREACH};
    const struct retry send = retry_for("RETRY_ON=any", CALL_SEND, "10.0.0.1:80");
    for (int i = 0; i < COUNT_OF(errors); i++)
        EXPECT_EQ(first_failure(send, stream, errors[i]), REASON_UNSAFE);
    EXPECT_EQ(first_failure(send, (struct circumstances){.is_unrepeatable = true}, ENOBUFS),
              REASON_UNSAFE);
    EXPECT_EQ(first_failure(send, (struct circumstances){0}, EHOSTUNREACH), REASON_NONE);
    EXPECT_EQ(first_failure(send, stream, ENOBUFS), REASON_NONE);
}

TEST(link_local_address_needs_a_rule_that_names_it)
{
    EXPECT_EQ(refusal("169.254.7.7:80", "", stream), REASON_LINK_LOCAL);
    EXPECT_EQ(refusal("[::ffff:169.254.7.7]:80", "", stream), REASON_LINK_LOCAL);
    EXPECT_EQ(refusal("[fe80::1]:80", "addresses=each", stream), REASON_LINK_LOCAL);
    EXPECT_EQ(refusal("169.254.7.7:80", "to=:80,* deadline=1m", stream), REASON_LINK_LOCAL);
    EXPECT_EQ(refusal("169.254.7.7:80", "to=169.254.0.0/16", stream), REASON_NONE);
    EXPECT_EQ(refusal("printer@[fe80::1]:80", "to=printer", stream), REASON_NONE);
    EXPECT_EQ(refusal("169.253.7.7:80", "", stream), REASON_NONE);
}

TEST(host_without_ipv6_fails_at_once)
{
    EXPECT_EQ(first_failure(connect_to("[fd00::1]:80", ""), stream, ENETUNREACH), REASON_NO_IPV6);
    EXPECT_EQ(first_failure(connect_to("[::1]:80", ""), stream, EADDRNOTAVAIL), REASON_NO_IPV6);
    EXPECT_EQ(first_failure(connect_to("[fd00::1]:80", "to=fd00::/8"), stream, ENETUNREACH),
              REASON_NONE);
    EXPECT_EQ(first_failure(connect_to("[::ffff:10.0.0.1]:80", ""), stream, ENETUNREACH),
              REASON_NONE);
    EXPECT_EQ(refusal("[fd00::1]:80", "", stream), REASON_NONE);
}

TEST(every_reason_has_words)
{
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        EXPECT(*reason_text(reason));
    EXPECT_TEXT(reason_text(REASON_COUNT), "");
}
