/* What an executable file is, read from its first bytes. Nothing is run. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum executable_format {
    EXECUTABLE_ELF,
    EXECUTABLE_SCRIPT, /* it starts with #! */
    EXECUTABLE_OTHER
};

struct executable {
    enum executable_format format;
    /* The dynamic linker, or the whole #! line. Empty for a static program. */
    char interpreter[PATH_MAX];
    unsigned machine; /* an EM_* number */
    unsigned bits;
    bool is_go;
    bool has_shared_asan; /* it needs AddressSanitizer's runtime as a library */
};

/* False, with errno, if the file cannot be read. */
bool executable_read(const char *path, struct executable *executable);

/* Such as "32-bit x86". */
const char *executable_machine_name(const struct executable *executable);
