#include "shim/core/ready_check.h"

#include "shim/core/history.h"
#include "shim/core/process.h"
#include "shim/core/slow_path.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/os/socket.h"

#include <poll.h>
#include <string.h>

/* An opening that is neither made nor answered in this time is no longer watched. */
#define WATCH_NS (10 * SECOND)
/* For the rest of an answer, a probe's end, or the opening of a program whose peer has closed. */
#define GRACE_NS (250 * MILLISECOND)
/* For the answer to a probe that nobody asked for. */
#define OWN_PROBE_NS SECOND

bool ready_check_is_wanted(const struct destination *destination)
{
    return (slow_path_checks_readiness(destination) &&
            !history_says_protocol(destination, PROTOCOL_NOT_REPLAYED)) ||
           history_has_lately_failed(destination);
}

/* The server has answered well, or speaks a protocol that we cannot follow. */
static enum check_verdict ready_for_all(const struct ready_check *check)
{
    history_forget_failure(&check->retry->destination);
    return CHECK_READY;
}

/* What has arrived, left where it is. Static, under the lock: the host's stack may be tiny. */
struct arrival {
    struct span bytes;
    bool has_ended;
};

static char arrived[MAX_OPENING_BYTES];

static struct arrival look(int fd)
{
    /* In this order, so that no byte can come between the two. */
    bool has_ended = kernel_poll(fd, POLLRDHUP, 0) != 0;
    return (struct arrival){{arrived, socket_peek(fd, arrived, sizeof arrived)}, has_ended};
}

static struct span opening_of(const struct ready_check *check)
{
    return (struct span){check->opening, check->length};
}

/* One is kept back, which spares most connections a mapping and a page fault. */
static char *spare_opening;

static char *new_opening(void)
{
    char *opening = spare_opening ? spare_opening : kernel_allocate(MAX_OPENING_BYTES);
    spare_opening = NULL;
    return opening;
}

static void wipe_opening(struct ready_check *check)
{
    for (volatile char *byte = check->opening; check->length > 0; check->length--)
        *byte++ = 0;
}

int64_t ready_check_next_look_ns(int64_t since_ns, int64_t now_ns)
{
    return now_ns + smaller(larger((now_ns - since_ns) / 8, MILLISECOND / 4), 20 * MILLISECOND);
}

static enum check_verdict go_on(struct ready_check *check, enum check_step step, int64_t limit_ns,
                                int64_t now_ns)
{
    if (check->step != step)
        check->since_ns = now_ns;
    check->step = step;
    check->wake_ns = capped_sum(check->since_ns, limit_ns);
    if (step != STEP_OPENING && step != STEP_PASSING)
        check->wake_ns = smaller(check->wake_ns, ready_check_next_look_ns(check->since_ns, now_ns));
    return CHECK_GOES_ON;
}

static bool send_bytes(struct ready_check *check, int fd, const char *bytes, size_t size)
{
    ssize_t sent = size > 0 ? kernel_sendto(fd, bytes, size, NULL, 0) : 0;
    check->bytes_sent += (uint64_t)larger(sent, 0);
    return sent == (ssize_t)size;
}

static enum ready_mode mode_of(const struct ready_check *check)
{
    return check->needs_postgres_probe ? READY_POSTGRES
                                       : (enum ready_mode)check->retry->policy.ready.mode;
}

static bool has_probe(const struct ready_check *check)
{
    enum ready_mode mode = mode_of(check);
    return mode == READY_POSTGRES || mode == READY_REDIS || mode == READY_HTTP;
}

static void send_probe(struct ready_check *check, int fd, enum ready_mode mode)
{
    static char request[PROBE_WITH_LOGIN_SIZE];
    struct readiness ready = check->retry->policy.ready;
    ready.mode = mode;
    send_bytes(
        check, fd, request,
        probe_request(&ready, &check->retry->destination, check->login, request, sizeof request));
}

static bool has_seen_failure(const struct ready_check *check)
{
    return check->retry->attempts > 0 || history_has_lately_failed(&check->retry->destination);
}

static bool watches_opening(const struct ready_check *check)
{
    const struct retry *retry = check->retry;
    enum ready_mode mode = mode_of(check);
    if (!check->sees_opening || mode == READY_OFF || mode == READY_HTTP ||
        retry->policy.attempts == 1)
        return false;
    return mode != READY_AUTO || retry->match >= MATCH_NAMED || has_seen_failure(check);
}

static bool is_probe_due(const struct ready_check *check, int64_t now_ns)
{
    const struct destination *destination = &check->retry->destination;
    return history_says_protocol(destination, PROTOCOL_POSTGRES_ON_TLS) &&
           (mode_of(check) != READY_AUTO || has_seen_failure(check) ||
            !history_was_lately_probed(destination, now_ns));
}

