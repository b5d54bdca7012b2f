/* Loads the settings into `settings` just as the library would, and says what is wrong with them.
 */
#pragma once

#include "shim/core/settings.h"

/* Prints each complaint on stderr, and counts it in `*faults`. */
struct line_sink counted_complaints(int *faults);

enum missing_config {
    MISSING_CONFIG_IS_A_FAULT, /* and so is any variable that is of no use */
    MISSING_CONFIG_MAY_ARRIVE  /* for running a command: only bad rules and paths are faults */
};

/* The variables, and the RETRY_CONFIG file that they name. Returns the number of faults. */
int load_settings(enum missing_config missing);
