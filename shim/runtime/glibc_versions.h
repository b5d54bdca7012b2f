/*
 * glibc 2.34 moved the dl functions into libc under new versions. Asking for the first ones lets
 * the library load on the old systems that vendor binaries run on.
 */
#pragma once

#include <dlfcn.h>

#if defined __GLIBC__ && defined __x86_64__
#define FIRST_DL_VERSION "GLIBC_2.2.5"
#define FIRST_DLOPEN_VERSION FIRST_DL_VERSION
#elif defined __GLIBC__ && defined __aarch64__
#define FIRST_DL_VERSION "GLIBC_2.17"
#define FIRST_DLOPEN_VERSION FIRST_DL_VERSION
#elif defined __GLIBC__ && defined __i386__
#define FIRST_DL_VERSION "GLIBC_2.0"
#define FIRST_DLOPEN_VERSION "GLIBC_2.1"
#endif

#ifdef FIRST_DL_VERSION
__asm__(".symver dlsym, dlsym@" FIRST_DL_VERSION);
__asm__(".symver dlerror, dlerror@" FIRST_DL_VERSION);
__asm__(".symver dlopen, dlopen@" FIRST_DLOPEN_VERSION);
#endif