bool ready_check_acts_on_handshake(const struct ready_check *check)
{
    return check->is_shown || has_probe(check) || mode_of(check) == READY_DURATION;
}

static enum check_verdict send_opening(struct ready_check *check, int fd, int64_t now_ns)
{
    send_bytes(check, fd, check->opening, check->length);
    check->step = STEP_NONE;
    return go_on(check, STEP_OPENING, WATCH_NS, now_ns);
}

enum check_verdict ready_check_begin(struct ready_check *check, int fd, int64_t now_ns)
{
    check->bytes_sent = check->bytes_skipped = check->refusal_length = 0;
    check->step = STEP_NONE;
    check->needs_postgres_probe |= is_probe_due(check, now_ns) && watches_opening(check);
    if (has_probe(check) && !check->has_probed) {
        send_probe(check, fd, mode_of(check));
        return go_on(check, STEP_PROBING, UNLIMITED, now_ns);
    }
    if (mode_of(check) == READY_DURATION)
        return go_on(check, STEP_LASTING, check->retry->policy.ready.duration_ns, now_ns);
    if (!check->is_shown && !watches_opening(check))
        return CHECK_READY;
    if (!check->is_shown) {
        history_note_handshake(&check->retry->destination, now_ns);
        check->children = process.children;
    }
    check->is_shown = true;
    return send_opening(check, fd, now_ns);
}

/* A server logs a connection that is reset, so the probe says goodbye and reads to the end. */
static enum check_verdict follow_probe(struct ready_check *check, int fd, int64_t now_ns)
{
    struct arrival arrival = look(fd);
    if (check->step == STEP_PROBING) {
        enum ready_verdict verdict = probe_judge_answer(mode_of(check), arrival.bytes);
        /* A front that routes by TLS may ignore plain text. The opening will show if it is down. */
        bool is_lenient = check->needs_postgres_probe;
        int64_t limit_ns = is_lenient ? OWN_PROBE_NS : UNLIMITED;
        if (verdict == READY_NEEDS_MORE && !arrival.has_ended &&
            arrival.bytes.length < sizeof arrived && now_ns - check->since_ns < limit_ns)
            return go_on(check, STEP_PROBING, limit_ns, now_ns);
        check->probe_passed = is_lenient ? verdict != READY_NOT_YET : verdict == READY_YES;
        if (is_lenient && check->probe_passed)
            history_note_probe(&check->retry->destination, now_ns);
        socket_end_sending(fd);
        go_on(check, STEP_DRAINING, GRACE_NS, now_ns);
    }
    socket_skip(fd, arrival.bytes.length > 0 ? INT32_MAX : 0);
    if (!arrival.has_ended && now_ns - check->since_ns < GRACE_NS)
        return go_on(check, STEP_DRAINING, GRACE_NS, now_ns);
    check->has_probed = check->probe_passed;
    return check->probe_passed ? CHECK_RECONNECT : CHECK_NOT_READY;
}

/*
 * A sendfile or a stdio read goes past us, and a replay would then lose or repeat bytes. A packet
 * that comes between the look and the count also makes them differ, as a refusal's FIN often does.
 */
static bool saw_every_byte(const struct ready_check *check, int fd, struct arrival arrival)
{
    for (int tries = 0; tries < 3; tries++, arrival = look(fd)) {
        struct byte_counts counts = socket_byte_counts(fd);
        uint64_t received = check->bytes_skipped + arrival.bytes.length;
        if (counts.sent == check->bytes_sent &&
            (counts.received == received || (arrival.has_ended && counts.received == received + 1)))
            return true;
    }
    return false;
}

/* Redis says these as it turns a connection away, whatever was asked. */
static bool is_farewell(struct span reply)
{
    return span_take_prefix(&reply, "-ERR max") || span_take_prefix(&reply, "-DENIED");
}

static enum check_verdict follow_ping(struct ready_check *check, int fd, int64_t now_ns)
{
    struct arrival arrival = look(fd);
    const char *end = memchr(arrived, '\n', arrival.bytes.length);
    /* A reader that we cannot see may have taken the reply. */
    if (!end && !arrival.has_ended)
        return saw_every_byte(check, fd, arrival) ? go_on(check, STEP_PINGING, UNLIMITED, now_ns)
                                                  : CHECK_READY;
    struct span reply = {arrived, end ? (size_t)(end + 1 - arrived) : arrival.bytes.length};
    bool is_ready =
        end ? probe_judge_answer(READY_REDIS, reply) != READY_NOT_YET : check->has_session;
    socket_skip(fd, is_farewell(reply) ? 0 : reply.length);
    check->step = STEP_NONE;
    return is_ready ? ready_for_all(check) : CHECK_NOT_READY;
}

