#include "shim/os/parking.h"

#include "policy/base/number.h"
#include "shim/os/kernel.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BACKSTOP_SLACK_NS (250 * MILLISECOND)
#define BACKSTOP_GRID_NS (250 * MILLISECOND)

enum {
    UNREACHABLE_TTL = 255,
    FIRST_SPARE_PORT = 225 /* the first of a run that IANA has never assigned */
};

static const struct {
    int level;
    int name;
} options[BORROWED_COUNT] = {
    [BORROWED_MIN_TTL] = {IPPROTO_IP, IP_MINTTL},
    [BORROWED_MIN_HOPS] = {IPPROTO_IPV6, IPV6_MINHOPCOUNT},
    [BORROWED_USER_TIMEOUT] = {IPPROTO_TCP, TCP_USER_TIMEOUT},
};

bool parking_borrows(int level, int name)
{
    for (enum borrowed_option option = 0; option < BORROWED_COUNT; option++)
        if (level == options[option].level && name == options[option].name)
            return true;
    return false;
}

static int our_value(const struct parking *parking, enum borrowed_option option)
{
    if (option != BORROWED_USER_TIMEOUT)
        return UNREACHABLE_TTL;
    return (int)smaller((parking->backstop_ns - parking->since_ns) / MILLISECOND + 1, INT32_MAX);
}

static bool borrow(struct parking *parking, int fd, enum borrowed_option option)
{
    int level = options[option].level;
    int name = options[option].name;
    if (!parking->is_borrowed[option])
        parking->programs_values[option] = kernel_option(fd, level, name);
    parking->is_borrowed[option] = true;
    return kernel_set_option(fd, level, name, our_value(parking, option));
}

void parking_lend_options(struct parking *parking, int fd)
{
    for (enum borrowed_option option = 0; option < BORROWED_COUNT; option++)
        if (parking->is_borrowed[option])
            kernel_set_option(fd, options[option].level, options[option].name,
                              parking->programs_values[option]);
}

void parking_reclaim_options(struct parking *parking, int fd)
{
    for (enum borrowed_option option = 0; option < BORROWED_COUNT; option++)
        if (parking->is_borrowed[option]) {
            parking->is_borrowed[option] = false;
            borrow(parking, fd, option);
        }
}

int parking_user_timeout_ms(const struct parking *parking, int fd)
{
    return parking->is_borrowed[BORROWED_USER_TIMEOUT]
               ? parking->programs_values[BORROWED_USER_TIMEOUT]
               : kernel_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT);
}

/*
 * With a key for the dead end, the socket ignores any unsigned refusal. It also loses segmentation
 * offload for good, so this is the last resort. A length of 0 removes the key.
 */
static bool set_key(struct parking *parking, int fd, uint16_t length)
{
    struct tcp_md5sig key = {.tcpm_keylen = length};
    memcpy(&key.tcpm_addr, &parking->dead_end, sizeof parking->dead_end);
    parking->has_key =
        syscall(SYS_setsockopt, fd, IPPROTO_TCP, TCP_MD5SIG, &key, sizeof key) == 0 && length > 0;
    return parking->has_key;
}

void parking_end(struct parking *parking, int fd)
{
    parking_lend_options(parking, fd);
    if (parking->has_key)
        set_key(parking, fd, 0);
    memset(parking->is_borrowed, 0, sizeof parking->is_borrowed);
    parking->is_parked = false;
    parking->backstop_ns = 0;
}

int64_t parking_delay(int64_t wake_ns, int64_t delay_ns)
{
    int64_t delayed_ns = capped_sum(wake_ns, delay_ns);
    return larger(wake_ns, delayed_ns - delayed_ns % BACKSTOP_GRID_NS);
}

void parking_set_backstop(struct parking *parking, int fd, int64_t wake_ns)
{
    int64_t needed_ns = capped_sum(wake_ns, BACKSTOP_SLACK_NS);
    if (parking->backstop_ns >= needed_ns)
        return;
    /* A wait that has been extended once is in a crowd, and will be again. */
    parking->backstop_ns =
        parking->backstop_ns ? parking_delay(needed_ns, LONGEST_BACKSTOP_DELAY_NS) : needed_ns;
    borrow(parking, fd, BORROWED_USER_TIMEOUT);
}

int64_t parking_lasts_until_ns(const struct parking *parking)
{
    return parking->is_parked ? parking->backstop_ns - BACKSTOP_SLACK_NS : 0;
}

static bool is_bound_to_other_device(int fd)
{
    char device[IF_NAMESIZE] = "";
    kernel_getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, sizeof device);
    return device[0] && strcmp(device, "lo") != 0;
}

/*
 * Port 0 of the failed attempt's source address, or of loopback if it had none. Through another
 * device a SYN for loopback would leave the host, and so would one for a borrowed source.
 */
