#include "cli/supervise/standby.h"

#include "cli/supervise/caller.h"
#include "cli/supervise/request.h"
#include "cli/supervise/tcp.h"

#include <poll.h>
#include <unistd.h>

/* A parked socket fails by itself. One that was caught between two attempts has to be helped. */
static void pass(const struct request *request)
{
    bool is_in_doubt = request->kind == REQUEST_SOCKET_ERROR && request_may_have_been_lost();
    int fd = is_in_doubt ? caller_borrow(request->thread, request->fd) : -1;
    if (fd >= 0 && request_is_waiting(request) && tcp_would_pass_for_connected(fd))
        tcp_leave_failed(fd);
    if (fd >= 0)
        close(fd);
    request_answer(request, ANSWER_BY_KERNEL);
}

void standby_serve(int listener)
{
    struct request request = request_take_over(listener);
    pass(&request);
    request_pass_all_taken();
    for (struct pollfd entry = {listener, POLLIN, 0}; !(entry.revents & POLLHUP);)
        if (poll(&entry, 1, -1) > 0 && entry.revents & POLLIN && request_receive(&request))
            pass(&request);
}
