/*
 * Connects to port 7000 under a fast timer whose handler does not restart calls. After EINTR it
 * waits and reads SO_ERROR, as POSIX says to. Prints how often that told it a lie.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

static void ignore(int number)
{
    (void)number;
}

static int outcome_after_interruption(int fd)
{
    int error = 0;
    while (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) < 0)
        continue;
    while (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0)
        if (errno != EINTR)
            return errno;
    return error;
}

int main(void)
{
    struct sockaddr_in server = {AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}, {0}};
    int connected = 0;
    int interrupted = 0;
    int lies = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int i = 0; i < 3000; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        int error = connect(fd, (struct sockaddr *)&server, sizeof server) == 0 ? 0 : errno;
        interrupted += error == EINTR;
        if (error == EINTR)
            error = outcome_after_interruption(fd);
        struct sockaddr_in peer;
        connected += error == 0;
        lies += error == 0 && getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
        close(fd);
    }
    printf("ok=%d\ninterrupted=%d\nfalse success=%d\n", connected, interrupted, lies);
    return 0;
}
