/* Sends every IPv4 connect to the next port up, as a proxy's preloaded library would divert it. */
#include <netinet/in.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    struct sockaddr_in diverted;
    if (address->sa_family == AF_INET) {
        memcpy(&diverted, address, sizeof diverted);
        diverted.sin_port = htons(ntohs(diverted.sin_port) + 1);
        address = (const struct sockaddr *)&diverted;
    }
    return (int)syscall(SYS_connect, fd, address, length, 0L, 0L, 0L);
}
