/* A DNS server on 127.0.0.1, in a process of its own, that has one answer for every name. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

/* Those that are replies have the value of their response code. */
enum dns_fault {
    DNS_HEALTHY = 0,
    DNS_SERVFAIL = 2,
    DNS_NXDOMAIN = 3,
    DNS_REFUSED = 5,
    DNS_SILENT = 16,
    DNS_DOWN, /* the port is closed */
};

struct dns_plan {
    enum dns_fault fault;
    int fault_ms;          /* how long it lasts after the first query; for ever unless given */
    const char *addresses; /* separated by spaces; LOOPBACK unless given */
};

struct dns {
    struct dns_plan plan;
    pid_t pid;
    atomic_bool listening;
    atomic_int queries;
    atomic_int answer_in_use;
    char answers[2][512];
};

struct dns *start_dns(struct dns_plan plan);
void change_dns_answer(struct dns *dns, const char *addresses);