static bool find_dead_end(int fd, const union inet_sockaddr *peer, union inet_sockaddr *dead_end)
{
    struct address source;
    struct address remote;
    uint16_t port;
    if (kernel_option(fd, IPPROTO_IP, IP_TRANSPARENT) || !socket_local_address(fd, dead_end) ||
        !address_from_sockaddr(&dead_end->any, sizeof *dead_end, &source, &port) ||
        !address_from_sockaddr(&peer->any, sizeof *peer, &remote, &port))
        return false;
    bool has_source = !address_is_unspecified(&source);
    if (!has_source)
        source = address_loopback(address_is_ipv4(&remote));
    address_to_sockaddr(&source, 0, dead_end);
    return has_source || !is_bound_to_other_device(fd);
}

/* The sockets at one dead end share one range of source ports, so a crowd moves on to the next. */
static int connect_to_dead_end(struct parking *parking, int fd)
{
    static uint8_t turn;
    int error = EADDRNOTAVAIL;
    for (int tries = 0; error == EADDRNOTAVAIL && tries < 2; tries++) {
        turn += tries > 0;
        parking->dead_end.in4.sin_port = htons(turn == 0 ? 0 : FIRST_SPARE_PORT + turn - 1);
        error = socket_start_connect(fd, NULL, &parking->dead_end.any,
                                     inet_sockaddr_length(&parking->dead_end));
    }
    turn -= error == EADDRNOTAVAIL;
    return error;
}

bool parking_was_aborted(struct parking *parking, int fd)
{
    if (!parking->is_parked)
        return false;
    /* The backstop leaves a time-out, and a refusal means that the socket was not deaf. */
    int error = socket_take_error(fd);
    parking->needs_key |= error == ECONNREFUSED;
    return error == 0 || error == ECONNRESET;
}

static bool park(struct parking *parking, int fd, const struct tuning *tuning)
{
    if (!socket_disconnect(fd) || (parking->needs_key && !set_key(parking, fd, 1)))
        return false;
    tuning_restore(fd, tuning);
    if (connect_to_dead_end(parking, fd) != EINPROGRESS)
        return false;
    if (kernel_poll(fd, POLLIN | POLLOUT, 0) == 0)
        return true;
    parking->needs_key = socket_take_error(fd) == ECONNREFUSED;
    return false;
}

bool parking_begin(struct parking *parking, int fd, const union inet_sockaddr *peer,
                   const struct tuning *tuning, int64_t now_ns, int64_t wake_ns)
{
    if (parking->has_key)
        set_key(parking, fd, 0);
    parking->since_ns = now_ns;
    parking->backstop_ns = capped_sum(wake_ns, BACKSTOP_SLACK_NS);
    bool may_park = find_dead_end(fd, peer, &parking->dead_end) &&
                    borrow(parking, fd, BORROWED_USER_TIMEOUT) &&
                    borrow(parking, fd, BORROWED_MIN_TTL) &&
                    (peer->any.sa_family == AF_INET || borrow(parking, fd, BORROWED_MIN_HOPS));
    bool needed_key = parking->needs_key;
    parking->is_parked = may_park && park(parking, fd, tuning);
    if (may_park && !parking->is_parked && parking->needs_key && !needed_key)
        parking->is_parked = park(parking, fd, tuning);
    if (!parking->is_parked) {
        socket_disconnect(fd);
        parking_end(parking, fd);
    }
    return parking->is_parked;
}

/*
 * A real refusal from the dead end is the most faithful failure. If a firewall swallows it,
 * aborting leaves an error too. If a proxy's catch-all rule answers instead, later handshakes stay
 * deaf.
 */
void parking_fail_socket(struct parking *parking, int fd, const union inet_sockaddr *peer)
{
    static bool dead_end_answers;
    union inet_sockaddr dead_end;
    /* Between a disconnect and the refusal, an unseen watcher would read no error at all. */
    bool may_disconnect = !socket_is_watched_unseen(fd) ||
                          (socket_state(fd) == SOCKET_CLOSED && !(kernel_poll(fd, 0, 0) & POLLERR));
    if (may_disconnect && dead_end_answers)
        parking_begin(parking, fd, peer, &(struct tuning){0}, 0, 0);
    else if (may_disconnect) {
        bool has_dead_end = find_dead_end(fd, peer, &dead_end);
        socket_disconnect(fd);
        parking_end(parking, fd);
        if (has_dead_end)
            socket_start_connect(fd, NULL, &dead_end.any, inet_sockaddr_length(&dead_end));
    }
    enum socket_state state = socket_state(fd);
    dead_end_answers |= state == SOCKET_CONNECTED;
    if (state != SOCKET_CLOSED)
        socket_abort(fd);
    parking_end(parking, fd);
}
