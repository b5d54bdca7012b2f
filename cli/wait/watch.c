#include "cli/wait/watch.h"

#include "cli/common/commands.h"
#include "cli/wait/resolver.h"
#include "shim/core/dial.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/* A refusal costs a server nothing, but each answer to a probe costs it work and a log line. */
#define MAX_DELAY_NS (20 * MILLISECOND)
#define MAX_DELAY_AFTER_ANSWER_NS (200 * MILLISECOND)
/* After an error that no dial retries, such as EACCES. It too may pass. */
#define REDIAL_NS (50 * MILLISECOND)
/* Between two lines about one goal. It is also the least time that a first attempt gets. */
#define NEWS_INTERVAL_NS SECOND

/* One address of a goal. */
struct route {
    union {
        union inet_sockaddr inet;
        struct sockaddr_un local;
    } peer;
    socklen_t length;
    int fd;
    struct dial *dial; /* NULL until `redial_ns` */
    int64_t redial_ns;
    int error; /* of the last attempt that ended */
    bool was_not_ready;
};

struct watch {
    const struct goal *goal;
    struct resolver resolver;
    int lookup_error;
    struct route routes[MAX_RESOLVED];
    size_t route_count;
    bool is_ready;
    const char *last_news; /* NULL until something has been said */
    int64_t last_news_ns;
};

static int64_t started_ns;
static bool is_quiet;

/* The engine retries a unix path, or an address that is link-local, only where a rule names it. */
static const struct pattern everywhere[] = {
    {.type = PATTERN_BLOCK},
    {.type = PATTERN_BLOCK, .block.in6.s6_addr = {[10] = 0xff, 0xff}, .prefix_bits = 96},
    {.type = PATTERN_UNIX, .glob = "*"},
};
static struct rule only_rule = {.calls = 1U << CALL_CONNECT,
                                .patterns = everywhere,
                                .pattern_count = sizeof everywhere / sizeof *everywhere,
                                .layer.given = (1U << POLICY_KEY_COUNT) - 1};

static void hang_up(struct route *route, int64_t now_ns)
{
    if (!route->dial)
        return;
    dial_abandon(route->dial, now_ns);
    dial_free(route->dial);
    close(route->fd);
    route->dial = NULL;
}

