#include "tests/support/preloads/failing_sends.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __GLIBC__
typedef int batch_flags;
#else
typedef unsigned batch_flags;
#endif

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* A scenario finds this with dlsym and sets it. */
struct failing_sends failing_sends;

static bool fails(int fd)
{
    struct failing_sends *plan = &failing_sends;
    if (!plan->error || fd <= STDERR_FILENO)
        return false;
    if (plan->calls++ % (plan->failures_in_a_row + 1) == plan->failures_in_a_row)
        return false;
    plan->failures++;
    errno = plan->error;
    return true;
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
    return fails(fd) ? -1 : NEXT(send)(fd, data, size, flags);
}

ssize_t sendto(int fd, const void *data, size_t size, int flags, const struct sockaddr *to,
               socklen_t to_size)
{
    return fails(fd) ? -1 : NEXT(sendto)(fd, data, size, flags, to, to_size);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return fails(fd) ? -1 : NEXT(sendmsg)(fd, message, flags);
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, batch_flags flags)
{
    return fails(fd) ? -1 : NEXT(sendmmsg)(fd, messages, count, flags);
}

ssize_t write(int fd, const void *data, size_t size)
{
    return fails(fd) ? -1 : NEXT(write)(fd, data, size);
}

ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    return fails(fd) ? -1 : NEXT(writev)(fd, pieces, count);
}
