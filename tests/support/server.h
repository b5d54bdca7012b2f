/*
 * A TCP server in a process of its own. A thread would not do: its waits would drive the
 * library's timers, and its sends would show in the report.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#define GREETING "hello"

enum server_manner {
    SERVER_GREETS, /* sends GREETING and keeps the connection open */
    SERVER_ECHOES, /* one connection at a time */
    SERVER_RESETS,
};

struct server_plan {
    const char *ip; /* LOOPBACK unless given */
    int port;       /* PORT unless given */
    int late_ms;    /* listen only this long after the network's first refused handshake */
    enum server_manner manner;
};

struct server {
    struct server_plan plan;
    pid_t pid;
    atomic_bool listening;
    atomic_int accepts; /* counted before the connection is answered */
};

/* Returns once it listens, unless it is late. It ends with the test if not stopped. */
struct server *start_server(struct server_plan plan);
/* A server that greets on DESTINATION. */
struct server *start_late_server(int late_ms);
void stop_server(struct server *server);
/* Reads GREETING, blocking or not, which proves that the connection is real. */
void expect_greeting(int fd);
