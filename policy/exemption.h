/* The failures that are left alone, because a retry would harm the program or only delay it. */
#pragma once

#include "policy/policy.h"
#include "policy/reason.h"
#include "policy/target.h"

/* What the interceptor found out about a call. */
struct circumstances {
    bool is_stream;
    bool is_unrepeatable;  /* a corked, zero-copy or Fast Open send */
    bool has_next_address; /* the program has another usable address to try */
    bool lookups_unseen;   /* so ::1 may be the first address of localhost */
    bool is_own_name;      /* a lookup of this machine's host name */
};

/* Errors that no setting and no hook may retry. */
bool is_never_retried(enum call_kind kind, const struct circumstances *circumstances, int error);

/* Why no failure to this destination is retried, or REASON_NONE. */
enum reason destination_exemption(const struct destination *destination,
                                  const struct circumstances *circumstances,
                                  const struct policy *policy, enum match match);

/* Whether the error only says that this host has no IPv6. */
bool means_no_ipv6(const struct destination *destination, enum match match, int error);
