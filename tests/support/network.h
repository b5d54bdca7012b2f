/* Shapes the test's own network with ip and nft, and reads the kernel's counts of it. */
#pragma once

/* The two ends of a link that add_link() makes. Nothing has the far address until you add it. */
#define LINK "near"
#define NEAR_IP "10.9.0.1"
#define FAR_IP "10.9.0.2"

/* A veth pair, on which a search for a missing neighbour fails within about 100 ms. */
void add_link(void);
/* Makes an address local, and so reachable. */
void add_address(const char *ip);

/* Adds an nft rule to the "input" or "output" chain. */
void add_rule(const char *chain, const char *rule);
void remove_rules(const char *chain);
/* Applies an nft verdict to the first few SYNs that arrive at the port. */
void treat_first(int count, int port, const char *verdict);
/* A server that is late by a count of attempts rather than by the clock. */
void refuse_first(int count, int port);
/* A listener on LOOPBACK behind refuse_first. */
int listen_after_refusals(int count, int port);
/* The port gives no answer at all. */
void silence(int port);

/* Counts the SYNs sent to a port, retransmissions included. The count outlives the scenario. */
void count_attempts(int port);
int attempts_seen(int port);

/* The packets that have met a rule with "counter" in it. */
int packets_counted(const char *chain);

/* A figure from /proc/net/snmp, such as ("Tcp", "PassiveOpens"). */
int kernel_count(const char *protocol, const char *name);
/* Returns once some handshake has been refused, which is how a late server knows it is late. */
void await_refusal(void);
void set_sysctl(const char *path_under_net, const char *value);
