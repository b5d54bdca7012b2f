/*
 * The RETRY_STATE file: a header, a hash table of records, and one of notes. It is written
 * under flock and never mapped, so truncating it cannot raise SIGBUS. A record is one write within
 * one page and carries a checksum, so a killed writer or a stray byte costs that record at most.
 */
#pragma once

#include "policy/breaker.h"
#include "policy/counts.h"

#include <sys/types.h>

enum {
    STATE_FORMAT_VERSION = 1,
    STATE_RECORD_SIZE = 512,
    STATE_SLOTS = 8192,
    STATE_PROGRAM_SIZE = 64,
    STATE_NOTE_SIZE = 96
};

/* The kind of a record that holds a fault rule's count, in counts[COUNT_ATTEMPTS]. */
enum {
    STATE_KIND_FAULT = 3
};

/* The same on 32-bit and 64-bit machines. Times are nanoseconds since 1970. */
struct state_record {
    uint64_t checksum;
    uint64_t key;
    uint32_t kind; /* a call kind's stored number, or STATE_KIND_FAULT */
    int32_t last_error;
    uint32_t unretried;           /* an enum reason */
    uint32_t pid;                 /* with `program`, the last process to write the record */
    uint64_t counts[COUNT_BYTES]; /* those before it */
    int64_t give_ups;
    int64_t failing_since_ns; /* 0 once a call has succeeded */
    int64_t last_failure_ns;
    int64_t paused_until_ns; /* unless another call comes first; 0 if retries are not paused */
    char destination[LABEL_SIZE];
    char program[STATE_PROGRAM_SIZE];
    uint64_t bytes;
    char reserved[40];
};

/* Stored numbers. */
enum note_kind {
    NOTE_STAND_INS = 1,
    NOTE_HEALTH,
    NOTE_WAIT,
    NOTE_RUN
};

/* A call that is being retried. */
struct stored_wait {
    uint64_t row_key;
    int64_t started_ns;
    int64_t heard_until_ns; /* for a reader that cannot see whether the process lives */
    uint64_t pid_namespace;
    uint32_t pid;
    uint32_t kind;
};

struct stored_gap {
    uint32_t gap; /* an enum gap */
    char program[STATE_PROGRAM_SIZE];
};

/* What is only true for a while. When room is short, the note that expires first gives way. */
struct state_note {
    uint64_t checksum;
    uint64_t key;
    uint64_t kind; /* an enum note_kind */
    int64_t expires_ns;
    union {
        char payload[STATE_NOTE_SIZE];
        struct health health;
        struct stored_wait wait;
        struct stored_gap run;
    };
};

enum state_problem {
    STATE_OK,
    STATE_INACCESSIBLE, /* see `error` */
    STATE_SYMLINK,
    STATE_FOREIGN,
    STATE_NEWER,
    STATE_BUSY,
};

struct state_file {
    int fd;
    enum state_problem problem;
    int error;
    off_t position; /* of the record last read */
};

enum state_access {
    STATE_PEEK, /* takes no lock, so only notes can be read */
    STATE_READ,
    STATE_UPDATE,
    STATE_CREATE_OR_UPDATE
};

/* Opens and locks. Signals must be held while updating. */
bool state_open(struct state_file *file, const char *path, enum state_access access,
                int64_t patience_ns);
void state_close(struct state_file *file);
void state_describe_problem(struct text *text, const struct state_file *file);

/*
 * Gives the record for `key`, or a fresh one. If the table has no room for it, gives the record of
 * the kind's other destinations instead, whose key differs.
 */
void state_read(struct state_file *file, uint64_t key, uint32_t kind, struct state_record *record);

/* Adds the counts of `row` to the record that was last read, and takes its other fields. */
void state_record_add(struct state_record *record, uint64_t key, const struct report_row *row);

static inline uint64_t state_record_count(const struct state_record *record, enum count count)
{
    return count == COUNT_BYTES ? record->bytes : record->counts[count];
}

/* Stores the record that was last read. */
bool state_write(struct state_file *file, struct state_record *record);

/* Visits every sound record of a call, with printable strings. Returns how many were damaged. */
size_t state_visit(struct state_file *file,
                   void (*visit)(void *context, const struct state_record *record), void *context);

/* False if there is no such note, or it has expired. */
bool state_read_note(struct state_file *file, enum note_kind kind, uint64_t key,
                     struct state_note *note);

/* Replaces any note of the same kind and key. One that expires at 0 only erases. */
bool state_write_note(struct state_file *file, struct state_note *note);

/* Visits the notes that have not expired. */
void state_visit_notes(struct state_file *file,
                       void (*visit)(void *context, const struct state_note *note), void *context);

/* Tells this process's PID namespace from others. 0 if /proc cannot say. */
uint64_t state_pid_namespace(void);
