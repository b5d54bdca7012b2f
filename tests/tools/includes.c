/* The checker that keeps the layers apart, on small trees of its own. */
#include "tests/support/check/suite.h"
#include "tests/support/process.h"

static void add_include(const char *file, const char *header)
{
    must_run(text("mkdir -p policy shim cli $(dirname %s); echo '#include \"%s\"' >>%s", file,
                  header, file));
}

static struct outcome check_tree(void)
{
    return run_command(text("'%s/scripts/check-includes.sh'", test_parameter("TEST_SOURCE")));
}

static void expect_refusal(const char *part)
{
    struct outcome outcome = check_tree();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_CONTAINS(outcome.err, part);
}

SANDBOXED_TEST(includes_may_point_down_and_sideways)
{
    add_include("policy/retry.c", "policy/retry.h");
    add_include("policy/retry.h", "policy/base/text.h");
    add_include("shim/core/hooks.c", "shim/retryshim.h");
    add_include("shim/wrappers/polls.c", "shim/wait/wait.h");
    add_include("cli/run/run.c", "cli/doctor/diagnosis.h");
    add_include("cli/doctor/diagnosis.c", "cli/common/message.h");
    add_include("cli/common/message.c", "shim/core/log.h");
    struct outcome outcome = check_tree();
    EXPECT_TEXT(outcome.err, "");
    EXPECT_EQ(outcome.status, 0);
}

SANDBOXED_TEST(include_that_leaves_its_layers_is_named)
{
    static const struct {
        const char *file, *header, *reason;
    } faults[] = {
        {"policy/base/text.c", "policy/config/keys.h", "which is in a higher layer"},
        {"policy/config/keys.h", "policy/retry.h", "which is in a higher layer"},
        {"policy/retry.c", "shim/os/clock.h", "which is in a higher layer"},
        {"shim/fd/send.c", "shim/wait/wait.h", "which is in a higher layer"},
        {"shim/wrappers/polls.c", "cli/common/message.h", "which is in a higher layer"},
        {"cli/common/flags.c", "cli/run/run.h", "which is in a higher layer"},
        {"cli/main.c", "shim/fd/real.h", "which the command does not link"},
        {"shim/new/thing.c", "policy/retry.h", "and one of them is in no layer"},
        {"shim/fd/send.c", "../wait/wait.h", "and one of them is in no layer"},
        {"cli/main.c", "tests/support/text.h", "and one of them is in no layer"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        add_include(faults[i].file, faults[i].header);
        expect_refusal(
            text("%s: includes %s, %s\n", faults[i].file, faults[i].header, faults[i].reason));
        must_run("rm -r policy shim cli");
    }
}

SANDBOXED_TEST(circle_through_sources_and_headers_is_named)
{
    add_include("shim/fd/first.c", "shim/fd/second.h");
    add_include("shim/fd/second.h", "shim/fd/third.h");
    EXPECT_EQ(check_tree().status, 0);
    add_include("shim/fd/third.c", "shim/fd/first.h");
    expect_refusal("shim/fd/first\n");
    expect_refusal("shim/fd/second\n");
    expect_refusal("shim/fd/third\n");
}
