#include "tests/cli/shell.h"

static void prepare_environment(void)
{
    static bool is_prepared;
    if (is_prepared)
        return;
    const char *build = test_parameter("TEST_BUILD");
    setenv("BUILD", build, 1);
    setenv("SOURCE", test_parameter("TEST_SOURCE"), 1);
    setenv("PATH", text("%s:%s/clients:%s", build, build, getenv("PATH")), 1);
    is_prepared = true;
}

struct process start(const char *line)
{
    prepare_environment();
    return start_command(line);
}

struct outcome sh(const char *line)
{
    return finish_command(start(line));
}

const char *output_of(const char *line)
{
    prepare_environment();
    return must_run(line);
}

void expect_refusal(struct place place, const char *line, int status, const char *complaint)
{
    struct outcome outcome = sh(line);
    expect_contains(place, line, outcome.err, complaint, true);
    expect_equal(place, line, outcome.status, status);
}

void expect_quiet(struct place place, const char *line, const char *out)
{
    struct outcome outcome = sh(line);
    expect_text(place, line, outcome.err, "");
    expect_text(place, line, outcome.out, out);
    expect_equal(place, line, outcome.status + outcome.signal, 0);
}

void load_rows_of(const char *state)
{
    write_file(REPORT_FILE, output_of(text("retryshim stats --format csv %s", state)));
}

const char *squeezed(const char *lines)
{
    char *result = text("%s", lines);
    char *end = result;
    for (const char *at = lines; *at; at++)
        if (at[0] != ' ' || at[1] != ' ')
            *end++ = *at;
    *end = '\0';
    return result;
}
