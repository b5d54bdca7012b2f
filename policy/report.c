#include "policy/report.h"

#include "policy/error.h"

#include <inttypes.h>

void report_csv_header(struct text *text)
{
    text_add(text, "pid,program,call,destination");
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        text_printf(text, ",%s", count_name(count));
    text_add(text, ",last_error");
}

void report_csv_row(struct text *text, const struct report_row *row)
{
    text_printf(text, "%ld,", row->pid);
    text_add_csv(text, row->program);
    text_printf(text, ",%s,", call_kind_name(row->kind));
    text_add_csv(text, row->destination);
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        text_printf(text, ",%" PRIu64, count_shown(row, count));
    text_printf(text, ",%s", error_name(row->last_error));
}

void report_json_row(struct text *text, const struct report_row *row)
{
    text_printf(text, "{\"pid\":%ld,\"program\":", row->pid);
    text_add_json(text, row->program);
    text_printf(text, ",\"call\":\"%s\",\"destination\":", call_kind_name(row->kind));
    text_add_json(text, row->destination);
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        text_printf(text, ",\"%s\":%" PRIu64, count_name(count), count_shown(row, count));
    text_printf(text, ",\"last_error\":\"%s\"}", error_name(row->last_error));
}
