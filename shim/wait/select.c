#include "shim/wait/select.h"

#include "shim/fd/first_attempt.h"
#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/fd/stream.h"
#include "shim/os/kernel.h"
#include "shim/wait/wait.h"

#include <errno.h>
#include <string.h>

/* The size of the kernel's descriptor table, when last read. It only grows, until a fork. */
static _Atomic int table_size;

static void take_table_size(void *context, struct span line)
{
    (void)context;
    uint64_t size;
    if (proc_file_take_field(&line, "FDSize:", 10, &size))
        table_size = (int)size;
}

/*
 * Programs pass getdtablesize() with sets of FD_SETSIZE bits, and get away with it because the
 * kernel reads no further than its table goes. Nor may we. Returns -1 if there is no telling.
 */
static int readable_limit(int limit)
{
    if (limit <= FD_SETSIZE || limit <= table_size)
        return limit;
    if (!proc_file_each_line("/proc/self/status", take_table_size, NULL) || table_size == 0)
        return -1;
    return (int)smaller(limit, table_size);
}

void select_reset_after_fork(void)
{
    table_size = 0;
}

static unsigned long *copy_of(const struct select_sets *sets, int which)
{
    return sets->storage + (size_t)which * sets->words;
}

static unsigned long programs_word(const struct select_sets *sets, int which, size_t word)
{
    return sets->programs[which] ? ((const unsigned long *)sets->programs[which])[word] : 0;
}

static unsigned long lowest_bit(unsigned long bits)
{
    return bits & -bits;
}

static int fd_of(size_t word, unsigned long bit)
{
    return (int)(word * SELECT_WORD_BITS) + __builtin_ctzl(bit);
}

/* A failed connect is readable as well as writable, so asking for both tells it from a success. */
static void fill_copies(struct select_sets *sets)
{
    for (int which = 0; which < SELECT_SET_COUNT; which++) {
        if (sets->programs[which])
            memcpy(copy_of(sets, which), sets->programs[which], sets->words * sizeof(long));
        else
            memset(copy_of(sets, which), 0, sets->words * sizeof(long));
        sets->copies[which] = sets->programs[which] ? (fd_set *)copy_of(sets, which) : NULL;
    }
    for (size_t word = 0; sets->programs[SELECT_WRITES] && word < sets->words; word++)
        for (unsigned long bits = copy_of(sets, SELECT_WRITES)[word]; bits; bits &= bits - 1)
            if (descriptor_is_watched(descriptor_find(fd_of(word, bits)))) {
                copy_of(sets, SELECT_READS)[word] |= lowest_bit(bits);
                sets->copies[SELECT_READS] = (fd_set *)copy_of(sets, SELECT_READS);
            }
}

static size_t storage_size(const struct select_sets *sets)
{
    return SELECT_SET_COUNT * sets->words * sizeof(long);
}

bool select_begin(struct select_sets *sets)
{
    int saved_errno = errno;
    sets->limit = readable_limit(sets->limit);
    sets->words = (size_t)(larger(sets->limit, 0) + SELECT_WORD_BITS - 1) / SELECT_WORD_BITS;
    sets->storage =
        sets->limit <= FD_SETSIZE ? sets->small_storage : kernel_allocate(storage_size(sets));
    errno = saved_errno;
    if (sets->limit < 0 || !sets->storage)
        return false;
    fill_copies(sets);
    return true;
}

static uint32_t event_of_set(int which)
{
    return which == SELECT_WRITES ? POLLOUT : which == SELECT_READS ? POLLIN : POLLPRI;
}

/* Returns when the first of their masks ends. */
static int64_t leave_out_masked(struct select_sets *sets)
{
    int64_t until_ns = UNLIMITED;
    for (int which = 0; which < SELECT_SET_COUNT; which++)
        for (size_t word = 0; word < sets->words; word++)
            for (unsigned long bits = copy_of(sets, which)[word]; bits; bits &= bits - 1)
                if (descriptor_masked_events(fd_of(word, bits), &until_ns) & event_of_set(which))
                    copy_of(sets, which)[word] &= ~lowest_bit(bits);
    return until_ns;
}

static int sleep_in_select(void *context, int64_t timeout_ns, const sigset_t *mask)
{
    struct select_sets *sets = context;
    struct timespec slice;
    fill_copies(sets);
    if (descriptors_masked > 0)
        timeout_ns = smaller(timeout_ns, wait_slice_until(leave_out_masked(sets)));
    return REAL(pselect)(sets->limit, sets->copies[SELECT_READS], sets->copies[SELECT_WRITES],
                         sets->copies[SELECT_EXCEPTIONS],
                         wait_slice_as_timespec(timeout_ns, &slice), mask);
}

static unsigned long hidden_bits(const struct select_sets *sets, size_t word, uint32_t disturbances)
{
    unsigned long readable = copy_of(sets, SELECT_READS)[word];
    unsigned long hidden = 0;
    for (unsigned long bits = readable | copy_of(sets, SELECT_WRITES)[word]; bits;
         bits &= bits - 1) {
        if (!(readable & lowest_bit(bits)))
            first_attempt_succeeded(descriptor_find(fd_of(word, bits)));
        if (connection_hides_event(fd_of(word, bits), disturbances))
            hidden |= lowest_bit(bits);
    }
    return hidden;
}

static int sift_select(void *context, int ready, uint32_t disturbances)
{
    (void)ready;
    struct select_sets *sets = context;
    int saved_errno = errno;
    int kept = 0;
    for (size_t word = 0; word < sets->words; word++) {
        unsigned long hidden = hidden_bits(sets, word, disturbances);
        for (int which = 0; which < SELECT_SET_COUNT; which++) {
            unsigned long *bits = &copy_of(sets, which)[word];
            *bits &= ~hidden & programs_word(sets, which, word);
            for (unsigned long left = *bits; left; left &= left - 1)
                if (stream_withheld_events(fd_of(word, left), event_of_set(which)) &
                    event_of_set(which))
                    *bits &= ~lowest_bit(left);
            kept += *bits ? __builtin_popcountl(*bits) : 0;
        }
    }
    errno = saved_errno;
    return kept;
}

static bool all_in_select(void *context, bool (*visit)(int fd))
{
    const struct select_sets *sets = context;
    for (size_t word = 0; word < sets->words; word++)
        for (unsigned long bits =
                 programs_word(sets, SELECT_READS, word) | programs_word(sets, SELECT_WRITES, word);
             bits; bits &= bits - 1)
            if (!visit(fd_of(word, bits)))
                return false;
    return true;
}

int select_finish(const struct wait *wait, int ready, struct select_sets *sets, int64_t *left_ns)
{
    ready = wait_finish(wait, ready,
                        (struct wait_method){sleep_in_select, sift_select, all_in_select, sets, 0},
                        left_ns);
    for (int which = 0; ready >= 0 && which < SELECT_SET_COUNT; which++)
        if (sets->programs[which])
            memcpy(sets->programs[which], copy_of(sets, which), sets->words * sizeof(long));
    if (sets->storage != sets->small_storage)
        kernel_free(sets->storage, storage_size(sets));
    return ready;
}
