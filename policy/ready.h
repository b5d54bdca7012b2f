/*
 * Tells a server that is ready from one that only accepts, by the first bytes of a connection:
 * either the program's own opening and the answer to it, or a probe of ours.
 */
#pragma once

#include "policy/base/destination.h"
#include "policy/config/policy.h"

enum {
    MAX_OPENING_BYTES = 4096,
    /* Holds any probe that has no login. */
    PROBE_REQUEST_SIZE = 512,
    PROBE_WITH_LOGIN_SIZE = 1024
};

enum opening {
    OPENING_UNSAFE,               /* never sent again, whatever is added to it */
    OPENING_INCOMPLETE,           /* empty, or the start of one below: not repeatable so far */
    OPENING_POSTGRES_NEGOTIATION, /* SSLRequest or GSSENCRequest */
    OPENING_POSTGRES_STARTUP,
    OPENING_TLS,            /* one record that holds one ClientHello */
    OPENING_SSH,            /* the identification line */
    OPENING_REDIS,          /* whole commands, to be sent again only if each was turned away */
    OPENING_REDIS_PREAMBLE, /* only commands that set the connection up, such as AUTH */
    OPENING_REDIS_UNSAFE    /* may follow a PING of ours, but is never sent again */
};

enum ready_verdict {
    READY_YES,
    READY_NOT_YET,
    READY_NEEDS_MORE /* bytes of the answer */
};

/* What a URL adds to a probe. Each member may be NULL. */
struct probe_login {
    const char *user;
    const char *database;          /* PostgreSQL */
    const char *password;          /* Redis, which hides that it is loading from a stranger */
    const char *basic_credentials; /* HTTP, in base64 */
};

/* `sent` is all that the program has sent, of which at most MAX_OPENING_BYTES are read. */
enum opening opening_classify(struct span sent);

/* Whether to send it again when the connection ends with no answer, so that it may have run. */
bool opening_is_repeatable(enum opening opening);

/* For Redis, READY_NOT_YET means that `answer` is one refusal for each command, and no more. */
enum ready_verdict opening_judge_answer(enum opening opening, struct span sent, struct span answer);

/* Returns the length: 0 if the mode sends nothing, or it does not fit. `login` may be NULL. */
size_t probe_request(const struct readiness *ready, const struct destination *destination,
                     const struct probe_login *login, char *buffer, size_t size);

enum ready_verdict probe_judge_answer(enum ready_mode mode, struct span answer);
