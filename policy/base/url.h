/* Finds the server in a URL, since that is how people have their destinations to hand. */
#pragma once

#include "policy/base/text.h"

#include <stdint.h>

enum {
    URL_SCHEME_SIZE = 32
};

struct url {
    char scheme[URL_SCHEME_SIZE]; /* in lower case, without a jdbc: before it or a +driver after */
    uint16_t usual_port;          /* of that scheme, or 0 */
    struct span host_port;        /* without a user and password */
    struct span path;             /* with its query, but no fragment */
};

/* Text that has no "://" is all `host_port`. */
struct url url_split(struct span text);

/* Leaves /run/db of unix:/run/db, and of unix:///run/db. */
bool url_take_unix_prefix(struct span *text);
