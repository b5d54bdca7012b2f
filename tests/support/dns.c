#include "tests/support/dns.h"

#include "tests/support/clock.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <string.h>

struct message {
    union {
        HEADER header;
        unsigned char bytes[2048];
    };
    size_t size;
};

static void append(struct message *message, const void *data, size_t size)
{
    memcpy(message->bytes + message->size, data, size);
    message->size += size;
}

/* Drops all that follows the question, and returns the record type it asks for. */
static int keep_question(struct message *message)
{
    size_t name_end = sizeof(HEADER) + strlen((char *)message->bytes + sizeof(HEADER)) + 1;
    message->size = name_end + NS_QFIXEDSZ;
    message->header.arcount = 0;
    return message->bytes[name_end] << 8 | message->bytes[name_end + 1];
}

static void append_record(struct message *message, int type, const void *data, size_t size)
{
    /* The question's name by reference, the type, the class, no time to live, the length. */
    unsigned char head[] = {NS_CMPRSFLGS, sizeof(HEADER), 0, type, 0, ns_c_in, 0, 0, 0, 0, 0, size};
    append(message, head, sizeof head);
    append(message, data, size);
    message->header.ancount = htons(ntohs(message->header.ancount) + 1);
}

static void append_answers(struct message *message, int type, char *addresses)
{
    for (const char *ip; (ip = strsep(&addresses, " "));) {
        struct address address = address_of(ip, 0);
        if (type == ns_t_a && address.any.sa_family == AF_INET)
            append_record(message, type, &address.v4.sin_addr, sizeof address.v4.sin_addr);
        if (type == ns_t_aaaa && address.any.sa_family == AF_INET6)
            append_record(message, type, &address.v6.sin6_addr, sizeof address.v6.sin6_addr);
    }
}

static void turn_into_reply(struct message *message, struct dns *dns, enum dns_fault fault)
{
    int type = keep_question(message);
    message->header.qr = message->header.aa = message->header.ra = 1;
    message->header.rcode = fault;
    if (fault == DNS_HEALTHY)
        append_answers(message, type, text("%s", dns->answers[dns->answer_in_use]));
}

static enum dns_fault current_fault(const struct dns_plan *plan, long long first_query_ms)
{
    bool over = plan->fault_ms && ms_since(first_query_ms) >= plan->fault_ms;
    return over || plan->fault == DNS_DOWN ? DNS_HEALTHY : plan->fault;
}

static void answer_queries(struct dns *dns, int fd)
{
    for (long long first_query_ms = 0;;) {
        struct message message = {0};
        struct address client = {.size = sizeof client.v6};
        MUST(recvfrom(fd, message.bytes, NS_PACKETSZ, 0, &client.any, &client.size));
        if (dns->queries++ == 0)
            first_query_ms = now_ms();
        enum dns_fault fault = current_fault(&dns->plan, first_query_ms);
        if (fault == DNS_SILENT)
            continue;
        turn_into_reply(&message, dns, fault);
        sendto(fd, message.bytes, message.size, 0, &client.any, client.size);
    }
}

static void serve(void *state)
{
    struct dns *dns = state;
    if (dns->plan.fault == DNS_DOWN) {
        if (!dns->plan.fault_ms)
            return;
        AWAIT(kernel_count("Udp", "NoPorts") > 0);
        sleep_ms(dns->plan.fault_ms);
    }
    int fd = socket_for(LOOPBACK, SOCK_DGRAM);
    bind_to(fd, LOOPBACK, NS_DEFAULTPORT);
    dns->listening = true;
    answer_queries(dns, fd);
}

struct dns *start_dns(struct dns_plan plan)
{
    struct dns *dns = shared_memory(sizeof *dns);
    dns->plan = plan;
    change_dns_answer(dns, plan.addresses ? plan.addresses : LOOPBACK);
    dns->pid = start_fixture(serve, dns);
    AWAIT(plan.fault == DNS_DOWN || dns->listening);
    return dns;
}

void change_dns_answer(struct dns *dns, const char *addresses)
{
    int spare = !dns->answer_in_use;
    snprintf(dns->answers[spare], sizeof dns->answers[spare], "%s", addresses);
    dns->answer_in_use = spare;
}
