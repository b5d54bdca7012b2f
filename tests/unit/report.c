/* Rows as CSV, JSON and a table, also when their text comes from someone hostile. */
#include "policy/report.h"
#include "tests/unit/fixture.h"

#include <string.h>

static const struct report_row sample = {
    .pid = 42,
    .program = "psql",
    .kind = CALL_CONNECT,
    .destination = "db:5432",
    .counts = {10, 25, 4, 3, 2, 1, 5, 1499600 * MICROSECOND},
    .last_error = ECONNREFUSED,
};

static const char *written(void (*format)(struct text *, const struct report_row *),
                           struct report_row row)
{
    struct text *line = SCRATCH;
    format(line, &row);
    return text("%s", line->string);
}

static struct report_row row_named(const char *raw_name)
{
    struct text *label = SCRATCH;
    struct report_row row = sample;
    text_add_printable(label, span_of(raw_name));
    row.destination = text("%s", label->string);
    return row;
}

TEST(csv_has_the_documented_fields)
{
    struct text *header = SCRATCH;
    report_csv_header(header);
    EXPECT_TEXT(header->string, "pid,program,call,destination,calls,attempts,succeeded,recovered,"
                                "failed,abandoned,injected,waited_ms,last_error,bytes");
    EXPECT_TEXT(written(report_csv_row, sample),
                "42,psql,connect,db:5432,10,25,4,3,2,1,5,1500,ECONNREFUSED,0");
}

TEST(json_has_the_same_fields)
{
    EXPECT_TEXT(written(report_json_row, sample),
                "{\"pid\":42,\"program\":\"psql\",\"call\":\"connect\",\"destination\":\"db:5432\","
                "\"calls\":10,\"attempts\":25,\"succeeded\":4,\"recovered\":3,\"failed\":2,"
                "\"abandoned\":1,\"injected\":5,\"waited_ms\":1500,"
                "\"last_error\":\"ECONNREFUSED\",\"bytes\":0}");
}

TEST(hostile_name_stays_one_field_of_text)
{
    static const char *const cases[][3] = {
        {"a\r\nb", "a\\x0d\\x0ab", "a\\\\x0d\\\\x0ab"},
        {"\033[2J\xff", "\\x1b[2J\\xff", "\\\\x1b[2J\\\\xff"},
        {"a\",\"b", "\"a\"\",\"\"b\"", "a\\\",\\\"b"},
        {"a\\", "a\\", "a\\\\"},
        {"%n%s", "%n%s", "%n%s"},
        {"=1+1", "'=1+1", "=1+1"},
        {"-1", "'-1", "-1"},
        {"@sum(1;2)", "\"'@sum(1;2)\"", "@sum(1;2)"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct report_row row = row_named(cases[i][0]);
        EXPECT_CONTAINS(written(report_csv_row, row), text(",connect,%s,10,", cases[i][1]));
        EXPECT_CONTAINS(written(report_json_row, row), text(":\"%s\",\"calls\"", cases[i][2]));
    }
}

TEST(longest_row_fits_a_line)
{
    char quotes[LABEL_SIZE] = "";
    memset(quotes, '"', sizeof quotes - 1);
    struct report_row row = {INT32_MAX, quotes, CALL_GETADDRINFO, quotes, {0}, EPROTONOSUPPORT, 0};
    memset(row.counts, 0x7f, sizeof row.counts);
    EXPECT(strlen(written(report_json_row, row)) + 1 < REPORT_LINE_SIZE);
    EXPECT(strlen(written(report_csv_row, row)) + 1 < REPORT_LINE_SIZE);
}

static const char *table_of(const struct report_row *rows, size_t count)
{
    struct text *table = SCRATCH;
    report_table(rows, count, lines_into(table));
    return text("%s", table->string);
}

TEST(table_is_aligned_and_says_why_a_failure_was_left_alone)
{
    const struct report_row rows[] = {
        {.destination = "db:5432", .counts = {120, 131, 119, 1}, .last_error = ECONNREFUSED},
        {.destination = "[::1]:80",
         .counts = {1, 1, 0, 0, 1},
         .last_error = EACCES,
         .unretried = REASON_NOT_LISTED},
    };
    EXPECT_TEXT(
        table_of(rows, 2),
        "call    destination calls attempts succeeded recovered failed abandoned waited_ms "
        "last_error\n"
        "connect db:5432       120      131       119         1      0         0         0 "
        "ECONNREFUSED\n"
        "connect [::1]:80        1        1         0         0      1         0         0 EACCES\n"
        "  not retried: the error is not listed in `on`\n");
}

TEST(table_keeps_to_its_width_and_loses_no_figure)
{
    for (int length = 1; length <= 80; length++) {
        struct report_row row = row_named(text("%0*d", length, 0));
        row.kind = CALL_GETADDRINFO;
        row.unretried = length % REASON_COUNT;
        char *table = text("%s", table_of(&row, 1));
        EXPECT_CONTAINS(table, row.destination);
        EXPECT_CONTAINS(table, "succeeded recovered failed abandoned injected waited_ms");
        for (const char *line; (line = strsep(&table, "\n"));)
            EXPECT_BETWEEN(strlen(line), 0, TABLE_WIDTH);
    }
}

TEST(only_a_retry_a_wait_or_a_fault_makes_a_row_eventful)
{
    EXPECT(!row_is_eventful(&(struct report_row){.counts = {2, 2, 1, 0, 1}}));
    EXPECT(row_is_eventful(&(struct report_row){.counts = {1, 2}}));
    EXPECT(row_is_eventful(&(struct report_row){.counts[COUNT_WAITED] = 1}));
    EXPECT(row_is_eventful(&(struct report_row){.counts[COUNT_INJECTED] = 1}));
}

TEST(text_that_does_not_fit_is_cut_and_terminated)
{
    char buffer[8] = "#######";
    struct text small = text_in(buffer, 5);
    text_printf(&small, "%d", 123456);
    text_add(&small, "more");
    text_printf(&small, "%d", 7);
    EXPECT_TEXT(buffer, "1234");
    EXPECT_EQ(small.length, 4);
    EXPECT_TEXT(buffer + 5, "##");
}
