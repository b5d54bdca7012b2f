/* A test that cannot apply here says so, and why. */
#pragma once

#include <stdbool.h>

#ifdef __GLIBC__
#define ON_GLIBC true
#else
#define ON_GLIBC false
#endif

#ifdef __SANITIZE_THREAD__
#define UNDER_TSAN true
#else
#define UNDER_TSAN false
#endif

#ifdef __SANITIZE_ADDRESS__
#define UNDER_SANITIZER true
#else
#define UNDER_SANITIZER UNDER_TSAN
#endif

/* Whether the host runs under this emulator or checker, such as "qemu" or "valgrind". */
bool running_under(const char *tool);
/* Ends the test, which is then counted apart and listed with the reason. */
void leave_out_if(bool condition, const char *reason);

/* The library must be able to keep a socket waiting between attempts. */
void require_parking(void);
/* Raises the limit on open files as far as is useful, and returns it. */
int require_descriptors(int count);

/* Defined once by the scenario host and once for Check. */
_Noreturn void end_left_out_test(const char *reason);
