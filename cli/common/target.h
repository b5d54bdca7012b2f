/* A destination as people write one on a command line. */
#pragma once

#include "policy/base/destination.h"
#include "policy/base/url.h"

struct target {
    struct destination destination; /* of a connect; its port is 0 if nothing tells it */
    char scheme[URL_SCHEME_SIZE];   /* in lower case; "" unless it was a URL */
    struct span path;               /* of a URL, with its query; it points into the text */
};

/* HOST, HOST:PORT, [V6]:PORT, unix:PATH, /PATH or a URL. */
bool target_parse(const char *given, struct target *target);
