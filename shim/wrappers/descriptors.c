/* The calls that make, close and duplicate descriptors. */
#include "shim/wrappers/descriptors.h"

#include "shim/fd/connection_calls.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/link.h"
#include "shim/fd/real.h"
#include "shim/os/kernel.h"
#include "shim/wrappers/lifecycle.h"

#include <errno.h>
#include <stdarg.h>

/* It writes nothing to a blank entry, so that a loop which closes every number takes no memory. */
ALWAYS_INLINE void forget(int fd, struct descriptor *descriptor)
{
    if (unlikely(!descriptor || descriptor_is_blank(descriptor)))
        return;
    if (unlikely(PEEK(descriptor->has_rare_notes) || descriptor_is_watched(descriptor) ||
                 process_may_be_vfork_child)) {
        stream_forget(fd, descriptor);
        connection_forget(fd, descriptor);
    } else
        descriptor_clear_usual_notes(descriptor);
}

__attribute__((noinline)) void forget_closed_unseen(int fd, struct descriptor *descriptor)
{
    forget(fd, descriptor);
}

EXPORT int socket(int domain, int type, int protocol)
{
    int fd = REAL(socket)(domain, type, protocol);
    struct descriptor *descriptor = claim_new_descriptor(fd);
    /* This spares connect a system call. */
    if (likely(descriptor && (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
               !process_is_vfork_child()))
        POKE(descriptor->is_stream, true);
    return fd;
}

ALWAYS_INLINE void before_close(int fd)
{
    if (unlikely(fd == STDERR_FILENO))
        shim_before_closing_stderr();
    forget(fd, descriptor_find(fd));
}

EXPORT int close(int fd)
{
    before_close(fd);
    return REAL(close)(fd);
}

EXPORT int fclose(FILE *stream)
{
    int saved_errno = errno;
    if (stream)
        before_close(fileno(stream));
    errno = saved_errno;
    return REAL(fclose)(stream);
}

__attribute__((noinline)) static void copy_connection(int old_fd, int new_fd,
                                                      struct descriptor *copy)
{
    if (links_may_exist())
        stream_after_dup(old_fd, copy);
    const struct descriptor *original = descriptor_find(old_fd);
    enum watch watch = descriptor_watch(original);
    POKE(copy->is_accepted, original && PEEK(original->is_accepted));
    if (watch >= WATCH_FIRST_ATTEMPT)
        connection_after_dup(old_fd, new_fd);
    else if (watch != WATCH_NONE) {
        copy->peer = original->peer;
        descriptor_set_idle_watch(copy, watch);
    }
}

ALWAYS_INLINE int after_dup(int old_fd, int new_fd)
{
    if (unlikely(new_fd < 0 || new_fd == old_fd))
        return new_fd;
    /* Its copy is for the program that it will become. */
    if (unlikely(process_is_vfork_child())) {
        connection_hand_over(old_fd);
        return new_fd;
    }
    struct descriptor *copy = claim_new_descriptor(new_fd);
    if (unlikely(!copy))
        return new_fd;
    epoll_set_note_copy(old_fd, copy);
    if (unlikely(links_may_exist() || descriptor_is_connection(descriptor_find(old_fd))))
        copy_connection(old_fd, new_fd, copy);
    return new_fd;
}

EXPORT int dup(int fd)
{
    return after_dup(fd, REAL(dup)(fd));
}

/* A connect on the peer ends first, so that no attempt can land on its replacement. */
static inline bool before_replacing(int old_fd, int new_fd)
{
    struct descriptor *replaced = descriptor_find(new_fd);
    if (descriptor_is_watched(replaced) && old_fd != new_fd) {
        int saved_errno = errno;
        if (kernel_fcntl(old_fd, F_GETFD, 0) >= 0)
            forget(new_fd, replaced);
        errno = saved_errno;
    }
    return unlikely(new_fd == STDERR_FILENO) && shim_before_replacing_stderr();
}

static int after_replacing(int old_fd, int result, bool redirects_stderr)
{
    if (redirects_stderr)
        shim_after_replacing_stderr();
    return after_dup(old_fd, result);
}

EXPORT int dup2(int old_fd, int new_fd)
{
    bool redirects_stderr = before_replacing(old_fd, new_fd);
    return after_replacing(old_fd, REAL(dup2)(old_fd, new_fd), redirects_stderr);
}

EXPORT int dup3(int old_fd, int new_fd, int flags)
{
    bool redirects_stderr = before_replacing(old_fd, new_fd);
    return after_replacing(old_fd, REAL(dup3)(old_fd, new_fd, flags), redirects_stderr);
}

/* Like libc, this reads one word of argument whether or not the command has one. */
static int control(__typeof__(&fcntl) real, int fd, int command, va_list arguments)
{
    void *argument = va_arg(arguments, void *);
    if ((command == F_GETFL || command == F_SETFL) &&
        descriptor_watch(descriptor_find(fd)) == WATCH_DIALLING)
        return connection_control_flags(real, fd, command, argument);
    int result = real(fd, command, argument);
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? after_dup(fd, result) : result;
}

EXPORT int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    int result = control(REAL(fcntl), fd, command, arguments);
    va_end(arguments);
    return result;
}

#ifdef __GLIBC__
EXPORT int fcntl64(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    int result = control(REAL(fcntl64), fd, command, arguments);
    va_end(arguments);
    return result;
}
#endif

#ifdef HAS_TIME64_NAMES
EXPORT int __fcntl_time64(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    int result = control(REAL(__fcntl_time64), fd, command, arguments);
    va_end(arguments);
    return result;
}
#endif
