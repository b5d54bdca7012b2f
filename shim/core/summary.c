#include "shim/core/summary.h"

#include "policy/report.h"
#include "shim/core/log.h"
#include "shim/core/output.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/core/statistics.h"

#include <errno.h>
#include <fcntl.h>

#define REPORT_PATIENCE_NS (2 * SECOND)

static _Atomic bool has_unprinted_events;
static _Atomic bool table_was_printed;
static _Atomic bool is_finished;

static struct report_row rows[MAX_DESTINATIONS + CALL_KIND_COUNT];
static char line_buffer[REPORT_LINE_SIZE];

void summary_note_event(void)
{
    has_unprinted_events = true;
}

bool summary_table_is_due(void)
{
    int64_t mode = settings.environment.options.stats;
    if (mode == STATS_OFF || is_finished)
        return false;
    return has_unprinted_events ||
           (mode == STATS_ALWAYS && !table_was_printed && statistics_is_used());
}

bool summary_is_due(void)
{
    bool has_files = settings.environment.options.report.length > 0 || shared_state_is_on();
    return summary_table_is_due() || log_has_unsummed_warnings() ||
           (has_files && !is_finished && statistics_is_used());
}

static size_t read_rows(void)
{
    size_t count = 0;
    size_t cursor = 0;
    statistics_collect_sends();
    for (struct count_row *row; (row = counts_next(&statistics, &cursor));) {
        rows[count] = (struct report_row){.pid = process.pid, .program = process_name()};
        counts_read(row, true, &rows[count]);
        count += rows[count].counts[COUNT_CALLS] > 0;
    }
    return count;
}

static void print_line(struct text *line)
{
    text_add_char(line, '\n');
    output_line(line->string, line->length, false);
}

static void print_table_line(void *context, const char *string)
{
    (void)context;
    struct text line = text_in(line_buffer, sizeof line_buffer);
    text_add(&line, string);
    print_line(&line);
}

static void print_as_table(const struct report_row *shown, size_t count)
{
    struct text title = text_in(line_buffer, sizeof line_buffer);
    log_add_prefix(&title);
    text_add(&title, "statistics");
    print_line(&title);
    report_table(shown, count, (struct line_sink){print_table_line, NULL});
}

static void print_as_json(const struct report_row *shown, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct text line = text_in(line_buffer, sizeof line_buffer);
        report_json_row(&line, &shown[i]);
        line.length--;
        text_add(&line, ",\"event\":\"statistics\",\"not_retried\":");
        text_add_json(&line, reason_text(shown[i].unretried));
        text_add_char(&line, '}');
        print_line(&line);
    }
}

void summary_print_rows(const struct report_row *shown, size_t count)
{
    if (settings.environment.options.log_format == LOG_FORMAT_JSON)
        print_as_json(shown, count);
    else
        print_as_table(shown, count);
}

void summary_print_table(void)
{
    log_sum_up();
    if (!summary_table_is_due())
        return;
    has_unprinted_events = false;
    table_was_printed = true;
    summary_print_rows(rows, read_rows());
}

static bool append_line(int fd, struct text *line)
{
    text_add_char(line, '\n');
    return output_write_all(fd, line->string, line->length);
}

static bool append_rows(int fd, size_t count, bool is_csv)
{
    struct file_status status;
    struct text line = text_in(line_buffer, sizeof line_buffer);
    if (is_csv && kernel_status_of_fd(fd, &status) && status.size == 0) {
        report_csv_header(&line);
        if (!append_line(fd, &line))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        line = text_in(line_buffer, sizeof line_buffer);
        (is_csv ? report_csv_row : report_json_row)(&line, &rows[i]);
        if (!append_line(fd, &line))
            return false;
    }
    return true;
}

static void complain_of_report(struct span path, int error)
{
    struct text name = text_in(line_buffer, sizeof line_buffer);
    text_add_excerpt(&name, path);
    log_process(LOG_LEVEL_WARN, "bad_setting", "%s: cannot append to %s (%s)",
                settings_variable("report"), name.string, error_name(error));
}

/* The lock only keeps the CSV header single: each line is one append, and safe without it. */
static void write_report(void)
{
    struct span path = settings.environment.options.report;
    size_t count = path.length > 0 ? read_rows() : 0;
    if (count == 0)
        return;
    int fd = kernel_open(path.start, O_WRONLY | O_APPEND | O_CREAT, 0666);
    if (fd < 0) {
        complain_of_report(path, errno);
        return;
    }
    output_lock_file(fd, REPORT_PATIENCE_NS);
    struct span stem = path;
    if (!append_rows(fd, count, span_take_suffix(&stem, ".csv")))
        complain_of_report(path, errno);
    output_close_locked_file(fd);
}

void summary_finish(void)
{
    if (is_finished)
        return;
    summary_print_table();
    write_report();
    if (shared_state_is_on())
        shared_state_flush(true);
    is_finished = true;
}

void summary_finish_and_start_over(void)
{
    summary_finish();
    statistics_start_over();
    summary_reset_after_fork();
}

void summary_reset_after_fork(void)
{
    has_unprinted_events = false;
    table_was_printed = false;
    is_finished = false;
}
