#include "shim/core/summary.h"

#include "policy/report.h"
#include "shim/core/deferred.h"
#include "shim/core/log.h"
#include "shim/core/output.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/core/statistics.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define REPORT_PATIENCE_NS (2 * SECOND)
#define OTHER_THREADS_PATIENCE_NS (500 * MILLISECOND)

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

static bool report_is_csv(void)
{
    struct span path = settings.environment.options.report;
    return span_take_suffix(&path, ".csv");
}

static void complain_of_report(int error)
{
    bool has_entered = lock_enter();
    struct text name = text_in(line_buffer, sizeof line_buffer);
    text_add_excerpt(&name, settings.environment.options.report);
    log_process(LOG_LEVEL_WARN, "bad_setting", "%s: cannot append to %s (%s)",
                settings_variable("report"), name.string, output_problem(error));
    if (has_entered)
        lock_leave();
}

/* Whether the file's header is the one of release 0.1.0, which lacks the last field. */
static bool lacks_last_field(const char *path, const struct text *header)
{
    size_t length = (size_t)(strrchr(header->string, ',') - header->string);
    char found[CSV_HEADER_SIZE] = "";
    int fd = kernel_open(path, O_RDONLY, 0);
    if (fd < 0)
        return false;
    kernel_read(fd, found, sizeof found);
    kernel_close(fd);
    return memcmp(found, header->string, length) == 0 && found[length] != ',';
}

/* The flock only keeps the CSV header single: each line is one append, and safe without it. */
static void append_to_report(void *data, size_t size)
{
    const char *path = settings.environment.options.report.start;
    int fd = output_open_to_append(path);
    if (fd < 0) {
        complain_of_report(errno);
        return;
    }
    output_lock_file(fd, REPORT_PATIENCE_NS);
    bool is_written = true;
    bool is_narrow = false;
    struct file_status status;
    if (report_is_csv() && kernel_status_of_fd(fd, &status)) {
        char buffer[CSV_HEADER_SIZE];
        struct text header = text_in(buffer, sizeof buffer);
        report_csv_header(&header);
        text_add_char(&header, '\n');
        if (status.size == 0)
            is_written = output_write_all(fd, buffer, header.length);
        else
            is_narrow = status.type == S_IFREG && lacks_last_field(path, &header);
    }
    for (char *line = data, *limit = line + size, *end; is_written && line < limit;
         line = end + 1) {
        end = memchr(line, '\n', (size_t)(limit - line));
        char *last = is_narrow ? memrchr(line, ',', (size_t)(end - line)) : end;
        *last = '\n';
        is_written = output_write_all(fd, line, (size_t)(last - line) + 1);
    }
    int error = errno;
    output_close_locked_file(fd);
    if (!is_written)
        complain_of_report(error);
}

static void write_report(void)
{
    size_t count = settings.environment.options.report.length > 0 ? read_rows() : 0;
    for (size_t i = 0; i < count; i++) {
        struct text line = text_in(line_buffer, sizeof line_buffer);
        (report_is_csv() ? report_csv_row : report_json_row)(&line, &rows[i]);
        text_add_char(&line, '\n');
        defer(append_to_report, line.string, line.length);
    }
}

static void await_other_threads(void *data, size_t size)
{
    (void)data;
    (void)size;
    deferred_await_others(OTHER_THREADS_PATIENCE_NS);
}

void summary_finish(void)
{
    if (is_finished)
        return;
    summary_print_table();
    write_report();
    if (shared_state_is_on())
        shared_state_flush(true);
    defer(await_other_threads, line_buffer, 0);
    is_finished = true;
}

static void start_over(void)
{
    has_unprinted_events = false;
    table_was_printed = false;
    is_finished = false;
}

void summary_finish_and_start_over(void)
{
    summary_finish();
    statistics_start_over();
    start_over();
}

void summary_reset_after_fork(void)
{
    start_over();
    deferred_reset_after_fork();
    shared_state_reset_after_fork();
}
