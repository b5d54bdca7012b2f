/*
 * Reads one input as what a program sent and, after the first 0xff, what a server answered. Beyond
 * not crashing, no decision may depend on how the bytes were cut into packets.
 */
#undef NDEBUG

#include "policy/ready.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* In memory of exactly its size, so that ASan sees any overrun. */
static struct span copy_of(const void *bytes, size_t length)
{
    char *copy = malloc(length);
    assert(copy);
    return (struct span){memcpy(copy, bytes, length), length};
}

static void check_prefixes(struct span sent, enum opening opening, struct span answer)
{
    for (size_t length = 0; length < sent.length; length++) {
        enum opening earlier = opening_classify((struct span){sent.start, length});
        assert(earlier != OPENING_UNSAFE || opening == OPENING_UNSAFE);
        assert(earlier != OPENING_REDIS_UNSAFE || opening == earlier || opening == OPENING_UNSAFE);
    }
    enum ready_verdict verdict = opening_judge_answer(opening, sent, answer);
    assert(verdict != READY_NOT_YET || opening == OPENING_REDIS || opening_is_repeatable(opening));
    for (size_t length = 0; length < answer.length; length++) {
        struct span part = {answer.start, length};
        assert(opening_judge_answer(opening, sent, part) != READY_YES || verdict == READY_YES);
        for (enum ready_mode mode = READY_POSTGRES; mode <= READY_DURATION; mode++) {
            enum ready_verdict earlier = probe_judge_answer(mode, part);
            assert(earlier == READY_NEEDS_MORE || earlier == probe_judge_answer(mode, answer));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *cut = memchr(data, 0xff, size);
    if (!cut)
        return 0;
    struct span sent = copy_of(data, (size_t)(cut - data));
    struct span answer = copy_of(cut + 1, size - sent.length - 1);
    check_prefixes(sent, opening_classify(sent), answer);
    free((char *)sent.start);
    free((char *)answer.start);
    return 0;
}
