/*
 * vfork returns twice on one stack, so no C function can stand in front of it. These few
 * instructions note the call, and then jump to libc's with the caller's frame untouched.
 */
#include "shim/core/process.h"
#include "shim/fd/real.h"

void *vfork_note_call(void);

__attribute__((used)) void *vfork_note_call(void)
{
    process_may_be_vfork_child = true;
    return real_symbol(REAL_vfork);
}

#if defined __x86_64__
#define BODY "endbr64; push %rax; call vfork_note_call; pop %rcx; jmp *%rax"
#elif defined __i386__
#define BODY "endbr32; sub $12, %esp; call vfork_note_call; add $12, %esp; jmp *%eax"
#elif defined __aarch64__
#define BODY                                                                          \
    "hint 34; stp x29, x30, [sp, -16]!; bl vfork_note_call; ldp x29, x30, [sp], 16; " \
    "mov x16, x0; br x16"
#endif

#ifdef BODY
__asm__(".pushsection .text; .globl vfork; .type vfork, %function; .p2align 4; vfork: " BODY
        "; .size vfork, . - vfork; .popsection");
#endif
