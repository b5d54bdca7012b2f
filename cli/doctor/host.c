#include "cli/doctor/host.h"

#include "cli/common/message.h"
#include "cli/common/procfs.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/parking.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STILLNESS_NS (10 * MILLISECOND)
#define PATIENCE_NS (2 * SECOND)

enum {
    HIGHEST_TTL = 255
};

static int connect_and_wait(int fd, const union inet_sockaddr *address)
{
    int error = kernel_connect(fd, &address->any, inet_sockaddr_length(address));
    if (error != EINPROGRESS)
        return error;
    return kernel_poll(fd, POLLOUT, PATIENCE_NS) ? socket_take_error(fd) : ETIMEDOUT;
}

/* Parking dials port 0, which a policy that lists the allowed ports forbids. */
static struct words cause_of_failure(union inet_sockaddr dead_end)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    dead_end.in4.sin_port = 0;
    int error = connect_and_wait(fd, &dead_end);
    bool has_highest_ttl = kernel_option(fd, IPPROTO_IP, IP_TTL) == HIGHEST_TTL;
    close(fd);
    struct words cause;
    struct text text = text_in(cause.string, sizeof cause.string);
    if (error != ECONNREFUSED)
        text_printf(&text,
                    "a firewall, proxy or per-port policy answers for port 0 of this host (%s). "
                    "Let connects to that port through",
                    error ? strerror(error) : "it accepts");
    else if (has_highest_ttl)
        text_add(&text, "the default TTL is 255, and TCP_MD5SIG does not make up for it. Lower "
                        "net.ipv4.ip_default_ttl");
    else
        text_add(&text, "the kernel or a firewall does not let a handshake go unanswered. gVisor "
                        "is such a kernel");
    return cause;
}

/* Goes through one recovery as the library would: a refusal, a wait, and then a connection. */
static bool try_recovery(int server, int client)
{
    union inet_sockaddr address = {
        .in4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    int error = kernel_bind(server, &address.any, sizeof address.in4);
    if (!error && socket_local_address(server, &address))
        error = connect_and_wait(client, &address);
    if (error != ECONNREFUSED) {
        printf("The host was not tried, since loopback gives no refusal (%s).\n", strerror(error));
        return true;
    }
    struct parking parking = {0};
    int64_t now_ns = clock_now_ns();
    bool works =
        parking_begin(&parking, client, &address, &(struct tuning){0}, now_ns, now_ns + MINUTE) &&
        kernel_poll(client, POLLIN | POLLOUT, STILLNESS_NS) == 0;
    socket_disconnect(client);
    parking_end(&parking, client);
    if (!works || listen(server, 1) != 0 || connect_and_wait(client, &address) != 0) {
        printf("This host cannot park a socket between attempts, so connects lose their "
               "retries:\n%s.\n",
               cause_of_failure(address).string);
        return false;
    }
    puts("This host can park a socket between attempts.");
    if (kernel_option(server, IPPROTO_IP, IP_TTL) == HIGHEST_TTL)
        puts("Its default TTL is 255, though, so a connection that had to wait loses segmentation\n"
             "offload. Lower net.ipv4.ip_default_ttl if that matters.");
    return true;
}

static void enter_network_of(pid_t pid)
{
    if (proc_entry_is_shared(pid, "ns/net"))
        return;
    int fd = open(proc_path(pid, "ns/net").string, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) != 0)
        printf("Its network cannot be entered (%s), so this one is tried.\n", strerror(errno));
    if (fd >= 0)
        close(fd);
}

bool examine_host(pid_t pid)
{
    if (pid)
        enter_network_of(pid);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool works = try_recovery(server, client);
    close(client);
    close(server);
    return works;
}
