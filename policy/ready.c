#include "policy/ready.h"

#include <string.h>

enum {
    POSTGRES_SSL_REQUEST = 80877103,
    POSTGRES_GSS_REQUEST = 80877104,
    POSTGRES_MAJOR_VERSION = 3,
    TLS_RECORD_HEADER = 5,
    TLS_HELLO_HEADER = 4,
    MAX_SSH_LINE = 255,
    MAX_REDIS_STATUS = 256
};

/* Bytes that arrive in pieces can fit a pattern, break it, or end too soon to tell. */
enum fit {
    FIT_BROKEN,
    FIT_SO_FAR,
    FIT_WHOLE
};

/* Moves `rest` past a whole match. A ? in the pattern stands for any byte. */
static enum fit take(struct span *rest, const char *pattern)
{
    size_t length = 0;
    for (; pattern[length]; length++) {
        if (length == rest->length)
            return FIT_SO_FAR;
        if (pattern[length] != '?' && pattern[length] != rest->start[length])
            return FIT_BROKEN;
    }
    *rest = span_from(*rest, length);
    return FIT_WHOLE;
}

/* Moves `rest` past a line of at most `limit` bytes, which `line` gets with its line end. */
static enum fit take_line(struct span *rest, size_t limit, struct span *line)
{
    for (size_t length = 1; length <= limit; length++) {
        if (length > rest->length)
            return FIT_SO_FAR;
        if (rest->start[length - 1] == '\n') {
            *line = (struct span){rest->start, length};
            *rest = span_from(*rest, length);
            return FIT_WHOLE;
        }
    }
    return FIT_BROKEN;
}

static uint32_t big_endian(struct span bytes, size_t offset, size_t count)
{
    uint32_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = value << 8 | (unsigned char)bytes.start[offset + i];
    return value;
}

static enum opening unless_whole(enum fit fit)
{
    return fit == FIT_SO_FAR ? OPENING_INCOMPLETE : OPENING_UNSAFE;
}

/* For an opening that is one message, which says that it has `length` bytes. */
static enum opening one_message(struct span sent, size_t length, enum opening opening)
{
    if (length > MAX_OPENING_BYTES || sent.length > length)
        return OPENING_UNSAFE;
    return sent.length == length ? opening : OPENING_INCOMPLETE;
}

/* A CancelRequest is left out, since a close with no answer is how it succeeds. */
static enum opening classify_postgres(struct span sent)
{
    if (sent.length < 8)
        return OPENING_INCOMPLETE;
    uint32_t length = big_endian(sent, 0, 4);
    uint32_t code = big_endian(sent, 4, 4);
    if (length == 8 && (code == POSTGRES_SSL_REQUEST || code == POSTGRES_GSS_REQUEST))
        return one_message(sent, length, OPENING_POSTGRES_NEGOTIATION);
    if (code >> 16 != POSTGRES_MAJOR_VERSION)
        return OPENING_UNSAFE;
    enum opening opening = one_message(sent, length, OPENING_POSTGRES_STARTUP);
    if (opening != OPENING_POSTGRES_STARTUP)
        return opening;
    /* Many protocols begin with a length and a small number: Kafka's request 3 does. */
    bool names_user = memmem(sent.start + 8, length - 8, "user", sizeof "user");
    return names_user && big_endian(sent, length - 2, 2) == 0 ? opening : OPENING_UNSAFE;
}

/* Early data comes in further records, so it is never part of this. */
static enum opening classify_tls(struct span sent)
{
    struct span rest = sent;
    enum fit fit = take(&rest, "\x16\x03???\x01???");
    if (fit != FIT_WHOLE)
        return unless_whole(fit);
    size_t record_length = big_endian(sent, 3, 2);
    if (big_endian(sent, TLS_RECORD_HEADER + 1, 3) + TLS_HELLO_HEADER != record_length)
        return OPENING_UNSAFE;
    return one_message(sent, TLS_RECORD_HEADER + record_length, OPENING_TLS);
}

