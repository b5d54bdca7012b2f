#include "policy/base/error.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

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

static void fill_class_of(struct error_set *set, int error)
{
    if (error < 0)
        set->words[0] = UINT32_MAX;
    else
        memset(&set->words[1], 0xff, sizeof set->words - sizeof set->words[0]);
}

static bool parse_item(struct span item, struct error_edit *edit)
{
    if (span_is(item, "any")) {
        memset(edit, 0xff, sizeof *edit);
        return true;
    }
    bool removes = span_take_prefix(&item, "-");
    bool edits = removes || span_take_prefix(&item, "+");
    int error;
    if (!error_parse(span_trim(item), &error))
        return false;
    if (!edits)
        fill_class_of(&edit->removed, error);
    if (removes) {
        error_set_add(&edit->removed, error);
        error_set_remove(&edit->added, error);
    } else
        error_set_add(&edit->added, error);
    return true;
}

/* Takes one name, with any sign before it, off names that spaces separate. */
static struct span take_item(struct span *rest)
{
    struct span item = {rest->start, 0};
    bool has_name = false;
    for (; item.length < rest->length; item.length++) {
        char character = rest->start[item.length];
        if (has_name && ascii_is_space(character))
            break;
        has_name |= character != '+' && character != '-' && !ascii_is_space(character);
    }
    *rest = span_trim(span_from(*rest, item.length));
    return item;
}

bool error_edit_parse(struct span text, struct error_edit *edit)
{
    *edit = (struct error_edit){0};
    for (struct span items; span_next(&text, ',', &items);)
        do {
            if (!parse_item(take_item(&items), edit))
                return false;
        } while (items.length > 0);
    return true;
}

void error_edit_apply(const struct error_edit *edit, struct error_set *set)
{
    for (size_t i = 0; i < ERROR_SET_WORDS; i++)
        set->words[i] = (set->words[i] & ~edit->removed.words[i]) | edit->added.words[i];
}

/* No error has the lowest or the highest number, so only a whole class can put them in a set. */
static bool has_class_of(const struct error_set *set, int error)
{
    return error_set_has(set, error < 0 ? ERROR_LOWEST : ERROR_HIGHEST);
}

static bool class_is_empty(const struct error_set *set, int error)
{
    uint32_t errnos = 0;
    for (size_t i = 1; i < ERROR_SET_WORDS; i++)
        errnos |= set->words[i];
    return (error < 0 ? set->words[0] : errnos) == 0;
}

static void add_item(struct text *text, size_t list_start, const char *sign, int error)
{
    text_printf(text, "%s%s%s", text->length > list_start ? "," : "", sign, error_name(error));
}

static void format_error(struct text *text, size_t list_start, const struct error_edit *edit,
                         int error)
{
    bool added = error_set_has(&edit->added, error);
    bool replaces = has_class_of(&edit->removed, error);
    if (has_class_of(&edit->added, error)) {
        if (!added)
            add_item(text, list_start, "-", error);
    } else if (added)
        add_item(text, list_start, replaces ? "" : "+", error);
    else if (!replaces && error_set_has(&edit->removed, error))
        add_item(text, list_start, "-", error);
    else if (replaces && (error == 1 || error == -1) && class_is_empty(&edit->added, error)) {
        /* The only way to spell an empty class is to name an error and take it out again. */
        add_item(text, list_start, "", error);
        add_item(text, list_start, "-", error);
    }
}

void error_edit_format(struct text *text, const struct error_edit *edit)
{
    size_t list_start = text->length;
    if (has_class_of(&edit->added, 1))
        text_add(text, "any");
    for (int error = ERROR_LOWEST, parsed; error <= ERROR_HIGHEST; error++)
        if (error_parse(span_of(error_name(error)), &parsed))
            format_error(text, list_start, edit, error);
}
