/* A library for scenarios to open with dlopen. Its RUNPATH is its own folder. */
#include "tests/support/preloads/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static bool connects(int port, int type)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct pollfd entry = {socket(AF_INET, type, 0), POLLOUT, 0};
    bool is_connected =
        connect(entry.fd, (struct sockaddr *)&address, sizeof address) == 0 ||
        (errno == EINPROGRESS && poll(&entry, 1, -1) == 1 && entry.revents == POLLOUT);
    close(entry.fd);
    return is_connected;
}

static bool opens(const char *path, int flags)
{
    return dlopen(path, flags) != NULL;
}

/* libc has both of these names, and the library wraps the second. */
int getpagesize(void)
{
    return PLUGIN_ANSWER;
}

int shutdown(int fd, int how)
{
    (void)fd, (void)how;
    return PLUGIN_ANSWER;
}

struct plugin plugin = {connects, opens, getpagesize, shutdown, false};

__attribute__((constructor)) static void connect_at_load(void)
{
    const char *port = getenv("PLUGIN_PORT");
    plugin.connected_at_load = port && connects((int)strtol(port, NULL, 10), SOCK_STREAM);
}
