#include "cli/supervise/request.h"

#include "cli/common/commands.h"
#include "cli/supervise/caller.h"
#include "shim/os/clock.h"

#include <err.h>
#include <errno.h>
#include <linux/seccomp.h>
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
    uint64_t first_id;
    struct request last;
} * served;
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
    served = mmap(NULL, sizeof *served, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (served == MAP_FAILED)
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
    if (served->first_id == 0)
        served->first_id = stopped.id;
    else if (stopped.id != served->last.id + 1)
        note_loss();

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
    served->last = *request;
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

struct request request_take_over(int fd)
{
    request_listen(fd);
    note_loss();
    return served->last;
}

void request_pass_all_taken(void)
{
    /* One more, in case the supervisor had taken a call and not yet noted it. */
    struct request request = {.id = served->last.id + 1, .kind = REQUEST_LANDLOCK};
    for (; request.id != served->first_id - 1; request.id--)
        request_answer(&request, ANSWER_BY_KERNEL);
}
