#include "tests/support/network.h"

#include "tests/support/clock.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void add_link(void)
{
    must_run("ip link add name " LINK " type veth peer name far && ip link set dev far up && "
             "ip address add " NEAR_IP "/24 dev " LINK " && ip link set dev " LINK " up");
    set_sysctl("ipv4/neigh/" LINK "/retrans_time_ms", "30");
}

void add_address(const char *ip)
{
    must_run(text("ip address add %s dev lo", ip));
}

static void change_chain(const char *chain, const char *change)
{
    must_run(text("nft 'add table inet test; "
                  "add chain inet test %s { type filter hook %s priority 0; }; %s'",
                  chain, chain, change));
}

void add_rule(const char *chain, const char *rule)
{
    change_chain(chain, text("add rule inet test %s %s", chain, rule));
}

void remove_rules(const char *chain)
{
    change_chain(chain, text("flush chain inet test %s", chain));
}

static const char *syn_to(int port)
{
    return text("tcp dport %d tcp flags & (syn | ack) == syn", port);
}

void treat_first(int count, int port, const char *verdict)
{
    add_rule("input", text("%s numgen inc mod 1000000 < %d %s", syn_to(port), count, verdict));
}

void refuse_first(int count, int port)
{
    treat_first(count, port, "reject with tcp reset");
}

int listen_after_refusals(int count, int port)
{
    refuse_first(count, port);
    return listen_on(LOOPBACK, port);
}

void silence(int port)
{
    add_rule("input", text("tcp dport %d drop", port));
}

void count_attempts(int port)
{
    change_chain("output", text("add counter inet test port%d; "
                                "add rule inet test output %s counter name port%d",
                                port, syn_to(port), port));
}

static int packets_listed(const char *object)
{
    const char *packets = strstr(must_run(text("nft list %s", object)), "packets");
    EXPECT(packets);
    return (int)strtol(packets + strlen("packets"), NULL, 10);
}

int attempts_seen(int port)
{
    return packets_listed(text("counter inet test port%d", port));
}

int packets_counted(const char *chain)
{
    return packets_listed(text("chain inet test %s", chain));
}

/* Each protocol has a line of names and then a line of values, both after "Protocol:". */
int kernel_count(const char *protocol, const char *name)
{
    const char *heading = text("\n%s:", protocol);
    char *names = strstr(text("\n%s", read_file("/proc/net/snmp")), heading);
    EXPECT(names);
    char *values = strstr(names + 1, heading);
    EXPECT(values);
    *values++ = '\0';
    for (const char *word; (word = strsep(&names, " "));) {
        const char *value = strsep(&values, " ");
        if (value && strcmp(word, name) == 0)
            return (int)strtol(value, NULL, 10);
    }
    FAIL("the kernel has no count %s %s", protocol, name);
}

void await_refusal(void)
{
    AWAIT(kernel_count("Tcp", "AttemptFails") > 0);
}

void set_sysctl(const char *path_under_net, const char *value)
{
    write_file(text("/proc/sys/net/%s", path_under_net), value);
}
