#include "cli/wait/goal.h"

#include "policy/config/keys.h"
#include "shim/core/settings.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#define DEFAULT_DEADLINE_NS MINUTE
/* Left alone, the kernel soon waits half a minute between the tries of a silent handshake. */
#define DEFAULT_ATTEMPT_TIMEOUT_NS (3 * SECOND)

/* Where the server speaks first, its greeting tells it from a forwarder that only accepts. */
static const struct {
    const char *scheme;
    const char *ready;
} checks[] = {
    {"postgres", "postgres"}, {"postgresql", "postgres"}, {"redis", "redis"}, {"http", "http:"},
    {"mysql", "1s"},          {"mariadb", "1s"},          {"ssh", "1s"},      {"smtp", "1s"},
};

/* It may hold a password anywhere, since we could not take it apart. */
static bool refuse(const char *given, const char *problem)
{
    size_t harmless = strcspn(given, ":@=?");
    bool is_cut = strpbrk(given, "@=?") || strstr(given, "://");
    char *shown = is_cut ? formatted("%.*s...", (int)harmless, given) : formatted("%s", given);
    warnx("cannot wait for %s: %s", QUOTED(shown), problem);
    free(shown);
    return false;
}

static char *decoded(struct span encoded)
{
    char *string = formatted("%.*s", (int)encoded.length, encoded.start);
    char *end = string;
    for (const char *at = string; *at; at++) {
        bool is_escape = *at == '%' && strspn(at + 1, "0123456789abcdefABCDEF") >= 2;
        *end++ = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *end = '\0';
    return string;
}

static const char *decoded_unless_empty(const char *start, size_t length)
{
    return length > 0 ? decoded((struct span){start, length}) : NULL;
}

static void take_login(struct goal *goal, const char *given)
{
    struct probe_login *login = &goal->login;
    const char *user = strstr(given, "://") + strlen("://");
    const char *at = strrchr(user, '@');
    struct span path = goal->target.path;
    if (span_take_prefix(&path, "/"))
        login->database = decoded_unless_empty(
            path.start, (size_t)smaller((int64_t)strcspn(path.start, "?"), (int64_t)path.length));
    if (!at)
        return;
    const char *colon = memchr(user, ':', (size_t)(at - user));
    login->user = decoded_unless_empty(user, (size_t)((colon ? colon : at) - user));
    login->password = colon ? decoded_unless_empty(colon + 1, (size_t)(at - colon - 1)) : NULL;

    char *pair =
        formatted("%s:%s", login->user ? login->user : "", login->password ? login->password : "");
    size_t size = 2 * strlen(pair) + 8;
    char *base64 = resized(NULL, size, 1);
    b64_ntop((unsigned char *)pair, strlen(pair), base64, size);
    login->basic_credentials = base64;
    free(pair);
}

static bool take_check(struct goal *goal)
{
    struct span path = goal->target.path;
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        if (strcmp(goal->target.scheme, checks[i].scheme) != 0)
            continue;
        bool is_http = strcmp(checks[i].scheme, "http") == 0;
        span_take_prefix(&path, "/");
        char *ready = is_http ? formatted("http:/%.*s", (int)path.length, path.start)
                              : formatted("%s", checks[i].ready);
        bool is_valid = value_parse(&policy_keys[KEY_READY], span_of(ready), &goal->policy);
        free(ready);
        return is_valid;
    }
    return true;
}

static bool was_given(const struct origin *origin)
{
    return origin->type != ORIGIN_DEFAULT && origin->type != ORIGIN_DERIVED;
}

/* Of the user's policy we keep the deadline, the schedule and the check. Nothing else ends a wait.
 */
static void take_policy(struct goal *goal, const struct program *program)
{
    struct policy *policy = &goal->policy;
    struct origin origins[POLICY_KEY_COUNT];
    struct query query = {.destination = &goal->target.destination, .program = program};
    policy_resolve(&settings, &query, policy, origins);
    goal->deadline_ns =
        was_given(&origins[KEY_DEADLINE]) ? policy->deadline_ns : DEFAULT_DEADLINE_NS;
    if (policy->startup_ns != OFF)
        goal->deadline_ns = larger(goal->deadline_ns, policy->startup_ns);
    goal->has_own_schedule = was_given(&origins[KEY_DELAY]) || was_given(&origins[KEY_MAX_DELAY]);
    policy->attempts = policy->deadline_ns = policy->rate = UNLIMITED;
    policy->breaker = policy->startup_ns = policy->resolve_ns = OFF;
    policy->failover = FAILOVER_OFF;
}

static void make_label(struct goal *goal)
{
    const struct target *target = &goal->target;
    const struct destination *destination = &target->destination;
    struct text label = text_in(goal->label.string, sizeof goal->label.string);
    if (target->scheme[0])
        text_printf(&label, "%s://", PRINTABLE(target->scheme));
    destination_format(&label, destination);
    if (!destination->has_address && !destination->is_unix)
        text_printf(&label, ":%u", destination->port);
    const char *path = goal->policy.ready.http_path;
    if (target->scheme[0] && goal->policy.ready.mode == READY_HTTP)
        text_add_printable(&label, (struct span){path, strcspn(path, "?")});
}

bool goal_parse(struct goal *goal, const char *given, const struct program *program)
{
    *goal = (struct goal){0};
    struct destination *destination = &goal->target.destination;
    const char *authority = strstr(given, "://");
    /* Else a piece of a password with a / in it would be taken for the host, and printed. */
    if (authority && strchr(authority + 3 + strcspn(authority + 3, "/?#"), '@'))
        return refuse(given, "write / ? # in a password as %2F %3F %23, and @ in a path as %40");
    if (!target_parse(given, &goal->target))
        return refuse(given, "expected HOST:PORT, unix:PATH or a URL with one host");
    if (destination->is_unix &&
        strlen(destination->name) >= sizeof((struct sockaddr_un){0}.sun_path))
        return refuse(given, "the path is too long for a socket");
    if (!destination->is_unix && destination->port == 0)
        return refuse(given, "it needs a port, as in db:5432");
    /* As for wait-for-it, a port alone is on this machine. */
    if (!destination->has_address && !destination->name[0])
        destination_set_name(destination, span_of("localhost"));

    take_policy(goal, program);
    if (!take_check(goal))
        return refuse(given, "its path must be under 112 bytes of ASCII, with no space");
    struct policy *policy = &goal->policy;
    if (policy->attempt_timeout_ns == OFF)
        policy->attempt_timeout_ns =
            capped_sum(DEFAULT_ATTEMPT_TIMEOUT_NS, policy->ready.duration_ns);
    if (goal->target.scheme[0])
        take_login(goal, given);
    char probe[PROBE_WITH_LOGIN_SIZE];
    if (goal->login.basic_credentials && policy->ready.mode >= READY_POSTGRES &&
        policy->ready.mode <= READY_HTTP &&
        probe_request(&policy->ready, destination, &goal->login, probe, sizeof probe) == 0)
        return refuse(given, "its user and password are too long");
    make_label(goal);
    if (destination->is_unix && policy->ready.mode >= READY_POSTGRES)
        warnx("%s: it is only awaited until it accepts, as `ready` is for TCP", goal->label.string);
    if (span_is(span_of(goal->target.scheme), "https") ||
        span_is(span_of(goal->target.scheme), "rediss"))
        warnx("%s: only its port is awaited, as retryshim speaks no TLS", goal->label.string);
    return true;
}
