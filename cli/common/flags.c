#include "cli/common/flags.h"

#include "cli/common/commands.h"
#include "cli/common/message.h"
#include "cli/common/variables.h"
#include "policy/config/keys.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FLAGS = POLICY_KEY_COUNT * (1 + RETRIED_KIND_COUNT) + OPTION_KEY_COUNT + 8,
    FIRST_FLAG_CODE = 256,
    HELP_COLUMN = 28
};

struct flag {
    char name[40];
    const char *operand;
    const char *help;
    const char **value;    /* of a subcommand's own flag */
    const struct key *key; /* of a setting */
    const char *call;      /* of a setting for one call */
    bool was_given;
};

static struct flag flags[MAX_FLAGS + 1];
static struct option options[MAX_FLAGS + 1];
static int flag_count;
static int fault_status;

static void replace_all(char *string, char from, char to)
{
    while ((string = strchr(string, from)))
        *string = to;
}

static void add_flag(struct flag flag, const char *own_name)
{
    struct text name = text_in(flag.name, sizeof flag.name);
    if (flag.key)
        key_format_flag(&name, flag.key, flag.call);
    else
        text_add(&name, own_name);
    flags[flag_count] = flag;
    options[flag_count] =
        (struct option){flags[flag_count].name, flag.operand ? required_argument : no_argument,
                        NULL, FIRST_FLAG_CODE + flag_count};
    flag_count++;
}

static const char *operand_of(const struct key *key)
{
    static const char *const placeholders[] = {
        [VALUE_WHOLE] = "N",       [VALUE_COUNT] = "N",       [VALUE_DURATION] = "TIME",
        [VALUE_INTERVAL] = "TIME", [VALUE_FACTOR] = "NUMBER", [VALUE_DELAYS] = "TIME,...",
        [VALUE_ERRORS] = "ERRORS", [VALUE_PATH] = "FILE",     [VALUE_REPORT] = "FILE",
        [VALUE_TEXT] = "RULES",    [VALUE_READY] = "CHECK",   [VALUE_LOG] = "FILE",
    };
    return key->type == VALUE_WORD ? key->words : placeholders[key->type];
}

static void add_settings(const struct key *table, size_t count, const char *call)
{
    for (const struct key *key = table; key < table + count; key++)
        add_flag(
            (struct flag){.operand = operand_of(key), .help = key->help, .key = key, .call = call},
            NULL);
}

static void add_flags(const struct usage *usage)
{
    for (const struct own_flag *own = usage->own; own && own->name; own++)
        add_flag((struct flag){.operand = own->operand, .help = own->help, .value = own->value},
                 own->name);
    if (usage->settings == SETTINGS_REFUSED)
        return;
    add_settings(policy_keys, POLICY_KEY_COUNT, NULL);
    add_settings(option_keys, OPTION_KEY_COUNT, NULL);
    for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++)
        add_settings(policy_keys, POLICY_KEY_COUNT, call_kind_name(kind));
}

/* Where a setting's words are too long for the flag's column, they say more than its help. */
static void print_flag(const struct flag *flag)
{
    const char *operand = flag->operand ? flag->operand : "";
    bool is_wide = strlen("  -- ") + strlen(flag->name) + strlen(operand) >= HELP_COLUMN;
    int length = printf("  --%s %s", flag->name, is_wide ? "WORD" : operand);
    printf("%*s%s\n", HELP_COLUMN - length, "", is_wide ? operand : flag->help);
}

static void print_help(const struct usage *usage, const char *command)
{
    printf("Usage: retryshim %s %s\n%s\n", command, usage->operands, usage->purpose);
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
        if (!flag->call && (!flag->key || usage->settings == SETTINGS_LISTED))
            print_flag(flag);
    if (usage->settings == SETTINGS_LISTED)
        printf("TIME is like 250ms or 1m30s. --max-delay beats RETRY_MAX_DELAY, and so on. From\n"
               "--%s to --%s, a connect-, getaddrinfo- or send- prefix picks one call.\n",
               policy_keys[0].name, policy_keys[POLICY_KEY_COUNT - 1].name);
    else if (usage->settings == SETTINGS_TAKEN)
        puts("It also takes the flags of `retryshim run` for settings.");
}

static void print_completions(void)
{
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
        printf("--%s %s\n", flag->name, flag->operand ? flag->operand : "");
}