static enum opening classify_ssh(struct span sent)
{
    struct span rest = sent;
    struct span line;
    enum fit fit = take(&rest, "SSH-2.0-");
    if (fit == FIT_WHOLE)
        fit = take_line(&sent, MAX_SSH_LINE, &line);
    return fit == FIT_WHOLE && sent.length == 0 ? OPENING_SSH : unless_whole(fit);
}

/* Takes "*3\r\n" or "$5\r\n". Redis itself accepts no number of over nine digits here. */
static enum fit take_redis_number(struct span *rest, const char *marker, size_t *number)
{
    enum fit fit = take(rest, marker);
    if (fit != FIT_WHOLE)
        return fit;
    size_t digits = 0;
    for (*number = 0; digits < 9 && digits < rest->length && ascii_is_digit(rest->start[digits]);)
        *number = *number * 10 + (size_t)(rest->start[digits++] - '0');
    *rest = span_from(*rest, digits);
    return digits == 0 && rest->length > 0 ? FIT_BROKEN : take(rest, "\r\n");
}

/* Gives the command's first two words. */
static enum fit take_redis_command(struct span *rest, struct span words[2])
{
    size_t count = 0;
    enum fit fit = take_redis_number(rest, "*", &count);
    if (fit == FIT_WHOLE && count == 0)
        return FIT_BROKEN;
    for (size_t i = 0; fit == FIT_WHOLE && i < count; i++) {
        size_t length;
        fit = take_redis_number(rest, "$", &length);
        if (fit != FIT_WHOLE)
            return fit;
        if (length > rest->length)
            return FIT_SO_FAR;
        if (i < 2)
            words[i] = (struct span){rest->start, length};
        *rest = span_from(*rest, length);
        fit = take(rest, "\r\n");
    }
    return fit;
}

static bool is_among(struct span word, const char *choices)
{
    for (; *choices; choices += strlen(choices) + 1)
        if (span_is(word, choices))
            return true;
    return false;
}

/*
 * Safety does not rest on these lists: a command that ran is not answered with LOADING, and so is
 * not sent again. The unsafe ones are those that run, and lead to others that are turned away:
 * redis-cli asks for COMMAND DOCS before it reads its input.
 */
static enum opening classify_redis_command(const struct span words[2])
{
    if (is_among(words[0], "auth\0hello\0select\0readonly\0"))
        return OPENING_REDIS_PREAMBLE;
    if (span_is(words[0], "client"))
        return is_among(words[1], "setname\0setinfo\0id\0tracking\0no-evict\0no-touch\0capa\0")
                   ? OPENING_REDIS_PREAMBLE
                   : OPENING_REDIS_UNSAFE;
    return is_among(words[0], "multi\0watch\0exec\0discard\0publish\0spublish\0"
                              "subscribe\0psubscribe\0ssubscribe\0command\0")
               ? OPENING_REDIS_UNSAFE
               : OPENING_REDIS;
}

static enum opening classify_redis(struct span sent, bool is_cut)
{
    enum opening opening = OPENING_INCOMPLETE;
    while (sent.length > 0) {
        struct span words[2] = {0};
        enum fit fit = take_redis_command(&sent, words);
        if (fit == FIT_BROKEN)
            return OPENING_UNSAFE;
        if (fit == FIT_SO_FAR)
            return is_cut || opening == OPENING_REDIS_UNSAFE ? OPENING_REDIS_UNSAFE
                                                             : OPENING_INCOMPLETE;
        /* In a mix, the preamble runs while the rest is turned away. */
        enum opening next = classify_redis_command(words);
        opening = opening == OPENING_INCOMPLETE || opening == next ? next : OPENING_REDIS_UNSAFE;
    }
    return is_cut ? OPENING_REDIS_UNSAFE : opening;
}

