/* Writes rows as CSV, as JSON, or as a table for people. */
#pragma once

#include "policy/counts.h"

/* Holds any row in any format, and any line of a table. */
enum {
    REPORT_LINE_SIZE = 1536,
    CSV_HEADER_SIZE = 128,
    TABLE_WIDTH = 100
};

/* None of these adds a line end. */
void report_csv_header(struct text *text);
void report_csv_row(struct text *text, const struct report_row *row);
void report_json_row(struct text *text, const struct report_row *row);

/* The table has no title, and leaves out the pid and the program. */
void report_table(const struct report_row *rows, size_t count, struct line_sink lines);
