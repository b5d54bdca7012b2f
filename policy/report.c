#include "policy/report.h"

#include "policy/base/error.h"
#include "policy/base/number.h"

#include <inttypes.h>
#include <string.h>

void report_csv_header(struct text *text)
{
    text_add(text, "pid,program,call,destination");
    for (enum count count = 0; count < COUNT_BYTES; count++)
        text_printf(text, ",%s", count_name(count));
    text_add(text, ",last_error,bytes");
}

void report_csv_row(struct text *text, const struct report_row *row)
{
    text_printf(text, "%ld,", row->pid);
    text_add_csv(text, row->program);
    text_printf(text, ",%s,", call_kind_name(row->kind));
    text_add_csv(text, row->destination);
    for (enum count count = 0; count < COUNT_BYTES; count++)
        text_printf(text, ",%" PRIu64, count_shown(row, count));
    text_printf(text, ",%s,%" PRIu64, error_name(row->last_error), row->counts[COUNT_BYTES]);
}

void report_json_row(struct text *text, const struct report_row *row)
{
    text_printf(text, "{\"pid\":%ld,\"program\":", row->pid);
    text_add_json(text, row->program);
    text_printf(text, ",\"call\":\"%s\",\"destination\":", call_kind_name(row->kind));
    text_add_json(text, row->destination);
    for (enum count count = 0; count < COUNT_BYTES; count++)
        text_printf(text, ",\"%s\":%" PRIu64, count_name(count), count_shown(row, count));
    text_printf(text, ",\"last_error\":\"%s\",\"bytes\":%" PRIu64 "}", error_name(row->last_error),
                row->counts[COUNT_BYTES]);
}

/*
 * All the columns and a destination seldom fit in TABLE_WIDTH. Columns of zeros give way first;
 * if that is not enough, each row's figures go on a line below its destination.
 */

#define INDENT "  "

struct layout {
    int call_width;
    int destination_width;
    int count_widths[COUNTS_IN_A_ROW]; /* 0 for a column that is left out */
    int error_width;
    bool has_figures[COUNTS_IN_A_ROW];
    bool is_stacked;
    struct line_sink lines;
};

static void widen(int *width, size_t length)
{
    *width = (int)larger(*width, (int64_t)length);
}

static size_t digits_in(uint64_t value)
{
    size_t digits = 1;
    while ((value /= 10) > 0)
        digits++;
    return digits;
}

static void measure(struct layout *layout, const struct report_row *row)
{
    widen(&layout->call_width, strlen(call_kind_name(row->kind)));
    widen(&layout->destination_width, strlen(row->destination));
    widen(&layout->error_width, strlen(error_name(row->last_error)));
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++) {
        widen(&layout->count_widths[count], strlen(count_name(count)));
        widen(&layout->count_widths[count], digits_in(count_shown(row, count)));
        layout->has_figures[count] |= count_shown(row, count) > 0;
    }
}

static bool fits_on_one_line(const struct layout *layout)
{
    int width = layout->call_width + 1 + layout->destination_width + 1 + layout->error_width;
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        width += layout->count_widths[count] > 0 ? 1 + layout->count_widths[count] : 0;
    return width <= TABLE_WIDTH;
}

static void make_fit(struct layout *layout)
{
    static const enum count spare[] = {COUNT_INJECTED, COUNT_ABANDONED, COUNT_SUCCEEDED};
    struct layout narrow = *layout;
    for (size_t i = 0; i < sizeof spare / sizeof spare[0] && !fits_on_one_line(&narrow); i++)
        if (!narrow.has_figures[spare[i]])
            narrow.count_widths[spare[i]] = 0;
    if (fits_on_one_line(&narrow))
        *layout = narrow;
    else
        layout->is_stacked = true;
}

static void put_line(const struct layout *layout, struct text *line)
{
    while (line->length > 0 && line->string[line->length - 1] == ' ')
        line->string[--line->length] = '\0';
    layout->lines.put(layout->lines.context, line->string);
    *line = text_in(line->string, line->capacity);
}

/* A NULL row is the heading. */
static void put_row(const struct layout *layout, const struct report_row *row)
{
    char buffer[2 * LABEL_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    text_printf(&line, "%-*s %-*s", layout->call_width, row ? call_kind_name(row->kind) : "call",
                layout->destination_width, row ? row->destination : "destination");
    if (layout->is_stacked) {
        put_line(layout, &line);
        text_printf(&line, "%*s", layout->call_width, "");
    }
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++) {
        int width = layout->count_widths[count];
        if (width > 0 && row)
            text_printf(&line, " %*" PRIu64, width, count_shown(row, count));
        else if (width > 0)
            text_printf(&line, " %*s", width, count_name(count));
    }
    text_printf(&line, " %s", row ? error_name(row->last_error) : "last_error");
    put_line(layout, &line);
    if (row && row->unretried != REASON_NONE) {
        text_printf(&line, INDENT "not retried: %s", reason_text(row->unretried));
        put_line(layout, &line);
    }
}

void report_table(const struct report_row *rows, size_t count, struct line_sink lines)
{
    struct layout layout = {
        .call_width = sizeof "call" - 1,
        .destination_width = sizeof "destination" - 1,
        .error_width = sizeof "last_error" - 1,
        .lines = lines,
    };
    for (size_t i = 0; i < count; i++)
        measure(&layout, &rows[i]);
    if (!layout.has_figures[COUNT_BYTES])
        layout.count_widths[COUNT_BYTES] = 0;
    make_fit(&layout);
    put_row(&layout, NULL);
    for (size_t i = 0; i < count; i++)
        put_row(&layout, &rows[i]);
}
