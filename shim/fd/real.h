/* The functions that the wrappers stand in front of: libc's, or the next preloaded library's. */
#pragma once

#include "shim/os/fast_path.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#if defined __GLIBC__ && __TIMESIZE == 32
#define HAS_TIME64_NAMES 1
#endif

/* The C libraries disagree about sendmmsg and recvmmsg. */
#ifdef __GLIBC__
typedef int mmsg_flags;
#else
typedef unsigned mmsg_flags;
#endif

/* Every wrapper is listed, or a library opened with RTLD_DEEPBIND would miss it. The busiest come
 * first, and share a cache line. */
/* clang-format off */
#define PORTABLE_SYMBOLS(X) \
    X(socket) X(connect) X(poll) X(getsockopt) X(close) X(read) X(write) X(writev) \
    X(epoll_ctl) X(epoll_wait) X(epoll_pwait) X(accept4) X(recv) X(readv) X(send) X(setsockopt) \
    X(bind) X(shutdown) X(accept) X(getsockname) X(getpeername) X(sendfile) \
    X(getaddrinfo) X(gethostbyname) X(gethostbyname2) X(gethostbyname_r) X(gethostbyname2_r) \
    X(sendto) X(sendmsg) X(sendmmsg) X(recvfrom) X(recvmsg) X(recvmmsg) \
    X(ppoll) X(select) X(pselect) X(epoll_pwait2) X(fclose) X(dup) X(dup2) X(dup3) X(fcntl) \
    X(_exit) X(quick_exit) X(on_exit) X(vfork) X(longjmp) X(_longjmp) X(siglongjmp) \
    X(execve) X(execveat) X(execv) X(execvp) X(execvpe) X(fexecve) \
    X(_Exit) X(execl) X(execle) X(execlp) \
    X(posix_spawn) X(posix_spawnp) X(posix_spawn_file_actions_adddup2) X(system) X(popen) \
    X(daemon)

#ifdef __GLIBC__
#define GLIBC_SYMBOLS(X) \
    X(fcntl64) X(sendfile64) X(__longjmp_chk) \
    X(__poll_chk) X(__ppoll_chk) X(__read_chk) X(__recv_chk) X(__recvfrom_chk)
#else
#define GLIBC_SYMBOLS(X)
#endif

#ifdef HAS_TIME64_NAMES
#define TIME64_SYMBOLS(X) \
    X(__ppoll64) X(__ppoll64_chk) X(__select64) X(__pselect64) X(__epoll_pwait2_time64) \
    X(__sendmsg64) X(__sendmmsg64) X(__recvmsg64) X(__recvmmsg64) \
    X(__getsockopt64) X(__setsockopt64) X(__fcntl_time64)
#else
#define TIME64_SYMBOLS(X)
#endif
/* clang-format on */

#define REAL_SYMBOLS(X) PORTABLE_SYMBOLS(X) GLIBC_SYMBOLS(X) TIME64_SYMBOLS(X)
#define REAL_INDEX(name) REAL_##name,
enum real_symbol {
    REAL_SYMBOLS(REAL_INDEX) REAL_SYMBOL_COUNT
};

/* Declared here for C libraries that are too old to, or that do so only for fortified programs. */
/* NOLINTBEGIN(bugprone-reserved-identifier,readability-redundant-declaration) */
int epoll_pwait2(int epoll_fd, struct epoll_event *events, int capacity,
                 const struct timespec *timeout, const sigset_t *mask);
int on_exit(void (*handler)(int, void *), void *context);
int execveat(int folder_fd, const char *path, char *const arguments[], char *const environment[],
             int flags);
#ifdef __GLIBC__
int fcntl64(int fd, int command, ...);
_Noreturn void __longjmp_chk(jmp_buf place, int value);
int __poll_chk(struct pollfd *entries, nfds_t count, int timeout_ms, size_t room);
int __ppoll_chk(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                       struct sockaddr *from, socklen_t *from_length);
#endif

#ifdef HAS_TIME64_NAMES
struct timespec64 {
    int64_t tv_sec;
    int32_t tv_nsec;
    int32_t padding;
};

struct timeval64 {
    int64_t tv_sec;
    int64_t tv_usec;
};

int __ppoll64(struct pollfd *entries, nfds_t count, const struct timespec64 *timeout,
              const sigset_t *mask);
int __ppoll64_chk(struct pollfd *entries, nfds_t count, const struct timespec64 *timeout,
                  const sigset_t *mask, size_t room);
int __select64(int limit, fd_set *reads, fd_set *writes, fd_set *exceptions,
               struct timeval64 *timeout);
int __pselect64(int limit, fd_set *reads, fd_set *writes, fd_set *exceptions,
                const struct timespec64 *timeout, const sigset_t *mask);
int __epoll_pwait2_time64(int epoll_fd, struct epoll_event *events, int capacity,
                          const struct timespec64 *timeout, const sigset_t *mask);
int __recvmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags,
                 struct timespec64 *timeout);
__typeof__(sendmsg) __sendmsg64;
__typeof__(sendmmsg) __sendmmsg64;
__typeof__(recvmsg) __recvmsg64;
__typeof__(getsockopt) __getsockopt64;
__typeof__(setsockopt) __setsockopt64;
__typeof__(fcntl) __fcntl_time64;
#endif
/* NOLINTEND(bugprone-reserved-identifier,readability-redundant-declaration) */

extern void *_Atomic real_symbols[REAL_SYMBOL_COUNT];

/* A name that this libc lacks becomes a function that fails with ENOSYS. */
void *real_resolve(enum real_symbol symbol) __attribute__((cold));

void real_resolve_all(void);

/* Makes a library that looks in libc first, and so past every preload, find the wrappers there. */
void real_redirect_libc(void);

/* Each is found at its first use, which costs a process nothing at start. */
static inline void *real_symbol(enum real_symbol symbol)
{
    void *function = PEEK(real_symbols[symbol]);
    return likely(function) ? function : real_resolve(symbol);
}

#define REAL(name) ((__typeof__(&(name)))real_symbol(REAL_##name))

#define EXPORT __attribute__((visibility("default")))
