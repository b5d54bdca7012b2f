/* The real servers that the programs talk to. Each listens on 127.0.0.1 alone. */
#pragma once

#include <stdbool.h>

#define SERVICE_PORT "7000"
/* What every client prints once it has had a real answer from its server. */
#define ANSWER "answer-42"

struct service {
    const char *prepare; /* shell commands that make what the server and its clients need */
    const char *serve;   /* the server, in the foreground, run as an ordinary user */
    const char *ready;   /* what it prints once it serves */
    /* It answers "starting up" at first, which is no error to retry, so a firewall hides it. */
    bool listens_before_ready;
};

extern const struct service nginx_service;
extern const struct service postgresql_service;
extern const struct service redis_service;
extern const struct service ssh_service;

void prepare_service(const struct service *service);
/* Returns once the server is ready. It ends with the test. */
void start_service(const struct service *service);
