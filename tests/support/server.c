#include "tests/support/server.h"

#include "tests/support/clock.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <string.h>
#include <unistd.h>

static void echo(int fd)
{
    char buffer[4096];
    for (ssize_t size; (size = read(fd, buffer, sizeof buffer)) > 0;)
        send(fd, buffer, size, MSG_NOSIGNAL);
    close(fd);
}

static void answer(int fd, enum server_manner manner)
{
    if (manner == SERVER_GREETS)
        send(fd, GREETING, strlen(GREETING), MSG_NOSIGNAL);
    else if (manner == SERVER_ECHOES)
        echo(fd);
    else
        close_with_reset(fd);
}

static void serve(void *state)
{
    struct server *server = state;
    if (server->plan.late_ms) {
        await_refusal();
        sleep_ms(server->plan.late_ms);
    }
    int listener = listen_on(server->plan.ip, server->plan.port);
    set_blocking(listener, true);
    server->listening = true;
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        server->accepts++;
        answer(fd, server->plan.manner);
    }
}

struct server *start_server(struct server_plan plan)
{
    struct server *server = shared_memory(sizeof *server);
    plan.ip = plan.ip ? plan.ip : LOOPBACK;
    plan.port = plan.port ? plan.port : PORT;
    server->plan = plan;
    server->pid = start_fixture(serve, server);
    AWAIT(plan.late_ms || server->listening);
    return server;
}

struct server *start_late_server(int late_ms)
{
    return start_server((struct server_plan){.late_ms = late_ms});
}

void stop_server(struct server *server)
{
    stop_fixture(server->pid);
}

void expect_greeting(int fd)
{
    char received[sizeof GREETING] = "";
    EXPECT_EQ(poll_one(fd, POLLIN, PATIENCE_MS), POLLIN);
    MUST(recv(fd, received, strlen(GREETING), 0));
    EXPECT_TEXT(received, GREETING);
}
