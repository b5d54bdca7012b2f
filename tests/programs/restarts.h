/* What the tests of servers that accept before they are ready have in common. */
#pragma once

#include "tests/programs/services.h"
#include "tests/support/check/sandbox.h"
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/process.h"

#include <stdlib.h>
#include <string.h>

#define PRELOADED "env RETRY_DEADLINE=30s LD_PRELOAD=\"$TEST_BUILD/libretryshim.so\" "
#define CLIENTS "\"$TEST_SOURCE/tests/programs/clients\""
#define MAKE_CERTIFICATE                                                                      \
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=db " \
    "-keyout tls.key -out tls.crt"
