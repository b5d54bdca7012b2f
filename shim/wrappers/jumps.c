/*
 * A signal handler may jump out of a lookup, as curl's does. Nothing else shows for certain that
 * the thread's later calls are no longer those of an NSS module.
 */
#include "shim/fd/lookup.h"
#include "shim/fd/real.h"

EXPORT void longjmp(jmp_buf place, int value)
{
    lookup_note_jump();
    REAL(longjmp)(place, value);
    __builtin_unreachable();
}

EXPORT void siglongjmp(sigjmp_buf place, int value)
{
    lookup_note_jump();
    REAL(siglongjmp)(place, value);
    __builtin_unreachable();
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
EXPORT void _longjmp(jmp_buf place, int value)
{
    lookup_note_jump();
    REAL(_longjmp)(place, value);
    __builtin_unreachable();
}

#ifdef __GLIBC__
EXPORT void __longjmp_chk(jmp_buf place, int value)
{
    lookup_note_jump();
    REAL(__longjmp_chk)(place, value);
    __builtin_unreachable();
}
#endif
/* NOLINTEND(bugprone-reserved-identifier) */
