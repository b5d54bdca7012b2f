#include "cli/supervise/server.h"

#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/connects.h"
#include "cli/supervise/crowding.h"
#include "cli/supervise/lookup.h"
#include "cli/supervise/relay.h"
#include "cli/supervise/resolver.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/shared_state.h"
#include "shim/os/clock.h"

#include <unistd.h>

/* The caller's socket, or -1 if its call is to go straight through. */
static int borrow_socket(const struct request *request)
{
    int fd =
        confinement_differs(request->thread) ? -1 : caller_borrow(request->thread, request->fd);
    /* Only while the caller waits are the address and the descriptor known to be its own. */
    if (fd < 0 || request_is_waiting(request))
        return fd;
    close(fd);
    return -1;
}

static void serve(const struct request *request)
{
    if (request->kind == REQUEST_NEW_THREAD) {
        crowding_serve_new_thread(request);
        return;
    }
    crowding_note(request);
    struct destination destination;
    destination_init(&destination, CALL_CONNECT);
    bool has_destination =
        destination_set_sockaddr(&destination, &request->address.inet.any, request->length);
    int server = resolver_find_server(&destination);
    bool is_ours = request->kind == REQUEST_SOCKET_ERROR || server >= 0 ||
                   (request->kind == REQUEST_CONNECT && has_destination);
    if (request->kind == REQUEST_LANDLOCK)
        confinement_note_landlock(request->thread);

    int fd = is_ours ? borrow_socket(request) : -1;
    if (fd < 0)
        request_answer(request, ANSWER_BY_KERNEL);
    else if (request->kind == REQUEST_SOCKET_ERROR)
        connects_serve_error_reader(request, fd);
    else if (server < 0)
        connects_serve(request, &destination, fd);
    else {
        int answer = relay_serve(request, fd, (size_t)server);
        close(fd);
        if (answer != ANSWER_NOT_YET)
            request_answer(request, answer);
    }
}

void server_drop_departed(void)
{
    lock_enter();
    connects_drop_departed(clock_now_ns());
    lookups_drop_departed(clock_now_ns());
    lock_leave();
}

/* The listener is not in the epoll set, which would hide that its caller is about to sleep. */
void server_run_until_readable(int fd)
{
    enum {
        LISTENER,
        TASKS,
        END,
        COUNT
    };
    struct pollfd watched[COUNT] = {
        {request_listener(), POLLIN, 0}, {loop_descriptor(), POLLIN, 0}, {fd, POLLIN, 0}};
    while (!watched[END].revents) {
        bool has_timer = timers_next_ns != UNLIMITED;
        int64_t wait_ns = has_timer ? larger(timers_next_ns - clock_now_ns(), 0) : 0;
        struct timespec timeout = {wait_ns / SECOND, wait_ns % SECOND};
        ppoll(watched, COUNT, has_timer ? &timeout : NULL, NULL);
        runtime_do_chores();
        struct request request;
        if (!(watched[LISTENER].revents & POLLIN) && watched[LISTENER].revents & POLLHUP)
            watched[LISTENER].fd = -1;
        else if (watched[LISTENER].revents & POLLIN && request_receive(&request))
            serve(&request);
        if (watched[TASKS].revents)
            loop_run_ready_task();
        if (has_timer && wait_ns == 0)
            loop_run_due_task();
        shared_state_flush_now_and_then(stopwatch_start());
    }
}
