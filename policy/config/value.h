/* The kinds of value that a setting can take, and how each is read and written. */
#pragma once

#include "policy/base/text.h"

enum value_type {
    VALUE_WORD,      /* an int64_t: the index of one of the words */
    VALUE_SWITCH,    /* an int64_t, 0 or 1 */
    VALUE_WHOLE,     /* an int64_t from 0 */
    VALUE_COUNT,     /* an int64_t from 1; UNLIMITED for any of the words */
    VALUE_DURATION,  /* an int64_t from 0; UNLIMITED for any of the words */
    VALUE_INTERVAL,  /* the same, but above 0 */
    VALUE_BYTES,     /* an int64_t from 0 */
    VALUE_BANDWIDTH, /* an int64_t in bytes a second, above 0 */
    VALUE_FACTOR,    /* an int64_t in millionths, from 1 */
    VALUE_CHANCE,    /* an int64_t in millionths, up to 1 */
    VALUE_DELAYS,    /* a struct delays */
    VALUE_RANGE,     /* a struct duration_range */
    VALUE_ERRORS,    /* a struct error_edit */
    VALUE_FAILURES,  /* a struct failures */
    VALUE_READY,     /* a struct readiness; the words are its first modes */
    VALUE_PATH,      /* a struct span into the text that was parsed, as are the rest */
    VALUE_LOG,
    VALUE_REPORT,
    VALUE_TEXT,
};

/* One row declares a setting. Its variable, rule key, flag, help and explanation come from here. */
struct key {
    char name[16];
    enum value_type type;
    unsigned short offset; /* of its field, in the struct that the row's table describes */
    unsigned short size;
    char words[48]; /* separated by | */
    char help[80];
};

/* Sets the key's field in `record`, or leaves it as it was and returns false. */
bool value_parse(const struct key *key, struct span text, void *record);
void value_copy(const struct key *key, const void *from_record, void *to_record);
void value_format(struct text *text, const struct key *key, const void *record);

/* Such as "a whole number from 1, or unlimited". */
void value_describe(struct text *text, const struct key *key);

/* Says why value_parse refused `value`, and what it would accept. */
void value_explain_refusal(struct text *text, const struct key *key, struct span value);
