#include "cli/supervise/relay.h"

#include "cli/common/message.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/lookup.h"
#include "cli/supervise/resolver.h"
#include "shim/core/process.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* How long before the program's time-out we say "truncated", and how soon its TCP must follow. */
#define TRUNCATE_AHEAD_NS (500 * MILLISECOND)
#define TCP_FOLLOWS_NS (250 * MILLISECOND)

/* A socket on which a program asks one nameserver. */
struct channel {
    struct callers_socket socket;
    union inet_sockaddr local;
    union inet_sockaddr peer; /* as the program gave it */
    size_t server;
    int relay; /* our socket that it is connected to; -1 for sendto */
    enum lookup_manner manner;
    bool is_go; /* Go takes a reply from us; c-ares and musl check where it came from */
};

enum query_state {
    QUERY_NEW,
    QUERY_FORWARDED,
    QUERY_HELD,      /* its reply was a failure */
    QUERY_TRUNCATED, /* and the program is about to connect by TCP */
    QUERY_HELD_BY_TCP
};

struct query {
    struct lookup_member member; /* without a lookup unless it asks for addresses */
    LIST_ENTRY(query) link;      /* while QUERY_TRUNCATED */
    struct channel channel;
    struct dns_message message;
    struct dns_question question;
    struct request request; /* the sendto or the TCP connect that waits, if any */
    enum query_state state;
    int upstream;
    int64_t asked_ns;     /* by the program, or when it was told "truncated" */
    int64_t forwarded_ns; /* by us */
    bool follows_retries; /* it was forwarded after the lookup's last retry */
};

/* By local port. One stays until its port is reused, since nothing tells us of a close. */
static struct channel *channels[UINT16_MAX + 1];
static LIST_HEAD(, query) truncated = LIST_HEAD_INITIALIZER(truncated);
static unsigned char datagram[UINT16_MAX];

static void send_to_program(const struct channel *channel, const void *bytes, size_t size)
{
    struct address address;
    uint16_t port;
    address_from_sockaddr(&channel->local.any, sizeof channel->local, &address, &port);
    union inet_sockaddr to = address_as_sockaddr(&address, port);
    sendto(channel->relay, bytes, size, 0, &to.any, inet_sockaddr_length(&to));
}

/* Asks on the program's own socket, so that the real reply, or error, goes straight to it. */
static bool hand_back(const struct channel *channel, const void *bytes, size_t size)
{
    int fd = caller_borrow_again(&channel->socket);
    if (fd < 0)
        return false;
    socklen_t length = inet_sockaddr_length(&channel->peer);
    if (channel->relay >= 0)
        kernel_connect(fd, &channel->peer.any, length);
    /* If the send takes an earlier query's ICMP error, nothing has been sent. */
    if (sendto(fd, bytes, size, MSG_DONTWAIT, &channel->peer.any, length) < 0)
        sendto(fd, bytes, size, MSG_DONTWAIT, &channel->peer.any, length);
    close(fd);
    return true;
}

static bool is_by_sendto(const struct query *query)
{
    return query->channel.relay < 0;
}

static void finish(struct query *query, int64_t now_ns)
{
    if (query->state == QUERY_TRUNCATED)
        LIST_REMOVE(query, link);
    if (query->member.lookup)
        lookup_leave(&query->member, now_ns);
    task_close(&query->upstream);
    task_wake_at(&query->member.task, UNLIMITED);
    free(query);
}

/* The program makes its own call after all. A made-up error it can only be kept from asking. */
static void release_call(struct query *query, int64_t now_ns)
{
    struct lookup *lookup = query->member.lookup;
    bool is_last_server = query->channel.server + 1 == resolver.server_count;
    if (is_by_sendto(query) && is_last_server && lookup_has_definite_outcome(lookup))
        lookup_settle(lookup, &query->question);
    request_answer(&query->request, lookup_made_up_error(lookup) ? ECONNREFUSED : ANSWER_BY_KERNEL);
    finish(query, now_ns);
}