static void require_valid(const char *flag, const struct key *key, const char *value, void *record)
{
    struct span bare = span_unquote(span_of(value));
    if (value_parse(key, bare, record))
        return;
    struct words refusal;
    struct text text = text_in(refusal.string, sizeof refusal.string);
    value_explain_refusal(&text, key, bare);
    errx(fault_status, "--%s: %s", flag, refusal.string);
}

int flags_choose(const char *flag, const char *words, const char *value)
{
    int64_t index;
    struct key key = {.type = VALUE_WORD, .size = sizeof index};
    span_copy(span_of(words), key.words, sizeof key.words);
    require_valid(flag, &key, value, &index);
    return (int)index;
}

/* An empty value means the default. Rules that are given again add to the earlier ones. */
static void set_variable(const struct flag *flag, const char *value)
{
    union {
        struct policy policy;
        struct options options;
    } scratch;
    struct words name;
    struct text text = text_in(name.string, sizeof name.string);
    key_format_name(&text, "", flag->key, flag->call);
    if (*value)
        require_valid(flag->name, flag->key, value, &scratch);
    char *earlier =
        flag->was_given && flag->key->type == VALUE_TEXT ? variable_value(name.string) : NULL;
    /* A line end, because a semicolon would not end a comment. */
    char *whole = formatted("%s%s%s", earlier ? earlier : "", earlier ? "\n" : "", value);
    variable_override(name.string, whole);
    free(whole);
    free(earlier);
}

static void take(struct flag *flag, const char *value)
{
    if (flag->key)
        set_variable(flag, value ? value : "1");
    else if (flag->was_given && value && strstr(flag->operand, "..."))
        *flag->value = formatted("%s\n%s", *flag->value, value);
    else if (flag->was_given && value)
        errx(fault_status, "--%s is given twice", flag->name);
    else
        *flag->value = value ? value : "";
    flag->was_given = true;
}

static bool is_meant_by(const struct flag *flag, const char *typed)
{
    if (!flag->key)
        return is_misspelling(span_of(typed), flag->name);
    struct span name = span_of(typed);
    struct span call;
    if (flag->call &&
        !(span_next(&name, '_', &call) && name.start && is_misspelling(call, flag->call)))
        return false;
    return guess_key(flag->key, 1, name) != NULL;
}

static _Noreturn void refuse(const char *command, const char *argument)
{
    if (optopt >= FIRST_FLAG_CODE) {
        const struct flag *flag = &flags[optopt - FIRST_FLAG_CODE];
        errx(fault_status, "--%s %s", flag->name,
             flag->operand ? "needs a value" : "takes no value");
    }
    struct words typed = printable(optopt ? (char[]){'-', (char)optopt, '\0'} : argument);
    typed.string[strcspn(typed.string, "=")] = '\0';
    struct words name = printable(typed.string + strspn(typed.string, "-"));
    replace_all(name.string, '-', '_');
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
        if (is_meant_by(flag, name.string))
            errx(fault_status, "%s is not a flag; did you mean --%s?", typed.string, flag->name);
    errx(fault_status, "%s is not a flag; see `retryshim %s --help`", typed.string, command);
}

static char **require_operands(const struct usage *usage, int argc, char **argv)
{
    int count = argc - optind;
    if (count < usage->least_operands ||
        (usage->most_operands != REST_IS_A_COMMAND && count > usage->most_operands))
        errx(fault_status, "usage: retryshim %s %s", argv[0], usage->operands);
    return argv + optind;
}

char **flags_parse(const struct usage *usage, int argc, char **argv)
{
    bool runs_command = usage->most_operands == REST_IS_A_COMMAND;
    fault_status = runs_command ? EXIT_RUN_FAILED : EXIT_USAGE;
    add_flags(usage);
    options[flag_count] = (struct option){"help", no_argument, NULL, 'h'};
    options[flag_count + 1] = (struct option){"list-flags", no_argument, NULL, 'l'};
    opterr = 0;
    for (int code;
         (code = getopt_long(argc, argv, runs_command ? "+h" : "h", options, NULL)) >= 0;) {
        if (code >= FIRST_FLAG_CODE) {
            take(&flags[code - FIRST_FLAG_CODE], optarg);
            continue;
        }
        if (code == 'h')
            print_help(usage, argv[0]);
        else if (code == 'l')
            print_completions();
        else
            refuse(argv[0], argv[optind - 1]);
        flush_output();
        exit(EXIT_SUCCESS);
    }
    return require_operands(usage, argc, argv);
}
