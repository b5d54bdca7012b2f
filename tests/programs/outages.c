#include "tests/programs/outages.h"

#include "tests/programs/services.h"
#include "tests/support/expect.h"
#include "tests/support/network.h"
#include "tests/support/process.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define CLUSTER_IP "10.96.0.1"
#define ABSENT_IP "10.9.0.3"

/* The services listen on loopback, and trust only that. */
#define PUBLISH(address)                                                             \
    "$ROUTER nft 'add rule ip router before ip daddr " address " dnat to 127.0.0.1;" \
    "add rule ip router source ip protocol tcp snat to 127.0.0.1'"
#define FILTER(verdict) "$ROUTER nft add rule ip router filter tcp dport " SERVICE_PORT " " verdict
#define UNFILTER "$ROUTER nft flush chain ip router filter"

const struct outage rejecting_router = {FAR_IP, PUBLISH(FAR_IP) "&&" FILTER("reject"), UNFILTER};

const struct outage dropped_packets = {FAR_IP, PUBLISH(FAR_IP) "&&" FILTER("drop"), UNFILTER};

const struct outage router_without_route = {CLUSTER_IP, "true", PUBLISH(CLUSTER_IP)};

const struct outage missing_neighbour = {ABSENT_IP, PUBLISH(ABSENT_IP),
                                         "$ROUTER ip address add " ABSENT_IP "/24 dev far"};

/* As on a Kubernetes node: attempts from before the rule are tracked, and stay untranslated. */
const struct outage missing_nat_rule = {
    CLUSTER_IP,
    PUBLISH(FAR_IP) "&& nft 'add table ip node; "
                    "add chain ip node out { type nat hook output priority 0; }; "
                    "add rule ip node out ip daddr 10.96.0.2 dnat to " FAR_IP "'",
    "nft add rule ip node out ip daddr " CLUSTER_IP " dnat to " FAR_IP};

static void hold_network(void *unused)
{
    (void)unused;
    pause();
}

void begin_outage(const struct outage *outage)
{
    pid_t router = start_fixture(hold_network, NULL);
    set_sysctl("ipv4/conf/all/route_localnet", "1");
    set_sysctl("ipv4/ip_forward", "1");
    must_run("nft 'add table ip router;"
             "add chain ip router before { type nat hook prerouting priority -100; };"
             "add chain ip router filter { type filter hook input priority 0; };"
             "add chain ip router source { type nat hook input priority 100; }'");

    MUST(unshare(CLONE_NEWNET));
    setenv("ROUTER", text("nsenter --target %d --net", router), 1);
    add_link();
    must_run(text("ip link set dev lo up && ip link set dev far netns %d && "
                  "$ROUTER ip address add " FAR_IP
                  "/24 dev far && $ROUTER ip link set dev far up &&"
                  "ip route add default via " FAR_IP,
                  router));
    must_run(outage->begin);
}

void end_outage(const struct outage *outage)
{
    must_run(outage->end);
}