/* `size` bytes of `datagram` are the server's reply; there is none if it is negative. */
static void deliver(struct query *query, ssize_t size, int error, int64_t now_ns)
{
    struct lookup *lookup = query->member.lookup;
    const struct dns_message *good =
        lookup && error == EAI_AGAIN ? lookup_good_reply(lookup, &query->question) : NULL;
    if (good && query->channel.is_go) {
        /* A server that fails now and then must not undo the retries. */
        memcpy(datagram, good->bytes, good->size);
        memcpy(datagram, query->message.bytes, NS_INT16SZ);
        size = (ssize_t)good->size;
        error = 0;
    }
    bool is_handed_back = (size < 0 || !query->channel.is_go) &&
                          hand_back(&query->channel, query->message.bytes, query->message.size);
    if (!is_handed_back && size >= 0)
        send_to_program(&query->channel, datagram, (size_t)size);
    if (lookup && dns_is_definite(error))
        lookup_settle(lookup, &query->question);
    finish(query, now_ns);
}

/*
 * A resolver waits only seconds for a datagram. Told "truncated", it connects by TCP, and that call
 * we can hold for as long as we like. Go's time-out runs on meanwhile, so it needs another try
 * left.
 */
static int64_t truncation_due_ns(const struct query *query)
{
    const struct lookup *lookup = query->member.lookup;
    bool has_another_try = resolver.attempts > 1 || resolver.server_count > 1;
    return lookup && lookup_is_holding(lookup) && (has_another_try || !query->channel.is_go)
               ? query->asked_ns + resolver.timeout_ns - TRUNCATE_AHEAD_NS
               : UNLIMITED;
}

static struct query *first_truncated(pid_t pid)
{
    struct query *query = LIST_FIRST(&truncated);
    while (query && query->channel.socket.pid != pid)
        query = LIST_NEXT(query, link);
    return query;
}

/* Waits for the lookup or the server, until `wake_ns` at most. */
static void wait_on(struct query *query, int64_t wake_ns, int64_t now_ns)
{
    int64_t expiry_ns = query->asked_ns + resolver.timeout_ns + SECOND;
    int64_t truncation_ns = truncation_due_ns(query);
    if (now_ns >= expiry_ns) {
        finish(query, now_ns);
        return;
    }
    if (now_ns >= truncation_ns) {
        /* Only their order tells a process's TCP connects apart, so its lookups take turns. */
        const struct query *other = first_truncated(query->channel.socket.pid);
        bool is_in_turn = !other || other->member.lookup == query->member.lookup;
        if (is_in_turn && lookup_is_known_to_wait(query->member.lookup)) {
            struct dns_message reply = dns_make_reply(&query->message, 0);
            send_to_program(&query->channel, reply.bytes, reply.size);
            task_close(&query->upstream);
            LIST_INSERT_HEAD(&truncated, query, link);
            query->state = QUERY_TRUNCATED;
            query->asked_ns = now_ns;
            task_wake_at(&query->member.task, now_ns + TCP_FOLLOWS_NS);
            return;
        }
        truncation_ns = now_ns + 5 * MILLISECOND;
    }
    task_wake_at(&query->member.task, smaller(wake_ns, smaller(truncation_ns, expiry_ns)));
}

static void forward(struct query *query, int64_t now_ns)
{
    const struct lookup *lookup = query->member.lookup;
    if (query->upstream < 0) {
        query->upstream = resolver_connect(query->channel.server);
        task_watch(&query->member.task, query->upstream, POLLIN);
    }
    query->state = QUERY_FORWARDED;
    query->forwarded_ns = now_ns;
    query->follows_retries =
        lookup && !lookup_is_holding(lookup) && lookup_is_known_to_wait(lookup);
    bool is_sent = send(query->upstream, query->message.bytes, query->message.size, 0) > 0;
    task_wake_at(&query->member.task, is_sent ? now_ns + LOOKUP_SILENCE_NS : now_ns);
    if (!is_sent)
        task_close(&query->upstream);
}

static void watch_server(struct query *query, int64_t now_ns)
{
    struct lookup *lookup = query->member.lookup;
    ssize_t size = recv(query->upstream, datagram, sizeof datagram, 0);
    bool is_silent =
        size < 0 ? errno == EAGAIN
                 : size < NS_HFIXEDSZ || memcmp(datagram, query->message.bytes, NS_INT16SZ) != 0;
    int64_t silence_ns = query->forwarded_ns + LOOKUP_SILENCE_NS;
    if (is_silent) {
        if (lookup && now_ns >= silence_ns)
            lookup_hear_silence(lookup, now_ns);
        if (lookup && !lookup_is_holding(lookup) && lookup_is_known_to_wait(lookup) &&
            !query->follows_retries)
            forward(query, now_ns);
        else
            wait_on(query, now_ns < silence_ns ? silence_ns : UNLIMITED, now_ns);
        return;
    }
    /* What we cannot read is the program's to judge. */
    struct dns_reply reply = {.question = query->question, .error = EAI_AGAIN};
    bool is_read = size < 0 || dns_read_reply(datagram, (size_t)size, &reply);
    if (lookup && is_read)
        lookup_hear(lookup, &reply, now_ns);
    if (lookup && is_read && lookup_holds_back(lookup, reply.error)) {
        task_close(&query->upstream);
        query->state = QUERY_HELD;
        wait_on(query, UNLIMITED, now_ns);
    } else
        deliver(query, size, is_read ? reply.error : 0, now_ns);
}

