/*
 * A unix connect is never made by us, since the server would see our credentials. We only hold it
 * until it would succeed, and the program then makes it.
 */
#include "cli/common/procfs.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/held.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <unistd.h>

const struct held *unix_probed;

/*
 * What the connect would give. Linux finds the listener before it looks at the connecting socket,
 * so one that is connected already gets EISCONN in place of success, and the server sees nothing.
 */
int unix_probe(int fd, const struct sockaddr *address, socklen_t length)
{
    int pair[2];
    const struct request *request = &unix_probed->request;
    if (socketpair(AF_UNIX, kernel_option(fd, SOL_SOCKET, SO_TYPE) | SOCK_NONBLOCK | SOCK_CLOEXEC,
                   0, pair) != 0)
        return -1;
    char first = request->address.local.sun_path[0];
    bool is_relative = first != '/' && first != '\0';
    int error = is_relative && chdir(proc_path(request->thread, "cwd").string) != 0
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

bool unix_is_ours_to_hold(struct held *held)
{
    if (!socket_is_unix_stream(held->fd))
        return false;
    caller_read_names(held->request.thread, &held->program);
    return is_named_by_a_rule(&held->destination, &held->program) &&
           confinement_shares_names(held->request.thread);
}
