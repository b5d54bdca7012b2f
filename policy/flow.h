/* One direction of a connection under fault rules: what has passed, and what may pass next. */
#pragma once

#include "policy/config/fault.h"

#include <stdatomic.h>

/* What the rules drew for the next call that moves bytes. A call that moves none hands it on. */
struct draw {
    struct fault fault;
    int64_t due_ns; /* when its latency ends; 0 until that has begun */
    uint32_t rules_version;
    bool has_failure; /* these two say what has been drawn, even if it came out as no fault */
    bool has_latency;
    bool is_counted;
};

/* For a look at the lasting rules that uses up no other rule's draw. */
#define NOTHING_TO_DRAW (&(struct draw){.has_failure = true, .has_latency = true})

/* Starts as all zero. Threads share it without a lock. */
struct flow {
    _Atomic int64_t passed;        /* bytes, since a rule with `bytes` began to cover it */
    _Atomic int64_t paid_until_ns; /* when those under `bandwidth` will have taken their time */
    _Atomic uint32_t draws;
    _Atomic bool keeps_draw;
    struct draw kept;
};

struct draw flow_take_draw(struct flow *flow);
void flow_keep_draw(struct flow *flow, const struct draw *draw);

/* When `bandwidth` next lets bytes pass; 0 if it does now. */
int64_t flow_held_until_ns(const struct flow *flow, int64_t now_ns);

/* How many it lets pass then: at least one. */
int64_t flow_allowance(const struct flow *flow, int64_t bandwidth, int64_t now_ns);

void flow_pay(struct flow *flow, int64_t bandwidth, int64_t bytes, int64_t now_ns);