static void run_datagram(struct query *query, int64_t now_ns)
{
    struct lookup *lookup = query->member.lookup;
    if (query->state == QUERY_FORWARDED && !(lookup && lookup_made_up_error(lookup)))
        watch_server(query, now_ns);
    else if (lookup &&
             (query->state == QUERY_NEW ? lookup_holds_back(lookup, 0) : lookup_is_holding(lookup)))
        wait_on(query, UNLIMITED, now_ns);
    else if (lookup && lookup_made_up_error(lookup)) {
        struct dns_message reply = dns_make_reply(&query->message, lookup_made_up_error(lookup));
        send_to_program(&query->channel, reply.bytes, reply.size);
        if (lookup_has_definite_outcome(lookup))
            lookup_settle(lookup, &query->question);
        finish(query, now_ns);
    } else
        forward(query, now_ns);
}

/*
 * musl's time-out began before the call that we held, and it reads its socket just once more. So
 * we ask on that socket, and let the call go on when a copy of our own has been answered.
 */
static void run_call(struct query *query, int64_t now_ns)
{
    const struct lookup *lookup = query->member.lookup;
    if (!request_is_waiting(&query->request))
        finish(query, now_ns);
    else if (lookup_is_holding(lookup))
        task_wake_at(&query->member.task, now_ns + LOOK_INTERVAL_NS);
    else if (query->state == QUERY_NEW && lookup_is_known_to_wait(lookup) &&
             !lookup_made_up_error(lookup) &&
             hand_back(&query->channel, query->message.bytes, query->message.size))
        forward(query, now_ns);
    else
        release_call(query, now_ns);
}

static void run_query(struct task *task, int64_t now_ns)
{
    struct query *query = (struct query *)task;
    if (is_by_sendto(query) || query->state == QUERY_HELD_BY_TCP)
        run_call(query, now_ns);
    else if (query->state != QUERY_TRUNCATED)
        run_datagram(query, now_ns);
    else if (now_ns < query->asked_ns + TCP_FOLLOWS_NS)
        task_wake_at(task, query->asked_ns + TCP_FOLLOWS_NS);
    else
        finish(query, now_ns);
}

/* Takes the query that is in `datagram`. NULL if it is none that we can handle. */
static struct query *take_query(const struct channel *channel, size_t size, int64_t now_ns)
{
    struct query query = {
        .member.task.run = run_query,
        .channel = *channel,
        .message.size = size,
        .upstream = -1,
        .asked_ns = now_ns,
    };
    if (size > sizeof query.message.bytes)
        return NULL;
    memcpy(query.message.bytes, datagram, size);
    bool is_read = dns_read_query(&query.message, &query.question);
    bool asks_for_addresses = is_read && query.question.type != DNS_OTHER;
    /* A Go program may keep its socket, and other queries of its may be out on it. */
    if (!asks_for_addresses && !channel->is_go)
        return NULL;
    struct query *taken = memcpy(resized(NULL, 1, sizeof query), &query, sizeof query);
    if (asks_for_addresses)
        lookup_join(&taken->member, caller_of(channel->socket.pid), &taken->question,
                    channel->manner, now_ns);
    return taken;
}

static struct relay {
    struct task task;
    int fd;
    uint16_t port; /* 0 until it is open */
} relays[2];       /* for IPv6 and IPv4 */

static void run_relay(struct task *task, int64_t now_ns)
{
    const struct relay *relay = (struct relay *)task;
    for (;;) {
        union inet_sockaddr from = {.in6 = {0}};
        socklen_t length = sizeof from;
        ssize_t size = recvfrom(relay->fd, datagram, sizeof datagram, 0, &from.any, &length);
        if (size < 0)
            return;
        const struct channel *channel = channels[ntohs(from.in4.sin_port)];
        if (!channel || channel->relay != relay->fd)
            continue;
        struct query *query = take_query(channel, (size_t)size, now_ns);
        if (query)
            run_query(&query->member.task, now_ns);
        else
            hand_back(channel, datagram, (size_t)size);
    }
}

