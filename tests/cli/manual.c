/* Help, man pages and completion, held to the tables of settings. */
#include "tests/cli/command_line.h"

#include "policy/config/keys.h"

static const char *const subcommands[] = {"run",   "wait",    "sweep", "doctor",
                                          "check", "explain", "stats"};

SANDBOXED_TEST(help_fits_a_screen)
{
    EXPECT_BETWEEN(count_occurrences(output_of("retryshim --help"), "\n"), 5, 24);
    EXPECT_QUIET("retryshim --help | awk 'length > 80'", "");
    for (int i = 0; i < COUNT_OF(subcommands); i++) {
        const char *help = text("retryshim %s --help", subcommands[i]);
        EXPECT_BETWEEN(count_occurrences(output_of(help), "\n"), 2, 40);
        EXPECT_QUIET(text("%s | awk 'length > 80'", help), "");
        EXPECT_QUIET(text("retryshim help %s", subcommands[i]), output_of(help));
    }
    EXPECT_QUIET("retryshim --version", "retryshim " RETRYSHIM_VERSION "\n");
    EXPECT_REFUSAL("retryshim", 2, "Usage");
    EXPECT_REFUSAL("retryshim stat", 2, "did you mean stats?");
    EXPECT_REFUSAL("retryshim curl", 2, "use `retryshim run`");
}

static const char *page(const char *name)
{
    struct outcome outcome =
        sh(text("MANWIDTH=2000 man --warnings --local-file $SOURCE/docs/%s", name));
    EXPECT_TEXT(outcome.err, "");
    return squeezed(outcome.out);
}

static void expect_words_of(const struct key *key, const char *manual)
{
    for (char *word = strtok(text("%s", key->words), "|"); word; word = strtok(NULL, "|"))
        EXPECT_CONTAINS(manual, word);
}

static void expect_variables(const char *manual, const struct key *table, int count)
{
    for (const struct key *key = table; key < table + count; key++) {
        char variable[64];
        struct text name = text_in(variable, sizeof variable);
        key_format_name(&name, "RETRY_", key, NULL);
        EXPECT_CONTAINS(manual, text("\n %s=", variable));
        expect_words_of(key, manual);
    }
}

SANDBOXED_TEST(library_page_has_every_variable_and_key_and_no_other)
{
    const char *manual = page("libretryshim.7");
    expect_variables(manual, policy_keys, POLICY_KEY_COUNT);
    expect_variables(manual, option_keys, OPTION_KEY_COUNT);
    for (int i = 0; i < FAULT_KEY_COUNT; i++)
        EXPECT_CONTAINS(manual, text("\n %s=", fault_keys[i].name));
    EXPECT_QUIET("grep -c '^\\.BI RETRY_[A-Z_]*= ' $SOURCE/docs/libretryshim.7",
                 text("%d\n", POLICY_KEY_COUNT + OPTION_KEY_COUNT));
}

SANDBOXED_TEST(command_page_has_every_flag)
{
    const char *manual = page("retryshim.1");
    for (int i = 0; i < COUNT_OF(subcommands); i++) {
        EXPECT_CONTAINS(manual, text("retryshim %s ", subcommands[i]));
        char *flags =
            text("%s",
                 output_of(text("retryshim %s --help | awk '/^  --/ {print $1}'", subcommands[i])));
        for (char *flag = strtok(flags, "\n"); flag; flag = strtok(NULL, "\n"))
            EXPECT_CONTAINS(manual, flag);
    }
}

static const char *sample_for(const struct key *key)
{
    static const char *const samples[] = {
        [VALUE_WHOLE] = "7",     [VALUE_COUNT] = "7",  [VALUE_DURATION] = "7s",
        [VALUE_INTERVAL] = "7s", [VALUE_FACTOR] = "7", [VALUE_DELAYS] = "7ms,1s",
        [VALUE_ERRORS] = "any",  [VALUE_PATH] = "/p",  [VALUE_REPORT] = "/r.csv",
        [VALUE_READY] = "redis", [VALUE_LOG] = "/l",
    };
    if (key->type == VALUE_TEXT)
        return strcmp(key->name, "chaos") == 0 ? "fail=EIO" : "attempts=7";
    return key->type == VALUE_WORD ? strrchr(key->words, '|') + 1 : samples[key->type];
}

static void expect_flag_for(const struct key *key, const char *call)
{
    char variable[64];
    struct text name = text_in(variable, sizeof variable);
    key_format_name(&name, "RETRYSHIM_RUN_", key, call);
    char *flag = text("%s", variable + strlen("RETRYSHIM_RUN_"));
    for (char *at = flag; *at; at++)
        *at = (char)(*at == '_' ? '-' : ascii_lower(*at));
    bool is_switch = key->type == VALUE_SWITCH;
    const char *value = is_switch ? "1" : sample_for(key);
    EXPECT_QUIET(
        text("retryshim run --exec --%s %s printenv %s", flag, is_switch ? "" : value, variable),
        text("%s\n", value));
    if (!call)
        EXPECT_CONTAINS(output_of("retryshim run --help"), text("  --%s ", flag));
}

SANDBOXED_TEST(every_variable_has_a_flag)
{
    for (int i = 0; i < OPTION_KEY_COUNT; i++)
        expect_flag_for(&option_keys[i], NULL);
    for (int i = 0; i < POLICY_KEY_COUNT; i++) {
        expect_flag_for(&policy_keys[i], NULL);
        for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++)
            expect_flag_for(&policy_keys[i], call_kind_name(kind));
    }
}

/* `words` are cut as readline cuts them, and the cursor is at the end of `line`. */
static const char *completions(const char *line, const char *words)
{
    write_file("complete", text(". /usr/share/bash-completion/bash_completion\n"
                                ". $SOURCE/cli/retryshim.bash\n"
                                "COMP_LINE='retryshim %s' COMP_WORDS=(retryshim %s)\n"
                                "COMP_POINT=${#COMP_LINE} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
                                "_retryshim retryshim\n"
                                "printf '%%s\\n' \"${COMPREPLY[@]}\" | sort -u | paste -sd ' '",
                                line, words));
    return output_of("bash complete");
}

SANDBOXED_TEST(bash_completes_subcommands_flags_values_and_commands)
{
    EXPECT_TEXT(completions("do", "do"), "doctor\n");
    EXPECT_TEXT(completions("run --connect-de", "run --connect-de"),
                "--connect-deadline --connect-delay\n");
    EXPECT_TEXT(completions("run --jitter f", "run --jitter f"), "full\n");
    EXPECT_TEXT(completions("run --jitter=f", "run --jitter = f"), "full\n");
    EXPECT_TEXT(completions("stats --format p", "stats --format p"), "prometheus\n");
    EXPECT_TEXT(completions("stats comp", "stats comp"), "complete\n");
    EXPECT_TEXT(
        completions("run --exec --rules to=db:1 busyb", "run --exec --rules to = db : 1 busyb"),
        "busybox\n");
}
