/* Outages that are not a reset on loopback: the client is across a veth from its server. */
#pragma once

struct outage {
    const char *address; /* that the client is given */
    const char *begin;   /* shell commands; $ROUTER runs one on the server's side */
    const char *end;
};

extern const struct outage rejecting_router;
extern const struct outage router_without_route;
extern const struct outage missing_neighbour;
extern const struct outage dropped_packets;
extern const struct outage missing_nat_rule;

/* The present network, and any server in it, stays behind as the router's. */
void begin_outage(const struct outage *outage);
void end_outage(const struct outage *outage);
