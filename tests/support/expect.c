#include "tests/support/expect.h"

#include <string.h>

static const char *current_case;

void in_case(const char *name)
{
    current_case = name;
}

void fail_at(struct place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = text_from_list(format, arguments);
    va_end(arguments);
    end_failed_test(place, current_case ? text("[%s] %s", current_case, message) : message);
}

void expect_equal(struct place place, const char *what, long long actual, long long wanted)
{
    if (actual != wanted)
        fail_at(place, "%s is %lld, expected %lld (errno: %s)", what, actual, wanted,
                strerror(errno));
}

void expect_between(struct place place, const char *what, long long actual, long long low,
                    long long high)
{
    if (actual < low || actual > high)
        fail_at(place, "%s is %lld, expected %lld to %lld", what, actual, low, high);
}

void expect_errno(struct place place, const char *what, long long result, int wanted)
{
    int error = errno;
    if (result == -1 && error == wanted)
        return;
    const char *actual = text("%s", strerror(error));
    fail_at(place, "%s gave %lld (%s), expected -1 (%s)", what, result, actual, strerror(wanted));
}

void expect_text(struct place place, const char *what, const char *actual, const char *wanted)
{
    if (strcmp(actual, wanted) != 0)
        fail_at(place, "%s is \"%s\", expected \"%s\"", what, actual, wanted);
}

void expect_contains(struct place place, const char *what, const char *actual, const char *part,
                     bool wanted)
{
    if ((strstr(actual, part) != NULL) != wanted)
        fail_at(place, "%s %s \"%s\":\n%s", what, wanted ? "lacks" : "contains", part, actual);
}

int expect_success(struct place place, const char *what, long long result)
{
    if (result < 0)
        fail_at(place, "%s failed: %s", what, strerror(errno));
    return (int)result;
}
