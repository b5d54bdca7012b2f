/* One thing to wait for: where it is, how to tell that it is ready, and for how long to try. */
#pragma once

#include "cli/common/message.h"
#include "cli/common/target.h"
#include "policy/config/rule.h"
#include "policy/ready.h"

struct goal {
    struct target target;
    struct policy policy; /* of each dial */
    struct probe_login login;
    int64_t deadline_ns;   /* from the start of the wait */
    bool has_own_schedule; /* the user chose the delays */
    struct words label;    /* printable, and without a password or a query */
};

/* Needs the settings. False comes with a message. `program` is the one whose rules apply. */
bool goal_parse(struct goal *goal, const char *given, const struct program *program);
