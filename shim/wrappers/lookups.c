/* getaddrinfo, and the gethostbyname family. */
#include "shim/core/known_names.h"
#include "shim/fd/blocking.h"
#include "shim/fd/lookup.h"
#include "shim/fd/real.h"
#include "shim/wrappers/lifecycle.h"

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
    if ((flags & AI_NUMERICHOST) || !lookup_is_ours(name) || !shim_is_active())
        return REAL(getaddrinfo)(name, service, hints, result);
    int error = lookup_with_retries(name, &method, &question);
    if (error <= 0)
        return error;
    errno = error;
    return EAI_SYSTEM;
}

/* The gethostbyname family, with its errors translated to and from getaddrinfo's. */

enum {
    ANY_FAMILY = -1,
    INTERNAL_ERROR = -1
};

struct host_question {
    const char *name;
    int family; /* ANY_FAMILY for the forms that take none */
    bool is_reentrant;
    struct hostent *storage;
    char *buffer;
    size_t buffer_size;
    struct hostent **result;
    int *host_error;
    int returned;
    int last_error;
};

static const struct {
    int host_error;
    int error;
} translations[] = {
    {NO_RECOVERY, EAI_FAIL},
    {HOST_NOT_FOUND, EAI_NONAME},
    {TRY_AGAIN, EAI_AGAIN},
    {NO_DATA, EAI_NODATA},
};

static void call_libc(struct host_question *q)
{
    if (!q->is_reentrant)
        *q->result = q->family == ANY_FAMILY ? REAL(gethostbyname)(q->name)
                                             : REAL(gethostbyname2)(q->name, q->family);
    else if (q->family == ANY_FAMILY)
        q->returned = REAL(gethostbyname_r)(q->name, q->storage, q->buffer, q->buffer_size,
                                            q->result, q->host_error);
    else
        q->returned = REAL(gethostbyname2_r)(q->name, q->family, q->storage, q->buffer,
                                             q->buffer_size, q->result, q->host_error);
}

static int error_of(const struct host_question *question)
{
    /* The program will ask again with a bigger buffer. */
    if (question->returned == ERANGE)
        return ATTEMPT_VOID;
    if (*question->result)
        return 0;
    for (size_t i = 0; i < sizeof translations / sizeof translations[0]; i++)
        if (translations[i].host_error == *question->host_error)
            return translations[i].error;
    return errno > 0 ? errno : EAI_FAIL;
}

static int ask_host(void *context)
{
    struct host_question *question = context;
    call_libc(question);
    return question->last_error = error_of(question);
}

static void read_host_answer(void *context, struct answer *answer)
{
    const struct hostent *host = *((const struct host_question *)context)->result;
    for (char **bytes = host->h_addr_list; *bytes; bytes++) {
        struct address address = address_from_bytes(host->h_addrtype, *bytes);
        answer_add(answer, &address);
    }
}

static void discard_host(void *context)
{
    *((struct host_question *)context)->result = NULL;
}

/* For an error that a fault or a hook has made up. */
static void report_error(struct host_question *question, int error)
{
    int host_error = error > 0 || error == EAI_MEMORY ? INTERNAL_ERROR : NO_RECOVERY;
    for (size_t i = 0; i < sizeof translations / sizeof translations[0]; i++)
        if (translations[i].error == error)
            host_error = translations[i].host_error;
    *question->result = NULL;
    *question->host_error = host_error;
    question->returned = host_error == TRY_AGAIN        ? EAGAIN
                         : host_error != INTERNAL_ERROR ? 0
                         : error > 0                    ? error
                                                        : ENOMEM;
    if (question->returned != 0)
        errno = question->returned;
}

static int look_up(struct host_question question)
{
    static const struct lookup_method method = {ask_host, read_host_answer, discard_host};
    if (!lookup_is_ours(question.name) || !shim_is_active()) {
        call_libc(&question);
        return question.returned;
    }
    int error = lookup_with_retries(question.name, &method, &question);
    if (error != question.last_error)
        report_error(&question, error);
    return question.returned;
}

static struct hostent *look_up_in_static_storage(const char *name, int family)
{
    struct hostent *host = NULL;
    look_up((struct host_question){name, family, .result = &host, .host_error = &h_errno});
    return host;
}

EXPORT struct hostent *gethostbyname(const char *name)
{
    return look_up_in_static_storage(name, ANY_FAMILY);
}

EXPORT struct hostent *gethostbyname2(const char *name, int family)
{
    return family == ANY_FAMILY ? REAL(gethostbyname2)(name, family)
                                : look_up_in_static_storage(name, family);
}

EXPORT int gethostbyname_r(const char *name, struct hostent *storage, char *buffer, size_t size,
                           struct hostent **result, int *host_error)
{
    return look_up((struct host_question){name, ANY_FAMILY, true, storage, buffer, size, result,
                                          host_error, 0, 0});
}

EXPORT int gethostbyname2_r(const char *name, int family, struct hostent *storage, char *buffer,
                            size_t size, struct hostent **result, int *host_error)
{
    if (family == ANY_FAMILY)
        return REAL(gethostbyname2_r)(name, family, storage, buffer, size, result, host_error);
    return look_up((struct host_question){name, family, true, storage, buffer, size, result,
                                          host_error, 0, 0});
}
