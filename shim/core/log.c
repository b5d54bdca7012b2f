#include "shim/core/log.h"

#include "shim/core/output.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"

#include <inttypes.h>
#include <string.h>

#define STORM_WINDOW_NS (10 * SECOND)

enum {
    WARNINGS_IN_A_WINDOW = 10,
    MESSAGE_SIZE = 640,
    LINE_SIZE = 2048
};

static struct {
    int64_t window_ends_ns;
    int logged;
    _Atomic unsigned left_out;
} storm;

bool log_wants(enum log_level level)
{
    return settings.environment.options.log_level >= level;
}

/* gmtime_r takes the host's time zone lock. Years here start in March, so leap days come last. */
static void add_timestamp(struct text *line)
{
    int64_t ms = clock_wall_ns() / MILLISECOND;
    int of_day = (int)(ms % 86400000);
    int days = (int)(ms / 86400000) + 719468;
    int of_era = days % 146097;
    int year = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
    int of_year = of_era - (365 * year + year / 4 - year / 100);
    int month = (5 * of_year + 2) / 153;
    text_printf(line, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ",
                days / 146097 * 400 + year + (month >= 10), (month + 2) % 12 + 1,
                of_year - (153 * month + 2) / 5 + 1, of_day / 3600000, of_day / 60000 % 60,
                of_day / 1000 % 60, of_day % 1000);
}

void log_add_prefix(struct text *line)
{
    text_printf(line, "retryshim[%ld]: ", (long)process.pid);
    /* Whoever reads stderr or syslog adds the time; nobody does for a file. */
    if (!output_goes_to_stderr() && !output_goes_to_syslog()) {
        add_timestamp(line);
        text_add_char(line, ' ');
    }
    text_printf(line, "%s: ", process_name());
}

static void format_text(struct text *line, const struct log_subject *subject, const char *message)
{
    log_add_prefix(line);
    if (subject) {
        text_printf(line, "%s ", call_kind_name(subject->retry->destination.kind));
        destination_format(line, &subject->retry->destination);
        text_add(line, ": ");
    }
    text_add(line, message);
}

static void add_subject_fields(struct text *line, const struct log_subject *subject)
{
    const struct retry *retry = subject->retry;
    static char label[LABEL_SIZE];
    struct text destination = text_in(label, sizeof label);
    destination_format(&destination, &retry->destination);
    text_printf(line, ",\"call\":\"%s\",\"destination\":", call_kind_name(retry->destination.kind));
    text_add_json(line, label);
    text_printf(line, ",\"attempt\":%" PRId64 ",\"elapsed_ms\":%" PRId64, retry->attempts,
                (subject->now_ns - retry->started_ns) / MILLISECOND);
    text_printf(line, ",\"error\":\"%s\",\"injected\":%s", error_name(retry->error),
                subject->injected ? "true" : "false");
}

static void format_json(struct text *line, enum log_level level, const char *event,
                        const struct log_subject *subject, const char *message)
{
    static const char levels[][6] = {"off", "warn", "info", "debug"};
    text_add(line, "{\"time\":\"");
    add_timestamp(line);
    text_printf(line,
                "\",\"level\":\"%s\",\"event\":\"%s\",\"pid\":%ld,\"program\":", levels[level],
                event, (long)process.pid);
    text_add_json(line, process_name());
    if (subject)
        add_subject_fields(line, subject);
    text_add(line, ",\"message\":");
    text_add_json(line, message);
    text_add_char(line, '}');
}

/* The buffers are static, under the lock, because the host's thread may have a tiny stack. */
__attribute__((format(printf, 4, 0))) static void emit(enum log_level level, const char *event,
                                                       const struct log_subject *subject,
                                                       const char *format, va_list arguments)
{
    static char message_buffer[MESSAGE_SIZE], line_buffer[LINE_SIZE];
    struct text message = text_in(message_buffer, sizeof message_buffer);
    struct text line = text_in(line_buffer, sizeof line_buffer);
    text_vprintf(&message, format, arguments);
    if (settings.environment.options.log_format == LOG_FORMAT_JSON)
        format_json(&line, level, event, subject, message.string);
    else
        format_text(&line, subject, message.string);
    text_add_char(&line, '\n');
    output_line(line.string, line.length, level == LOG_LEVEL_WARN);
}

void log_process(enum log_level level, const char *event, const char *format, ...)
{
    if (!log_wants(level))
        return;
    va_list arguments;
    va_start(arguments, format);
    emit(level, event, NULL, format, arguments);
    va_end(arguments);
}

void log_sum_up(void)
{
    unsigned left_out = atomic_exchange(&storm.left_out, 0);
    if (left_out > 0)
        log_process(LOG_LEVEL_WARN, "storm", "%u more warnings like these were left out", left_out);
}

bool log_has_unsummed_warnings(void)
{
    return storm.left_out > 0;
}

void log_reset_after_fork(void)
{
    storm.left_out = 0;
}

static bool is_lost_in_storm(int64_t now_ns)
{
    if (now_ns >= storm.window_ends_ns) {
        log_sum_up();
        storm.window_ends_ns = now_ns + STORM_WINDOW_NS;
        storm.logged = 0;
    }
    if (storm.logged < WARNINGS_IN_A_WINDOW) {
        storm.logged++;
        return false;
    }
    storm.left_out++;
    return true;
}

bool log_call(enum log_level level, const char *event, const struct log_subject *subject,
              const char *format, ...)
{
    bool may_be_lost = !log_wants(LOG_LEVEL_INFO) && strcmp(event, "recovery") != 0;
    if (!log_wants(level) || (may_be_lost && is_lost_in_storm(subject->now_ns)))
        return false;
    va_list arguments;
    va_start(arguments, format);
    emit(level, event, subject, format, arguments);
    va_end(arguments);
    return true;
}

static void log_complaint(void *context, const char *line)
{
    (void)context;
    log_process(LOG_LEVEL_WARN, "bad_setting", "%s", line);
}

const struct line_sink log_complaints = {log_complaint, NULL};
