#include "policy/error.h"

#include <errno.h>
#include <netdb.h>

_Static_assert(EAI_OVERFLOW < 0 && EAI_OVERFLOW >= ERROR_LOWEST,
               "EAI_* must be small and negative");

#define NAMED(error)  \
    {                 \
        error, #error \
    }

/* Names are stored inline, since a pointer each would cost every process a relocation. */
static const struct {
    short error;
    char name[16];
} errors[] = {
    NAMED(EPERM),
    NAMED(ENOENT),
    NAMED(ESRCH),
    NAMED(EINTR),
    NAMED(EIO),
    NAMED(ENXIO),
    NAMED(E2BIG),
    NAMED(ENOEXEC),
    NAMED(EBADF),
    NAMED(ECHILD),
    NAMED(EAGAIN),
    NAMED(ENOMEM),
    NAMED(EACCES),
    NAMED(EFAULT),
    NAMED(ENOTBLK),
    NAMED(EBUSY),
    NAMED(EEXIST),
    NAMED(EXDEV),
    NAMED(ENODEV),
    NAMED(ENOTDIR),
    NAMED(EISDIR),
    NAMED(EINVAL),
    NAMED(ENFILE),
    NAMED(EMFILE),
    NAMED(ENOTTY),
    NAMED(ETXTBSY),
    NAMED(EFBIG),
    NAMED(ENOSPC),
    NAMED(ESPIPE),
    NAMED(EROFS),
    NAMED(EMLINK),
    NAMED(EPIPE),
    NAMED(EDOM),
    NAMED(ERANGE),
    NAMED(EDEADLK),
    NAMED(ENAMETOOLONG),
    NAMED(ENOLCK),
    NAMED(ENOSYS),
    NAMED(ENOTEMPTY),
    NAMED(ELOOP),
    NAMED(ENOMSG),
    NAMED(EIDRM),
    NAMED(ECHRNG),
    NAMED(EL2NSYNC),
    NAMED(EL3HLT),
    NAMED(EL3RST),
    NAMED(ELNRNG),
    NAMED(EUNATCH),
    NAMED(ENOCSI),
    NAMED(EL2HLT),
    NAMED(EBADE),
    NAMED(EBADR),
    NAMED(EXFULL),
    NAMED(ENOANO),
    NAMED(EBADRQC),
    NAMED(EBADSLT),
    NAMED(EBFONT),
    NAMED(ENOSTR),
    NAMED(ENODATA),
    NAMED(ETIME),
    NAMED(ENOSR),
    NAMED(ENONET),
    NAMED(ENOPKG),
    NAMED(EREMOTE),
    NAMED(ENOLINK),
    NAMED(EADV),
    NAMED(ESRMNT),
    NAMED(ECOMM),
    NAMED(EPROTO),
    NAMED(EMULTIHOP),
    NAMED(EDOTDOT),
    NAMED(EBADMSG),
    NAMED(EOVERFLOW),
    NAMED(ENOTUNIQ),
    NAMED(EBADFD),
    NAMED(EREMCHG),
    NAMED(ELIBACC),
    NAMED(ELIBBAD),
    NAMED(ELIBSCN),
    NAMED(ELIBMAX),
    NAMED(ELIBEXEC),
    NAMED(EILSEQ),
    NAMED(ERESTART),
    NAMED(ESTRPIPE),
    NAMED(EUSERS),
    NAMED(ENOTSOCK),
    NAMED(EDESTADDRREQ),
    NAMED(EMSGSIZE),
    NAMED(EPROTOTYPE),
    NAMED(ENOPROTOOPT),
    NAMED(EPROTONOSUPPORT),
    NAMED(ESOCKTNOSUPPORT),
    NAMED(EOPNOTSUPP),
    NAMED(EPFNOSUPPORT),
    NAMED(EAFNOSUPPORT),
    NAMED(EADDRINUSE),
    NAMED(EADDRNOTAVAIL),
    NAMED(ENETDOWN),
    NAMED(ENETUNREACH),
    NAMED(ENETRESET),
    NAMED(ECONNABORTED),
    NAMED(ECONNRESET),
    NAMED(ENOBUFS),
    NAMED(EISCONN),
    NAMED(ENOTCONN),
    NAMED(ESHUTDOWN),
    NAMED(ETOOMANYREFS),
    NAMED(ETIMEDOUT),
    NAMED(ECONNREFUSED),
    NAMED(EHOSTDOWN),
    NAMED(EHOSTUNREACH),
    NAMED(EALREADY),
    NAMED(EINPROGRESS),
    NAMED(ESTALE),
    NAMED(EUCLEAN),
    NAMED(ENOTNAM),
    NAMED(ENAVAIL),
    NAMED(EISNAM),
    NAMED(EREMOTEIO),
    NAMED(EDQUOT),
    NAMED(ENOMEDIUM),
    NAMED(EMEDIUMTYPE),
    NAMED(ECANCELED),
    NAMED(ENOKEY),
    NAMED(EKEYEXPIRED),
    NAMED(EKEYREVOKED),
    NAMED(EKEYREJECTED),
    NAMED(EOWNERDEAD),
    NAMED(ENOTRECOVERABLE),
    NAMED(ERFKILL),
    NAMED(EHWPOISON),
    NAMED(EWOULDBLOCK),
    NAMED(ENOTSUP),
    NAMED(EAI_BADFLAGS),
    NAMED(EAI_NONAME),
    NAMED(EAI_AGAIN),
    NAMED(EAI_FAIL),
    NAMED(EAI_NODATA),
    NAMED(EAI_FAMILY),
    NAMED(EAI_SOCKTYPE),
    NAMED(EAI_SERVICE),
    NAMED(EAI_ADDRFAMILY),
    NAMED(EAI_MEMORY),
    NAMED(EAI_SYSTEM),
    NAMED(EAI_OVERFLOW),
};

const char *error_name(int error)
{
    for (size_t i = 0; i < sizeof errors / sizeof errors[0]; i++)
        if (errors[i].error == error)
            return errors[i].name;
    return error == 0 ? "" : "EUNKNOWN";
}

bool error_parse(struct span name, int *error)
{
    for (size_t i = 0; i < sizeof errors / sizeof errors[0]; i++)
        if (span_is(name, errors[i].name)) {
            *error = errors[i].error;
            return true;
        }
    return false;
}

void error_set_add(struct error_set *set, int error)
{
    unsigned bit = (unsigned)(error - ERROR_LOWEST);
    set->words[bit / 32] |= UINT32_C(1) << bit % 32;
}

void error_set_remove(struct error_set *set, int error)
{
    unsigned bit = (unsigned)(error - ERROR_LOWEST);
    set->words[bit / 32] &= ~(UINT32_C(1) << bit % 32);
}

bool error_set_has(const struct error_set *set, int error)
{
    unsigned bit = (unsigned)(error - ERROR_LOWEST);
    return bit <= ERROR_HIGHEST - ERROR_LOWEST && (set->words[bit / 32] >> bit % 32 & 1);
}

bool error_is_among(int error, const int *list)
{
    for (; *list; list++)
        if (*list == error)
            return true;
    return false;
}