enum opening opening_classify(struct span sent)
{
    if (sent.length == 0)
        return OPENING_INCOMPLETE;
    switch (sent.start[0]) {
    case 0:
        return classify_postgres(sent);
    case 0x16:
        return classify_tls(sent);
    case 'S':
        return classify_ssh(sent);
    case '*':
        /* What fills the caller's buffer may have had more behind it. */
        if (sent.length >= MAX_OPENING_BYTES)
            return classify_redis((struct span){sent.start, MAX_OPENING_BYTES}, true);
        return classify_redis(sent, false);
    default:
        return OPENING_UNSAFE;
    }
}

bool opening_is_repeatable(enum opening opening)
{
    return opening == OPENING_POSTGRES_NEGOTIATION || opening == OPENING_POSTGRES_STARTUP ||
           opening == OPENING_TLS || opening == OPENING_SSH || opening == OPENING_REDIS_PREAMBLE;
}

/* The verdict on an answer, given how it fits a refusal. */
static enum ready_verdict verdict_on_refusal(enum fit fit)
{
    return fit == FIT_WHOLE ? READY_NOT_YET : fit == FIT_SO_FAR ? READY_NEEDS_MORE : READY_YES;
}

/* 57P03 is cannot_connect_now: starting up, shutting down or in recovery. */
static enum fit fit_postgres_refusal(struct span answer)
{
    static const char code_field[] = "\0C57P03";
    for (;;) {
        /* NegotiateProtocolVersion comes first for a client that is newer than the server. */
        if (answer.length > 0 && answer.start[0] != 'E' && answer.start[0] != 'v')
            return FIT_BROKEN;
        if (answer.length < 5)
            return FIT_SO_FAR;
        uint32_t length = big_endian(answer, 1, 4);
        if (length < 4 || length > MAX_OPENING_BYTES)
            return FIT_BROKEN;
        if (answer.length <= length)
            return FIT_SO_FAR;
        if (answer.start[0] == 'E')
            return memmem(answer.start + 5, length - 4, code_field, sizeof code_field) ? FIT_WHOLE
                                                                                       : FIT_BROKEN;
        answer = span_from(answer, 1 + length);
    }
}

/* The whole sentence, since a script that has run may return any error. Forks change the name. */
static enum fit take_redis_refusal(struct span *answer)
{
    struct span line;
    enum fit fit = take(answer, "-LOADING ");
    if (fit == FIT_WHOLE)
        fit = take_line(answer, MAX_REDIS_STATUS, &line);
    if (fit == FIT_WHOLE && !span_take_suffix(&line, " is loading the dataset in memory\r\n"))
        return FIT_BROKEN;
    return fit;
}

static enum fit fit_redis_refusals(struct span sent, struct span answer)
{
    struct span words[2];
    while (take_redis_command(&sent, words) == FIT_WHOLE) {
        enum fit fit = take_redis_refusal(&answer);
        if (fit != FIT_WHOLE)
            return fit;
    }
    return answer.length == 0 ? FIT_WHOLE : FIT_BROKEN;
}

enum ready_verdict opening_judge_answer(enum opening opening, struct span sent, struct span answer)
{
    if (answer.length == 0)
        return READY_NEEDS_MORE;
    if (opening == OPENING_POSTGRES_NEGOTIATION || opening == OPENING_POSTGRES_STARTUP)
        return verdict_on_refusal(fit_postgres_refusal(answer));
    if (opening == OPENING_REDIS || opening == OPENING_REDIS_PREAMBLE)
        return verdict_on_refusal(fit_redis_refusals(sent, answer));
    return READY_YES;
}

/*
 * The server logs nothing if it asks for a password and we leave. One that trusts us logs a role
 * or a database that it lacks, so the default is the one that most servers have.
 */
