/* fnmatch with no flags in the C locale. The real one allocates in other locales. */
#pragma once

#include <stdbool.h>

/* Takes time in proportion to the product of the two lengths at worst, and constant stack. */
bool glob_matches(const char *glob, const char *string);
