#include "tests/unit/fixture.h"

TEST(durations_are_read_with_their_units)
{
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"0", 0},
        {"0s", 0},
        {"500us", 500000},
        {"250ms", 250000000},
        {"1.5s", 1500000000},
        {".5s", 500000000},
        {"2m", 120 * SECOND},
        {"1h", 3600 * SECOND},
        {"1m30s", 90 * SECOND},
        {"1M 30S", 90 * SECOND},
        {"5 sec", 5 * SECOND},
        {"2min", 120 * SECOND},
        {"0.25h", 900 * SECOND},
        {"1.0000000019s", SECOND + 1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int64_t ns;
        in_case(cases[i].text);
        EXPECT(duration_parse(span_of(cases[i].text), &ns));
        EXPECT_EQ(ns, cases[i].ns);
    }
}

TEST(doubtful_durations_are_refused)
{
    static const char *const cases[] = {
        "",     "5",  "1.5",   "1m30", "s",        ".s",           "-1s",
        "1,5s", "1d", "1e3ms", "5sx",  "2562048h", "2562047h100m", "99999999999999999999us",
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case(cases[i]);
        EXPECT(!duration_parse(span_of(cases[i]), &(int64_t){0}));
    }
}

static const char *written(void (*format)(struct text *, int64_t), int64_t ns)
{
    struct text *result = SCRATCH;
    format(result, ns);
    return text("%s", result->string);
}

TEST(durations_are_written_as_people_write_them)
{
    EXPECT_TEXT(written(duration_format, 0), "0");
    EXPECT_TEXT(written(duration_format, 1500), "1.5us");
    EXPECT_TEXT(written(duration_format, 250 * MILLISECOND), "250ms");
    EXPECT_TEXT(written(duration_format, 90 * SECOND), "1m30s");
    EXPECT_TEXT(written(duration_format, HOUR + SECOND / 2), "1h0.5s");
}

TEST(measured_times_are_rounded)
{
    EXPECT_TEXT(written(duration_format_rounded, 12345), "12us");
    EXPECT_TEXT(written(duration_format_rounded, 12654321), "13ms");
    EXPECT_TEXT(written(duration_format_rounded, 999600000), "1s");
    EXPECT_TEXT(written(duration_format_rounded, 1234567890), "1.2s");
}
