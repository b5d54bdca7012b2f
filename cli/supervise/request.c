#include "cli/supervise/request.h"

#include "cli/supervise/caller.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>

/* Linux 6.6: caller and supervisor hand one processor back and forth, rather than wake another. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

static int listener;

void request_listen(int fd)
{
    listener = fd;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

int request_listener(void)
{
    return listener;
}

bool request_receive(struct request *request)
{
    struct seccomp_notif stopped = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &stopped) != 0)
        return false;
    *request = (struct request){
        .id = stopped.id,
        .thread = (pid_t)stopped.pid,
        .is_connect = stopped.data.nr == SCMP_SYS(connect),
        .fd = (int)stopped.data.args[0],
    };
    socklen_t length = (socklen_t)stopped.data.args[2];
    if (request->is_connect && length <= sizeof request->address &&
        caller_read(request->thread, stopped.data.args[1], &request->address, length) == length)
        request->length = length;
    return true;
}

bool request_is_waiting(const struct request *request)
{
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) == 0;
}

bool request_answer(const struct request *request, int answer)
{
    struct seccomp_notif_resp response = {.id = request->id};
    if (answer == ANSWER_BY_KERNEL)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = -answer;
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}
