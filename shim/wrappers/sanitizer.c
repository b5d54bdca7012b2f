/*
 * A shared AddressSanitizer runtime ends the program if any library is loaded before it, lest that
 * library define malloc. This one does not, and says so through the runtime's hook for defaults.
 */
#include "shim/fd/real.h"

const char *__asan_default_options(void);

EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