static void begin_dial(const struct goal *goal, struct route *route, int64_t now_ns)
{
    route->redial_ns = now_ns + REDIAL_NS;
    route->fd =
        socket(route->peer.inet.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (route->fd < 0) {
        route->error = errno;
        return;
    }
    route->dial = dial_new(&(struct dial_request){.fd = route->fd,
                                                  .peer = &route->peer.inet.any,
                                                  .length = route->length,
                                                  .caller = CALLER_BLOCKED,
                                                  .login = &goal->login});
    if (!route->dial)
        errx(EXIT_RUN_FAILED, "out of memory");
    struct retry *retry = &dial_call(route->dial)->retry;
    memcpy(retry->destination.name, goal->target.destination.name, NAME_SIZE);
    retry->started_ns = now_ns;
    only_rule.layer.values = goal->policy;
    dial_start(route->dial, now_ns);
}

/* True once it is ready. */
static bool advance_route(const struct goal *goal, struct route *route, int64_t now_ns)
{
    if (route->dial)
        dial_advance(route->dial, now_ns);
    else if (now_ns >= route->redial_ns)
        begin_dial(goal, route, now_ns);
    if (!route->dial)
        return false;
    struct call *call = dial_call(route->dial);
    enum dial_outcome outcome = dial_status(route->dial).outcome;
    /* A dial that gives up on a probe connects all the same, for a program to hear the server. */
    if (outcome == DIAL_CONNECTED && call->retry.error == 0)
        return true;
    if (outcome != DIAL_UNDER_WAY || dial_is_waiting(route->dial)) {
        route->error =
            outcome == DIAL_FAILED ? dial_take_error(route->dial, now_ns) : call->retry.error;
        route->was_not_ready = call->attempt_was_not_ready;
    }
    if (!goal->has_own_schedule)
        call->retry.policy.max_delay_ns =
            route->was_not_ready ? MAX_DELAY_AFTER_ANSWER_NS : MAX_DELAY_NS;
    if (outcome != DIAL_UNDER_WAY) {
        hang_up(route, now_ns);
        route->redial_ns = now_ns + REDIAL_NS;
    }
    return false;
}

static void add_route(struct watch *watch, const void *peer, socklen_t length)
{
    struct route *route = &watch->routes[watch->route_count++];
    *route = (struct route){.length = length};
    memcpy(&route->peer, peer, length);
}

static bool goes_to(const struct route *route, const union inet_sockaddr *address)
{
    return memcmp(&route->peer, address, inet_sockaddr_length(address)) == 0;
}

/* A lookup that fails leaves the addresses as they were, since the server may yet come there. */
static void follow_name(const struct resolution *resolution, int64_t now_ns)
{
    struct watch *watch = resolution->owner;
    watch->lookup_error = resolution->error;
    if (resolution->error != 0 || watch->is_ready)
        return;
    for (size_t i = watch->route_count; i-- > 0;) {
        bool is_current = false;
        for (size_t k = 0; k < resolution->count; k++)
            is_current |= goes_to(&watch->routes[i], &resolution->addresses[k]);
        if (!is_current) {
            hang_up(&watch->routes[i], now_ns);
            watch->routes[i] = watch->routes[--watch->route_count];
        }
    }
    for (size_t k = 0; k < resolution->count; k++) {
        const union inet_sockaddr *address = &resolution->addresses[k];
        bool is_known = false;
        for (size_t i = 0; i < watch->route_count; i++)
            is_known |= goes_to(&watch->routes[i], address);
        if (!is_known)
            add_route(watch, address, inet_sockaddr_length(address));
    }
}

static void begin_watch(struct watch *watch, const struct goal *goal)
{
    const struct destination *destination = &goal->target.destination;
    *watch = (struct watch){.goal = goal,
                            .resolver = {destination->name, destination->port, .owner = watch}};
    if (destination->has_address) {
        union inet_sockaddr peer = address_as_sockaddr(&destination->address, destination->port);
        add_route(watch, &peer, inet_sockaddr_length(&peer));
    } else if (destination->is_unix) {
        struct sockaddr_un peer = {.sun_family = AF_UNIX};
        size_t length = strlen(destination->name);
        memcpy(peer.sun_path, destination->name, length);
        if (peer.sun_path[0] == '@')
            peer.sun_path[0] = '\0';
        add_route(watch, &peer, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    } else
        resolver_start(&watch->resolver);
}

/* Of several addresses, the one that got furthest says most. NULL if nothing has failed yet. */
static const char *known_obstacle(const struct watch *watch)
{
    int error = 0;
    for (const struct route *route = watch->routes; route < watch->routes + watch->route_count;
         route++) {
        if (route->was_not_ready)
            return "it accepts connections, but is not ready";
        if (route->error == ECONNREFUSED || error == 0)
            error = route->error;
    }
    if (watch->route_count == 0)
        error = watch->lookup_error;
    return error > 0 ? strerror(error) : error < 0 ? gai_strerror(error) : NULL;
}

static const char *obstacle(const struct watch *watch)
{
    const char *known = known_obstacle(watch);
    return known ? known : watch->route_count > 0 ? "no answer" : "no answer from the resolver";
}

/* ::1 may be refused a moment before 127.0.0.1 answers, and then there was nothing to wait for. */
static bool has_failed_everywhere(const struct watch *watch)
{
    for (size_t i = 0; i < watch->route_count; i++)
        if (watch->routes[i].error == 0)
            return false;
    return known_obstacle(watch) != NULL;
}

static void tell_news(struct watch *watch, int64_t now_ns)
{
    bool is_due = watch->last_news
                      ? now_ns - watch->last_news_ns >= NEWS_INTERVAL_NS &&
                            obstacle(watch) != watch->last_news
                      : now_ns - started_ns >= NEWS_INTERVAL_NS || has_failed_everywhere(watch);
    if (!is_due || is_quiet)
        return;
    watch->last_news = obstacle(watch);
    watch->last_news_ns = now_ns;
    warnx("waiting for %s: %s", watch->goal->label.string, watch->last_news);
}

static void advance_watch(struct watch *watch, int64_t now_ns)
{
    for (size_t i = 0; i < watch->route_count && !watch->is_ready; i++)
        watch->is_ready = advance_route(watch->goal, &watch->routes[i], now_ns);
    if (!watch->is_ready) {
        tell_news(watch, now_ns);
        return;
    }
    watch->resolver.is_dismissed = true;
    while (watch->route_count > 0)
        hang_up(&watch->routes[--watch->route_count], now_ns);
    if (watch->last_news)
        warnx("%s is ready after %s", watch->goal->label.string,
              rounded(now_ns - started_ns).string);
}

/* However short the deadline, as with 0, the first attempt is worth its answer. */
static int64_t end_ns(const struct watch *watch)
{
    int64_t least_ns = has_failed_everywhere(watch) ? 0 : NEWS_INTERVAL_NS;
    return capped_sum(started_ns, larger(watch->goal->deadline_ns, least_ns));
}

static void sleep_until_due(const struct watch *watches, size_t count, struct pollfd *sources)
{
    nfds_t source_count = 0;
    int64_t wake_ns = clock_now_ns() + NEWS_INTERVAL_NS / 4;
    sources[source_count++] = (struct pollfd){resolver_descriptor(), POLLIN, 0};
    for (const struct watch *watch = watches; watch < watches + count; watch++) {
        wake_ns = smaller(wake_ns, watch->is_ready ? UNLIMITED : end_ns(watch));
        for (size_t i = 0; i < watch->route_count; i++) {
            const struct route *route = &watch->routes[i];
            struct dial_status status = route->dial
                                            ? dial_status(route->dial)
                                            : (struct dial_status){.wake_ns = route->redial_ns};
            wake_ns = smaller(wake_ns, status.wake_ns);
            if (status.events)
                sources[source_count++] = (struct pollfd){route->fd, status.events, 0};
        }
    }
    struct timespec left = {0, (long)larger(wake_ns - clock_now_ns(), 0)};
    ppoll(sources, source_count, &left, NULL);
}

bool watch_goals(const struct goal *goals, size_t count)
{
    static struct watch *watches;
    static struct pollfd *sources;
    watches = resized(NULL, count, sizeof *watches);
    sources = resized(NULL, 1 + count * MAX_RESOLVED, sizeof *sources);
    started_ns = clock_now_ns();
    is_quiet = settings.environment.options.log_level == LOG_LEVEL_OFF;
    /* Faults, reports and the log are about the program's calls, and these are not among them. */
    settings = (struct settings){.rules[RULES_VARIABLE] = {"wait", &only_rule, 1}};
    environment_init(&settings.environment);
    settings.environment.options.log_level = LOG_LEVEL_OFF;
    process_start(started_ns);
    for (size_t i = 0; i < count; i++)
        begin_watch(&watches[i], &goals[i]);

    size_t waiting = count;
    for (bool is_late = false; waiting > 0 && !is_late;) {
        sleep_until_due(watches, count, sources);
        int64_t now_ns = clock_now_ns();
        lock_enter();
        for (struct resolution resolution; resolver_take(&resolution);)
            follow_name(&resolution, now_ns);
        for (struct watch *watch = watches; watch < watches + count; watch++) {
            if (watch->is_ready)
                continue;
            advance_watch(watch, now_ns);
            waiting -= watch->is_ready;
            is_late |= !watch->is_ready && now_ns >= end_ns(watch);
        }
        lock_leave();
    }
    for (const struct watch *watch = watches; watch < watches + count; watch++)
        if (!watch->is_ready)
            warnx("gave up on %s after %s: %s", watch->goal->label.string,
                  rounded(clock_now_ns() - started_ns).string, obstacle(watch));
    return waiting == 0;
}
