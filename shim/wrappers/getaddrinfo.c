#include "shim/known_names.h"
#include "shim/lifecycle.h"
#include "shim/lookup.h"
#include "shim/real.h"

#include <errno.h>

struct question {
    const char *name;
    const char *service;
    const struct addrinfo *hints;
    struct addrinfo **result;
};

static int ask(void *context)
{
    const struct question *question = context;
    int code =
        REAL(getaddrinfo)(question->name, question->service, question->hints, question->result);
    return code == EAI_SYSTEM && errno > 0 ? errno : code;
}

static void read_answer(void *context, struct answer *answer)
{
    const struct question *question = context;
    lookup_read_addrinfo(*question->result, answer);
}

static void discard(void *context)
{
    const struct question *question = context;
    freeaddrinfo(*question->result);
    *question->result = NULL;
}

/* No name at all means both loopback addresses, which the program will try in turn. */
static int look_up_loopback(struct question *question)
{
    int code = REAL(getaddrinfo)(NULL, question->service, question->hints, question->result);
    if (code == 0 && shim_is_active()) {
        struct answer answer = {0};
        read_answer(question, &answer);
        known_names_remember("localhost", &answer);
    }
    return code;
}

EXPORT int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **result)
{
    static const struct lookup_method method = {ask, read_answer, discard};
    struct question question = {name, service, hints, result};
    int flags = hints ? hints->ai_flags : 0;
    if (!name && !(flags & AI_PASSIVE))
        return look_up_loopback(&question);
    if ((flags & AI_NUMERICHOST) || !lookup_is_ours(name))
        return REAL(getaddrinfo)(name, service, hints, result);
    int error = lookup_with_retries(name, &method, &question);
    if (error <= 0)
        return error;
    errno = error;
    return EAI_SYSTEM;
}