static enum check_verdict judge_good_answer(struct ready_check *check, enum opening opening,
                                            struct span answer, int64_t now_ns)
{
    bool is_negotiation = opening == OPENING_POSTGRES_NEGOTIATION;
    /* PostgreSQL agrees to encrypt in every phase, and what it says next is out of our sight. */
    if (is_negotiation && (answer.start[0] == 'S' || answer.start[0] == 'G') &&
        !check->has_probed) {
        history_note_protocol(&check->retry->destination, PROTOCOL_POSTGRES_ON_TLS);
        check->needs_postgres_probe = is_probe_due(check, now_ns);
        return check->needs_postgres_probe ? CHECK_RECONNECT : CHECK_READY;
    }
    if (opening != OPENING_REDIS_PREAMBLE && !(is_negotiation && answer.start[0] == 'N'))
        return ready_for_all(check);
    check->has_session |= !is_negotiation;
    check->may_owe_replies |= memmem(check->opening, check->length, "\n*", 2) != NULL;
    wipe_opening(check);
    return go_on(check, STEP_PASSING, WATCH_NS, now_ns);
}

/* Whoever speaks first, each opening that we replay is known by its first byte. */
static bool is_foreign(const struct ready_check *check, const char *first_byte)
{
    bool is_first = check->length == 0 && check->step != STEP_PASSING;
    if (!is_first || opening_classify((struct span){first_byte, 1}) != OPENING_UNSAFE)
        return false;
    if (mode_of(check) == READY_AUTO)
        history_note_protocol(&check->retry->destination, PROTOCOL_NOT_REPLAYED);
    return true;
}

static bool has_grace(const struct ready_check *check, int64_t now_ns)
{
    return check->step != STEP_MUFFLED || now_ns - check->since_ns < GRACE_NS;
}

/* The connection has ended with no byte of an answer. */
static enum check_verdict follow_close(struct ready_check *check, enum opening opening,
                                       int64_t now_ns)
{
    if (opening != OPENING_INCOMPLETE)
        return opening_is_repeatable(opening) ? CHECK_NOT_READY : CHECK_READY;
    /*
     * A forwarder may close before the first byte, but so does an empty download, and a server that
     * drops an idle connection. So with nothing sent, the grace runs from the handshake.
     */
    if (check->length == 0)
        check->step = STEP_MUFFLED;
    if (has_grace(check, now_ns))
        return go_on(check, STEP_MUFFLED, GRACE_NS, now_ns);
    return check->length == 0 ? go_on(check, STEP_PASSING, WATCH_NS, now_ns) : CHECK_READY;
}

static enum check_verdict follow_opening(struct ready_check *check, int fd, int64_t now_ns)
{
    if (now_ns - check->since_ns >= WATCH_NS)
        return CHECK_READY;
    struct arrival arrival = look(fd);
    if (arrival.bytes.length == 0 && !arrival.has_ended)
        return go_on(check, STEP_OPENING, WATCH_NS, now_ns);
    enum opening opening = opening_classify(opening_of(check));
    if (arrival.bytes.length == 0)
        return check->has_session || !saw_every_byte(check, fd, arrival)
                   ? CHECK_READY
                   : follow_close(check, opening, now_ns);
    if (is_foreign(check, arrival.bytes.start) || opening == OPENING_INCOMPLETE ||
        !saw_every_byte(check, fd, arrival))
        return ready_for_all(check);
    enum ready_verdict verdict = opening_judge_answer(opening, opening_of(check), arrival.bytes);
    if (verdict == READY_NEEDS_MORE)
        return has_grace(check, now_ns) && !arrival.has_ended
                   ? go_on(check, STEP_MUFFLED, GRACE_NS, now_ns)
                   : CHECK_READY;
    if (verdict == READY_YES)
        return judge_good_answer(check, opening, arrival.bytes, now_ns);
    check->refusal_length = opening >= OPENING_REDIS ? arrival.bytes.length : 0;
    return CHECK_NOT_READY;
}