static const struct relay *open_relay(bool ipv4)
{
    struct relay *relay = &relays[ipv4];
    if (relay->port != 0)
        return relay;
    struct address loopback = address_loopback(ipv4);
    union inet_sockaddr local = address_as_sockaddr(&loopback, 0);
    relay->fd = socket(local.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(relay->fd, &local.any, inet_sockaddr_length(&local)) != 0) {
        task_close(&relay->fd);
        return NULL;
    }
    relay->port = tuning_read_port(relay->fd);
    relay->task.run = run_relay;
    task_watch(&relay->task, relay->fd, POLLIN);
    return relay;
}

static bool is_in_use_by_another(const struct channel *old, const struct channel *new)
{
    int fd = old && old->socket.identity != new->socket.identity ? caller_borrow_again(&old->socket)
                                                                 : -1;
    return fd >= 0 && close(fd) == 0;
}

/* The first connect fixes the source address, which the program may ask for, and a reply needs. */
static int divert(struct channel *channel, int fd)
{
    struct address server;
    uint16_t port;
    socklen_t length = inet_sockaddr_length(&channel->peer);
    address_from_sockaddr(&channel->peer.any, length, &server, &port);
    const struct relay *relay = open_relay(address_is_ipv4(&server));
    char device[IF_NAMESIZE] = "";
    if (!relay || kernel_connect(fd, &channel->peer.any, length) != 0 ||
        !socket_local_address(fd, &channel->local))
        return ANSWER_BY_KERNEL;
    kernel_getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, sizeof device);
    struct channel **slot = &channels[ntohs(channel->local.in4.sin_port)];
    union inet_sockaddr ours = channel->peer;
    struct address loopback = address_loopback(address_is_ipv4(&server));
    address_to_sockaddr(&loopback, relay->port, &ours);
    if (device[0] || is_in_use_by_another(*slot, channel) ||
        kernel_connect(fd, &ours.any, length) != 0)
        return ANSWER_BY_KERNEL;
    channel->relay = relay->fd;
    *slot = memcpy(resized(*slot, 1, sizeof *channel), channel, sizeof *channel);
    return 0;
}

static int hold_call(const struct request *request, const struct channel *channel, int64_t now_ns)
{
    struct query *query = NULL;
    if (request->kind == REQUEST_SENDTO)
        query = take_query(channel,
                           caller_read(request->thread, request->buffer, datagram, request->size),
                           now_ns);
    else if ((query = first_truncated(channel->socket.pid))) {
        LIST_REMOVE(query, link);
        query->state = QUERY_HELD_BY_TCP;
    }
    if (!query)
        return ANSWER_BY_KERNEL;
    query->request = *request;
    task_wake_at(&query->member.task, now_ns);
    return ANSWER_NOT_YET;
}

int relay_serve(const struct request *request, int fd, size_t server)
{
    const struct caller *caller = caller_of(request->thread);
    bool is_sendto = request->kind == REQUEST_SENDTO;
    struct channel channel = {
        .socket = {caller->pid, request->fd, socket_identity(fd)},
        .peer = request->address.inet,
        .server = server,
        .relay = -1,
        .manner = is_sendto ? LOOKUP_ASK : LOOKUP_LISTEN,
        .is_go = !is_sendto && caller_is_in_go(caller, request->instruction),
    };
    /* The library retries libc's lookups. Go may use those, and then connect without it. */
    if (caller->has_library && !channel.is_go) {
        if (!caller->is_go)
            return ANSWER_BY_KERNEL;
        channel.manner = LOOKUP_LEARN;
    }
    /* Our own queries must go the way that the program's would. */
    if (!confinement_shares_names(request->thread) || kernel_option(fd, SOL_SOCKET, SO_MARK) != 0)
        return ANSWER_BY_KERNEL;
    bool is_udp = kernel_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP;
    if (is_udp && !is_sendto)
        return divert(&channel, fd);
    if (is_udp != is_sendto || channel.manner == LOOKUP_LEARN)
        return ANSWER_BY_KERNEL;
    lock_enter();
    int answer = hold_call(request, &channel, clock_now_ns());
    lock_leave();
    return answer;
}
