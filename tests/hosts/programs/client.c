/* Looks up its argument and connects once, without blocking, to port 7000. Exits 0 if it could. */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/auxv.h>

static bool connects(const struct addrinfo *address)
{
    struct pollfd entry = {socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0};
    if (connect(entry.fd, address->ai_addr, address->ai_addrlen) == 0)
        return true;
    return errno == EINPROGRESS && poll(&entry, 1, -1) == 1 && entry.revents == POLLOUT;
}

int main(int argc, char **argv)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *answer;
    puts(getauxval(AT_SECURE) ? "privileged" : "ordinary");
    if (argc != 2 || getaddrinfo(argv[1], "7000", &hints, &answer) != 0)
        return 2;
    bool is_connected = connects(answer);
    freeaddrinfo(answer);
    return is_connected ? 0 : 1;
}