enum check_verdict ready_check_advance(struct ready_check *check, int fd, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - check->since_ns;
    if (ready_check_is_probing(check))
        return follow_probe(check, fd, now_ns);
    if (check->step == STEP_PINGING)
        return follow_ping(check, fd, now_ns);
    if (check->step == STEP_PASSING)
        return elapsed_ns < WATCH_NS ? CHECK_GOES_ON : CHECK_READY;
    if (check->step != STEP_LASTING)
        return follow_opening(check, fd, now_ns);
    struct arrival arrival = look(fd);
    int64_t duration_ns = check->retry->policy.ready.duration_ns;
    return arrival.bytes.length > 0    ? CHECK_READY
           : arrival.has_ended         ? CHECK_NOT_READY
           : elapsed_ns >= duration_ns ? CHECK_READY
                                       : go_on(check, STEP_LASTING, duration_ns, now_ns);
}

static enum check_verdict ping(struct ready_check *check, int fd, int64_t now_ns)
{
    send_probe(check, fd, READY_REDIS);
    return go_on(check, STEP_PINGING, UNLIMITED, now_ns);
}

enum check_verdict ready_check_ask_again(struct ready_check *check, int fd, int64_t now_ns)
{
    bool was_ping = check->length == 0;
    if (look(fd).has_ended || (!was_ping && check->refusal_length == 0))
        return check->has_session ? CHECK_READY : CHECK_RECONNECT;
    socket_skip(fd, check->refusal_length);
    check->refusal_length = 0;
    check->bytes_skipped = socket_byte_counts(fd).received;
    return was_ping ? ping(check, fd, now_ns) : send_opening(check, fd, now_ns);
}

/*
 * Some commands run while Redis loads: they can never be sent again, and prove nothing. A PING
 * holds the program's send up, so it takes a reason, and a reply that nobody else can read.
 */
static bool needs_ping(const struct ready_check *check, int fd, enum opening opening)
{
    enum ready_mode mode = mode_of(check);
    bool is_wanted = opening == OPENING_REDIS_UNSAFE
                         ? mode != READY_AUTO || has_seen_failure(check)
                         : opening == OPENING_REDIS && mode == READY_REDIS;
    return is_wanted && !check->may_owe_replies && check->children == process.children &&
           !socket_is_watched_unseen(fd);
}

/* Appends as much as fits. Returns the size of the whole, or 0 if it cannot be read. */
static size_t append(struct ready_check *check, const struct iovec *pieces, size_t count)
{
    size_t total = 0;
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        size_t room = MAX_OPENING_BYTES - check->length;
        size_t size = piece->iov_len < room ? piece->iov_len : room;
        if (!memory_is_readable(piece->iov_base, size))
            return 0;
        if (size > 0)
            memcpy(check->opening + check->length, piece->iov_base, size);
        check->length += size;
        total += size < piece->iov_len ? MAX_OPENING_BYTES + 1 : size;
    }
    return total;
}

enum check_verdict ready_check_send(struct ready_check *check, int fd, const struct iovec *pieces,
                                    size_t count, size_t *taken, int64_t now_ns)
{
    if (count > 0 && pieces->iov_len > 0 && memory_is_readable(pieces->iov_base, 1) &&
        is_foreign(check, pieces->iov_base))
        return ready_for_all(check);
    struct arrival arrival = look(fd);
    if (check->step == STEP_PASSING) {
        if (arrival.bytes.length > 0)
            return CHECK_READY;
        check->bytes_skipped = socket_byte_counts(fd).received - arrival.has_ended;
    }
    check->opening = check->opening ? check->opening : new_opening();
    size_t before = check->length;
    size_t size = check->opening ? append(check, pieces, count) : 0;
    enum opening opening = size > 0 ? opening_classify(opening_of(check)) : OPENING_UNSAFE;

    if (before == 0 && needs_ping(check, fd, opening) && saw_every_byte(check, fd, arrival)) {
        wipe_opening(check);
        return ping(check, fd, now_ns);
    }
    if (opening == OPENING_UNSAFE || opening == OPENING_REDIS_UNSAFE ||
        before + size > MAX_OPENING_BYTES)
        return ready_for_all(check);

    /* Even to a peer that has ended, since it may have ended only its own half. */
    uint64_t sent_before = check->bytes_sent;
    if (!send_bytes(check, fd, check->opening + before, size) && !look(fd).has_ended) {
        *taken = (size_t)(check->bytes_sent - sent_before);
        return CHECK_READY;
    }
    *taken = size;
    check->step = STEP_NONE;
    go_on(check, STEP_OPENING, WATCH_NS, now_ns);
    return follow_opening(check, fd, now_ns);
}

void ready_check_replay(struct ready_check *check, int fd)
{
    send_bytes(check, fd, check->opening, check->length);
}

void ready_check_end(struct ready_check *check)
{
    wipe_opening(check);
    if (spare_opening)
        kernel_free(check->opening, MAX_OPENING_BYTES);
    else
        spare_opening = check->opening;
    check->opening = NULL;
    check->step = STEP_NONE;
}
