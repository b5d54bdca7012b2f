/* Fetches / from HOST and PORT with the usual loop over a name's addresses. */
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static int dial(const char *host, const char *port)
{
    struct addrinfo *answer;
    int error = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answer);
    if (error)
        errx(1, "%s", gai_strerror(error));
    for (const struct addrinfo *each = answer; each; each = each->ai_next) {
        int fd = socket(each->ai_family, each->ai_socktype, 0);
        if (connect(fd, each->ai_addr, each->ai_addrlen) == 0)
            return fd;
    }
    err(1, "connect");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: HOST PORT");
    int fd = dial(argv[1], argv[2]);
    dprintf(fd, "GET / HTTP/1.0\r\n\r\n");
    char buffer[4096];
    for (ssize_t size; (size = read(fd, buffer, sizeof buffer)) > 0;)
        fwrite(buffer, 1, (size_t)size, stdout);
    return 0;
}
