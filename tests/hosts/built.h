#pragma once

#include "tests/support/check/suite.h"

/* The full path of a file in the build folder. */
static inline const char *built(const char *name)
{
    return text("%s/%s", test_parameter("TEST_BUILD"), name);
}

#define LIBRARY built("libretryshim.so")
#define CLIENT built("hosts/client")