static void add_postgres_probe(struct text *text, const struct probe_login *login)
{
    const char *user = login->user ? login->user : "postgres";
    text_printf(text, "%c%c%c%c%c%c%c%c", 0, 0, 0, 0, 0, POSTGRES_MAJOR_VERSION, 0, 0);
    text_printf(text, "user%c%s%cdatabase%c%s%capplication_name%cretryshim%c%c", 0, user, 0, 0,
                login->database ? login->database : user, 0, 0, 0, 0);
    if (text->length >= 4)
        memcpy(text->string, &(uint32_t){htonl((uint32_t)text->length)}, 4);
}

static void add_redis_probe(struct text *text, const struct probe_login *login)
{
    if (login->password) {
        text_printf(text, "*%d\r\n$4\r\nAUTH\r\n", login->user ? 3 : 2);
        if (login->user)
            text_printf(text, "$%zu\r\n%s\r\n", strlen(login->user), login->user);
        text_printf(text, "$%zu\r\n%s\r\n", strlen(login->password), login->password);
    }
    text_add(text, "*1\r\n$4\r\nPING\r\n");
}

static void add_http_probe(struct text *text, const char *path,
                           const struct destination *destination, const struct probe_login *login)
{
    text_printf(text, "GET %s HTTP/1.1\r\nHost: ", path);
    if (destination->is_unix)
        text_add(text, "localhost");
    else
        destination_format(text, destination);
    /* Clients leave the default port out, and some routers compare the whole header. */
    struct span written = {text->string, text->length};
    if (span_take_suffix(&written, ":80"))
        text->length = written.length;
    if (login->basic_credentials)
        text_printf(text, "\r\nAuthorization: Basic %s", login->basic_credentials);
    text_add(text, "\r\nUser-Agent: retryshim\r\nAccept: */*\r\nConnection: close\r\n\r\n");
}

size_t probe_request(const struct readiness *ready, const struct destination *destination,
                     const struct probe_login *login, char *buffer, size_t size)
{
    static const struct probe_login anonymous;
    struct text text = text_in(buffer, size);
    login = login ? login : &anonymous;
    if (ready->mode == READY_POSTGRES)
        add_postgres_probe(&text, login);
    else if (ready->mode == READY_REDIS)
        add_redis_probe(&text, login);
    else if (ready->mode == READY_HTTP)
        add_http_probe(&text, ready->http_path, destination, login);
    return text.length + 1 < size ? text.length : 0;
}

static enum fit fit_redis_probe_refusal(struct span answer)
{
    /* First comes the answer to AUTH, if we sent it: an error if no password is needed. */
    struct span line;
    enum fit accepted = take(&answer, "+OK");
    enum fit fit = accepted == FIT_BROKEN ? take(&answer, "-ERR AUTH") : accepted;
    if (fit == FIT_WHOLE)
        fit = take_line(&answer, MAX_REDIS_STATUS, &line);
    return fit == FIT_SO_FAR ? fit : take_redis_refusal(&answer);
}

static enum ready_verdict judge_http(struct span answer)
{
    for (;;) {
        enum fit fit = take(&answer, "HTTP/1.? ");
        if (fit == FIT_BROKEN)
            return READY_NOT_YET;
        if (fit == FIT_SO_FAR || answer.length == 0)
            return READY_NEEDS_MORE;
        if (answer.start[0] != '1')
            return answer.start[0] == '2' || answer.start[0] == '3' ? READY_YES : READY_NOT_YET;
        /* An interim response, such as 103 Early Hints, has the real one behind it. */
        const char *end = memmem(answer.start, answer.length, "\r\n\r\n", 4);
        if (!end)
            return READY_NEEDS_MORE;
        answer = span_from(answer, (size_t)(end - answer.start) + 4);
    }
}

enum ready_verdict probe_judge_answer(enum ready_mode mode, struct span answer)
{
    if (answer.length == 0)
        return READY_NEEDS_MORE;
    if (mode == READY_POSTGRES)
        return verdict_on_refusal(fit_postgres_refusal(answer));
    if (mode == READY_REDIS)
        return verdict_on_refusal(fit_redis_probe_refusal(answer));
    return mode == READY_HTTP ? judge_http(answer) : READY_YES;
}
