#include "cli/supervise/request.h"

#include "cli/common/commands.h"
#include "cli/supervise/caller.h"
#include "shim/os/clock.h"

#include <err.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Linux 6.6: caller and supervisor hand one processor back and forth, rather than wake another. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* The headers have had another number since Linux 5.9. Every kernel knows this one. */
#define ORIGINAL_NOTIF_ID_VALID SECCOMP_IOR(2, __u64)

#define LOSS_MEMORY_NS (5 * SECOND)

static int listener;
/* The kernel numbers the calls in order, from a random start. This outlives the supervisor. */
static struct {
    uint64_t first;
    uint64_t next;
} * ids;
static int64_t loss_forgotten; /* by the stopwatch's clock */

static void note_loss(void)
{
    loss_forgotten = stopwatch_start() + LOSS_MEMORY_NS;
}

bool request_may_have_been_lost(void)
{
    return stopwatch_start() < loss_forgotten;
}

void request_prepare(void)
{
    ids = mmap(NULL, sizeof *ids, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ids == MAP_FAILED)
        err(EXIT_RUN_FAILED, "mmap");
}

void request_listen(int fd)
{
    listener = fd;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

int request_listener(void)
{
    return listener;
}

static void read_address(struct request *request, uint64_t address, socklen_t length)
{
    if (length <= sizeof request->address &&
        caller_read(request->thread, address, &request->address, length) == length)
        request->length = length;
}

bool request_receive(struct request *request)
{
    struct seccomp_notif stopped = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &stopped) != 0)
        return false;
    if (ids->next == 0)
        ids->first = stopped.id;
    else if (stopped.id != ids->next)
        note_loss();
    ids->next = stopped.id + 1;

    const __u64 *arguments = stopped.data.args;
    *request = (struct request){
        .id = stopped.id,
        .kind = REQUEST_LANDLOCK,
        .thread = (pid_t)stopped.pid,
        .instruction = stopped.data.instruction_pointer,
        .fd = (int)arguments[0],
    };
    if (stopped.data.nr == SCMP_SYS(connect)) {
        request->kind = REQUEST_CONNECT;
        read_address(request, arguments[1], (socklen_t)arguments[2]);
    } else if (stopped.data.nr == SCMP_SYS(getsockopt)) {
        request->kind = REQUEST_SOCKET_ERROR;
        request->buffer = arguments[3];
    } else if (stopped.data.nr == SCMP_SYS(sendto)) {
        request->kind = REQUEST_SENDTO;
        request->buffer = arguments[1];
        request->size = arguments[2];
        read_address(request, arguments[4], (socklen_t)arguments[5]);
    } else if (stopped.data.nr == SCMP_SYS(clone) || stopped.data.nr == SYS_clone3)
        request->kind = REQUEST_NEW_THREAD;
    return true;
}

bool request_is_waiting(const struct request *request)
{
    return ioctl(listener, ORIGINAL_NOTIF_ID_VALID, &request->id) == 0;
}

bool request_answer(const struct request *request, int answer)
{
    struct seccomp_notif_resp response = {.id = request->id};
    if (answer == ANSWER_BY_KERNEL)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = -answer;
    bool is_taken = ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
    if (!is_taken && request->kind == REQUEST_CONNECT)
        note_loss();
    return is_taken;
}

void request_pass_all(void)
{
    struct request request = {.kind = REQUEST_LANDLOCK};
    for (request.id = ids->next; request.id != ids->first - 1; request.id--)
        request_answer(&request, ANSWER_BY_KERNEL);
    for (struct pollfd entry = {listener, POLLIN, 0}; !(entry.revents & POLLHUP);)
        if (poll(&entry, 1, -1) > 0 && entry.revents & POLLIN && request_receive(&request))
            request_answer(&request, ANSWER_BY_KERNEL);
}
