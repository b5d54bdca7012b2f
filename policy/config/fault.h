/* Fault rules: which attempts they strike, and with what. */
#pragma once

#include "policy/base/destination.h"
#include "policy/base/hash.h"
#include "policy/base/number.h"

/* Failures that are not errors. They share the errors' number line, above all of them. */
enum {
    FAILURE_HANG = 1000,
    FAILURE_SHORT,
    FAILURE_RESET,
    FAILURE_EOF,
    FAILURE_STALL,
    FAILURE_DOWN,
    FAILURE_LAST = FAILURE_DOWN
};

enum {
    TRANSFER_CALLS = 1 << CALL_SEND | 1 << CALL_RECV,
    MAX_FAILURES = 16,
    FAULT_KEY_COUNT = 10
};

struct failures {
    int count;
    int each[MAX_FAILURES];
};

struct duration_range {
    int64_t low_ns;
    int64_t high_ns;
};

struct fault_spec {
    struct failures failures;
    struct duration_range latency;
    int64_t bandwidth; /* bytes a second; 0 for no limit */
    int64_t after_bytes;
    int64_t chance; /* in millionths */
    int64_t first;
    int64_t every;
    int64_t after_ns;
    int64_t for_ns;
    int64_t period_ns;
    bool calls_are_named; /* the rule has `call` */
};

/* What strikes one attempt. All zero is no fault. */
struct fault {
    int64_t latency_ns;
    int failure;      /* an error or a FAILURE_* */
    int64_t fraction; /* of a short transfer that passes, in millionths */
};

void fault_spec_init(struct fault_spec *spec);

bool failures_parse(struct span text, struct failures *failures);
void failures_format(struct text *text, const struct failures *failures);
const char *failure_name(int failure);

/* The calls, as bits, that a rule without `call` strikes. */
unsigned fault_spec_natural_calls(const struct fault_spec *spec);

/* Why the rule could never strike as written, or NULL if it is sound. */
const char *fault_spec_flaw(const struct fault_spec *spec, unsigned calls);

bool fault_spec_has(const struct fault_spec *spec, int failure);

/* Whether the rule draws once for a connection, and then stays, instead of once for each call. */
bool fault_spec_is_lasting(const struct fault_spec *spec);

bool fault_window_is_open(const struct fault_spec *spec, int64_t process_age_ns);

/* The age at which the window next opens or closes, or UNLIMITED. */
int64_t fault_window_next_change_ns(const struct fault_spec *spec, int64_t process_age_ns);

/*
 * Adds one rule's draw to `fault`: latencies add, and an earlier failure stays. `ordinal` counts
 * the rule's matching attempts from 1; with `seed` it decides the draw, so that a run repeats
 * however its threads and processes interleave. False if the triggers spare the attempt.
 */
bool fault_draw(const struct fault_spec *spec, enum call_kind kind, uint64_t seed, int64_t ordinal,
                struct fault *fault);
