/* connect, and the calls that shape or end one. */
#include "shim/fd/connect.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/link.h"
#include "shim/fd/lookup.h"
#include "shim/fd/real.h"
#include "shim/wrappers/lifecycle.h"

EXPORT int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    bool is_oversize = length > sizeof(struct sockaddr_storage); /* EINVAL, whatever it holds */
    if (unlikely(!shim_is_active() || lookup_is_under_way() || is_oversize))
        return REAL(connect)(fd, address, length);
    if (likely(!shim_is_supervised))
        return connect_with_retries(fd, address, length);
    stream_before_connect(fd);
    return REAL(connect)(fd, address, length);
}

EXPORT int bind(int fd, const struct sockaddr *address, socklen_t length)
{
    int result = REAL(bind)(fd, address, length);
    struct address local;
    uint16_t port;
    if (result != 0 || !address_from_sockaddr(address, length, &local, &port) || port != 0)
        return result;
    struct descriptor *descriptor = descriptor_claim(fd);
    if (descriptor)
        descriptor->has_rare_notes = descriptor->is_bound_to_any_port = true;
    return result;
}

EXPORT int getsockname(int fd, struct sockaddr *address, socklen_t *length)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (descriptor && descriptor->is_bound_to_any_port)
        descriptor->port_was_read = true;
    return REAL(getsockname)(fd, address, length);
}

EXPORT int getpeername(int fd, struct sockaddr *address, socklen_t *length)
{
    return descriptor_watch(descriptor_find(fd)) == WATCH_DIALLING
               ? connection_getpeername(fd, address, length)
               : REAL(getpeername)(fd, address, length);
}

EXPORT int shutdown(int fd, int how)
{
    bool is_valid = how == SHUT_RD || how == SHUT_WR || how == SHUT_RDWR;
    if (is_valid && descriptor_is_watched(descriptor_find(fd)))
        connection_before_abort(fd, ABORT_SHUTDOWN);
    if (is_valid && links_in_use > 0)
        stream_before_shutdown(fd, how);
    return REAL(shutdown)(fd, how);
}

static int get_option(getsockopt_function *real, int fd, int level, int name, void *value,
                      socklen_t *length)
{
    if (unlikely(descriptor_is_watched(descriptor_find(fd))))
        return connection_getsockopt(real, fd, level, name, value, length);
    return real(fd, level, name, value, length);
}

static int set_option(setsockopt_function *real, int fd, int level, int name, const void *value,
                      socklen_t length)
{
    if (unlikely(descriptor_is_watched(descriptor_find(fd))))
        return connection_setsockopt(real, fd, level, name, value, length);
    enum tuned_option tuned = tuning_option_for(level, name);
    if (tuned == TUNED_OPTION_COUNT)
        return real(fd, level, name, value, length);
    int result = real(fd, level, name, value, length);
    struct descriptor *descriptor = result == 0 ? descriptor_claim(fd) : NULL;
    if (descriptor) {
        descriptor->chosen_options[tuned] = tuning_read_option(fd, tuned);
        descriptor->has_rare_notes = true;
    }
    return result;
}

EXPORT int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    return get_option(REAL(getsockopt), fd, level, name, value, length);
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    return set_option(REAL(setsockopt), fd, level, name, value, length);
}

#ifdef HAS_TIME64_NAMES
EXPORT int __getsockopt64(int fd, int level, int name, void *value, socklen_t *length)
{
    return get_option(REAL(__getsockopt64), fd, level, name, value, length);
}

EXPORT int __setsockopt64(int fd, int level, int name, const void *value, socklen_t length)
{
    return set_option(REAL(__setsockopt64), fd, level, name, value, length);
}
#endif
