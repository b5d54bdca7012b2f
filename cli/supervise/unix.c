#include "cli/supervise/unix.h"

#include "cli/common/procfs.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "shim/core/settings.h"
#include "shim/os/kernel.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <unistd.h>

pid_t unix_probing_thread;

/*
 * Linux finds the listener before it looks at the connecting socket,
 * so one that is connected already gets EISCONN in place of success, and the server sees nothing.
 */
int unix_probe(int fd, const struct sockaddr *address, socklen_t length)
{
    int pair[2];
    if (socketpair(AF_UNIX, kernel_option(fd, SOL_SOCKET, SO_TYPE) | SOCK_NONBLOCK | SOCK_CLOEXEC,
                   0, pair) != 0)
        return -1;
    char first = address->sa_data[0];
    bool is_relative = first != '/' && first != '\0';
    int error = is_relative && chdir(proc_path(unix_probing_thread, "cwd").string) != 0
                    ? errno
                    : kernel_connect(pair[0], address, length);
    close(pair[0]);
    close(pair[1]);
    errno = error;
    return error == EISCONN ? 0 : -1;
}

static bool is_named_by_a_rule(const struct destination *destination, const struct program *program)
{
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (rule_match(rule, destination, program) >= MATCH_NAMED)
            return true;
    return false;
}

bool unix_is_ours_to_hold(const struct request *request, const struct destination *destination,
                          int fd)
{
    return socket_is_unix_stream(fd) &&
           is_named_by_a_rule(destination, &caller_of(request->thread)->program) &&
           confinement_shares_names(request->thread);
}
