#include "shim/runtime/tuning.h"

#include "policy/duration.h"
#include "shim/runtime/kernel.h"
#include "shim/runtime/socket.h"

#include <errno.h>
#include <netinet/tcp.h>

static const int option_names[TUNED_OPTION_COUNT] = {TCP_MAXSEG, TCP_WINDOW_CLAMP, TCP_SYNCNT};

enum tuned_option tuning_option_for(int level, int name)
{
    enum tuned_option option = 0;
    while (option < TUNED_OPTION_COUNT && (level != IPPROTO_TCP || name != option_names[option]))
        option++;
    return option;
}

int tuning_read_option(int fd, enum tuned_option option)
{
    return kernel_option(fd, IPPROTO_TCP, option_names[option]);
}

uint16_t tuning_read_port(int fd)
{
    union inet_sockaddr local;
    return socket_local_address(fd, &local) ? ntohs(local.in4.sin_port) : 0;
}

/* A port that the program named is still held, and binding it again is EINVAL. */
static bool restore_port(int fd, uint16_t port)
{
    union inet_sockaddr local;
    if (!socket_local_address(fd, &local))
        return false;
    local.in4.sin_port = htons(port);
    int error = kernel_bind(fd, &local.any, inet_sockaddr_length(&local));
    return error == 0 || error == EINVAL;
}

bool tuning_restore(int fd, const struct tuning *tuning)
{
    for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++)
        if (tuning->options[option] != 0)
            kernel_set_option(fd, IPPROTO_TCP, option_names[option], tuning->options[option]);
    return tuning->bound_port == 0 || restore_port(fd, tuning->bound_port);
}

/* The kernel doubles the wait after each SYN, starting from a second. */
int64_t tuning_patience_ns(const struct tuning *tuning, int user_timeout_ms)
{
    int retransmissions = tuning->options[TUNED_SYNCNT];
    int64_t by_count_ns = retransmissions > 0 && retransmissions < 30
                              ? ((INT64_C(2) << retransmissions) - 1) * SECOND
                              : UNLIMITED;
    return smaller(by_count_ns, user_timeout_ms > 0 ? user_timeout_ms * MILLISECOND : UNLIMITED);
}
