/* The values that govern one call's retries. */
#pragma once

#include "policy/base/error.h"
#include "policy/base/number.h"

/* A setting that is `off` never comes due, which is the same as having no bound. */
#define OFF UNLIMITED

enum backoff_shape {
    BACKOFF_EXPONENTIAL,
    BACKOFF_FIXED,
    BACKOFF_LINEAR,
    BACKOFF_RANDOM
};
enum jitter {
    JITTER_NONE,
    JITTER_EQUAL,
    JITTER_FULL,
    JITTER_DECORRELATED
};
enum addresses {
    ADDRESSES_LAST,
    ADDRESSES_EACH
};

enum {
    MAX_DELAYS = 16
};

struct delays {
    int64_t count;
    int64_t each_ns[MAX_DELAYS];
};

enum failover {
    FAILOVER_AUTO,
    FAILOVER_POOL,
    FAILOVER_OFF
};

enum ready_mode {
    READY_AUTO,
    READY_ALWAYS,
    READY_OFF,
    READY_POSTGRES,
    READY_REDIS,
    READY_HTTP,
    READY_DURATION
};

/* How to tell that a server which accepts is also ready. */
struct readiness {
    int64_t mode; /* enum ready_mode */
    int64_t duration_ns;
    char http_path[112];
};

struct policy {
    int64_t attempts;
    int64_t deadline_ns;
    int64_t backoff; /* enum backoff_shape */
    struct delays delay;
    int64_t max_delay_ns;
    int64_t
        unready_max_delay_ns; /* if greater: a refusal may be nearly free, but an answer is not */
    int64_t multiplier;       /* in millionths */
    int64_t jitter;           /* enum jitter */
    struct error_edit on;     /* once resolved, `added` holds the errors that are retried */
    int64_t attempt_timeout_ns;
    int64_t addresses; /* enum addresses */
    int64_t failover;  /* enum failover */
    struct readiness ready;
    int64_t startup_ns;
    int64_t resolve_ns;
    int64_t breaker;
    int64_t cooldown_ns;
    int64_t rate;
};

/* Indexes policy_keys. */
enum policy_key {
    KEY_ATTEMPTS,
    KEY_DEADLINE,
    KEY_BACKOFF,
    KEY_DELAY,
    KEY_MAX_DELAY,
    KEY_MULTIPLIER,
    KEY_JITTER,
    KEY_ON,
    KEY_ATTEMPT_TIMEOUT,
    KEY_ADDRESSES,
    KEY_FAILOVER,
    KEY_READY,
    KEY_STARTUP,
    KEY_RESOLVE,
    KEY_BREAKER,
    KEY_COOLDOWN,
    KEY_RATE,
    POLICY_KEY_COUNT
};

/* The keys that one source (a rule, or a family of variables) sets. */
struct policy_layer {
    unsigned given; /* a bit for each enum policy_key */
    struct policy values;
};

static inline bool layer_sets(const struct policy_layer *layer, enum policy_key key)
{
    return layer->given >> key & 1;
}
