#include "shim/core/state_file.h"

#include "policy/base/error.h"
#include "policy/base/hash.h"
#include "shim/core/output.h"
#include "shim/os/clock.h"
#include "shim/os/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct state_record) == STATE_RECORD_SIZE, "the layout is a stored format");
_Static_assert(sizeof(struct state_note) == 128, "the layout is a stored format");

#define MAGIC "retryshim state\n"

/* Slot 0 is the header, and the next ones hold each kind's other destinations. */
enum {
    FIRST_HASHED_SLOT = 8,
    LONGEST_PROBE = 64,
    RECORDS_IN_A_BATCH = 8
};

/* The notes begin a page past the records, where release 0.1.0 never looks. A set is one page. */
enum {
    NOTES_START = (FIRST_HASHED_SLOT + STATE_SLOTS + RECORDS_IN_A_BATCH) * STATE_RECORD_SIZE,
    NOTE_SETS = 512,
    NOTES_IN_A_SET = 32,
    NOTES_IN_A_BATCH = 4,
    NOTE_SET_SIZE = NOTES_IN_A_SET * sizeof(struct state_note)
};

struct header {
    char magic[sizeof MAGIC - 1];
    uint32_t version;
};

static bool fail(struct state_file *file, enum state_problem problem)
{
    file->problem = problem;
    file->error = errno;
    if (file->fd >= 0)
        state_close(file);
    return false;
}

static bool write_at(int fd, off_t position, const void *data, size_t size)
{
    return lseek(fd, position, SEEK_SET) == position && output_write_all(fd, data, size);
}

/* An empty file, or one cut short within our own header, is a fresh one. */
static enum state_problem check_header(int fd, enum state_access access)
{
    static const struct header ours = {MAGIC, STATE_FORMAT_VERSION};
    struct header found;
    ssize_t length = pread(fd, &found, sizeof found, 0);
    if (length < 0)
        return STATE_INACCESSIBLE;
    if (memcmp(&found, &ours, (size_t)length) != 0)
        return length == sizeof found && memcmp(found.magic, MAGIC, sizeof found.magic) == 0
                   ? STATE_NEWER
                   : STATE_FOREIGN;
    if (length == sizeof found || access <= STATE_READ || write_at(fd, 0, &ours, sizeof ours))
        return STATE_OK;
    return STATE_INACCESSIBLE;
}

bool state_open(struct state_file *file, const char *path, enum state_access access,
                int64_t patience_ns)
{
    int flags = O_NOFOLLOW | (access <= STATE_READ ? O_RDONLY : O_RDWR);
    *file = (struct state_file){.fd = kernel_open(path, flags, 0)};
    /* No other file is ever written to, so only its creation needs the care. */
    if (file->fd < 0 && errno == ENOENT && access == STATE_CREATE_OR_UPDATE)
        file->fd = safe_open(path, flags | O_CREAT, 0600);
    struct file_status status;
    if (file->fd < 0)
        return fail(file, errno == ELOOP ? STATE_SYMLINK : STATE_INACCESSIBLE);
    if (!kernel_status_of_fd(file->fd, &status) || status.type != S_IFREG)
        return fail(file, STATE_FOREIGN);
    if (access != STATE_PEEK && !output_lock_file(file->fd, patience_ns))
        return fail(file, errno == EWOULDBLOCK ? STATE_BUSY : STATE_INACCESSIBLE);
    enum state_problem problem = check_header(file->fd, access);
    return problem == STATE_OK || fail(file, problem);
}

void state_close(struct state_file *file)
{
    output_close_locked_file(file->fd);
    file->fd = -1;
}

void state_describe_problem(struct text *text, const struct state_file *file)
{
    static const char problems[][72] = {
        [STATE_INACCESSIBLE] = "cannot be used",
        [STATE_SYMLINK] = "is a symbolic link, or lies behind one that is not safe to follow",
        [STATE_FOREIGN] = "is not a retryshim state file, and is left as it is",
        [STATE_NEWER] = "has a format that this release does not know, and is left as it is",
        [STATE_BUSY] = "is locked by a process that does not let go",
    };
    text_add(text, problems[file->problem]);
    if (file->problem == STATE_INACCESSIBLE)
        text_printf(text, " (%s)", error_name(file->error));
}

/* Of all but the first word, which holds it. */
static uint64_t checksum_of(const void *entry, size_t size)
{
    uint64_t checksum = 0;
    for (size_t offset = sizeof checksum; offset < size; offset += sizeof checksum) {
        uint64_t word;
        memcpy(&word, (const char *)entry + offset, sizeof word);
        checksum = hash_mix(checksum, word);
    }
    return checksum;
}

static bool is_unused(const struct state_record *record)
{
    return record->checksum == 0 && record->key == 0;
}

static bool is_sound(const struct state_record *record)
{
    return record->checksum == checksum_of(record, sizeof *record);
}

static off_t position_of(uint64_t slot)
{
    return (off_t)(slot * STATE_RECORD_SIZE);
}

/* What lies past the end of the file reads as zeros. */
static bool read_slots(int fd, uint64_t slot, struct state_record *records, size_t count)
{
    memset(records, 0, count * sizeof *records);
    return pread(fd, records, count * sizeof *records, position_of(slot)) > 0;
}

/* Returns the slot that holds `key`, or else the first that could; 0 if there is none. */
static uint64_t probe(int fd, uint64_t key, struct state_record *record)
{
    uint64_t vacant = 0;
    for (uint64_t step = 0; step < LONGEST_PROBE; step++) {
        uint64_t slot = FIRST_HASHED_SLOT + (key + step) % STATE_SLOTS;
        read_slots(fd, slot, record, 1);
        if (is_unused(record))
            return vacant ? vacant : slot;
        if (!is_sound(record))
            vacant = vacant ? vacant : slot;
        else if (record->key == key)
            return slot;
    }
    return vacant;
}

void state_read(struct state_file *file, uint64_t key, uint32_t kind, struct state_record *record)
{
    uint64_t overflow_key = kind + 1;
    uint64_t slot = key == overflow_key ? 0 : probe(file->fd, key, record);
    if (slot == 0) {
        slot = key = overflow_key;
        read_slots(file->fd, slot, record, 1);
    }
    file->position = position_of(slot);
    if (record->key != key || !is_sound(record))
        *record = (struct state_record){.key = key, .kind = kind};
    if (key == overflow_key)
        memcpy(record->destination, OTHER_DESTINATIONS, sizeof OTHER_DESTINATIONS);
}

void state_record_add(struct state_record *record, uint64_t key, const struct report_row *row)
{
    for (enum count count = 0; count < COUNT_BYTES; count++)
        record->counts[count] += row->counts[count];
    record->bytes += row->counts[COUNT_BYTES];
    if (record->key == key)
        span_copy(span_of(row->destination), record->destination, sizeof record->destination);
    record->last_error = row->last_error ? row->last_error : record->last_error;
    record->unretried = row->unretried ? row->unretried : record->unretried;
    record->pid = (uint32_t)row->pid;
    span_copy(span_of(row->program), record->program, sizeof record->program);
}

static bool store(struct state_file *file, off_t position, const void *entry, size_t size)
{
    if (write_at(file->fd, position, entry, size))
        return true;
    file->problem = STATE_INACCESSIBLE;
    file->error = errno;
    return false;
}

bool state_write(struct state_file *file, struct state_record *record)
{
    record->checksum = checksum_of(record, sizeof *record);
    return store(file, file->position, record, sizeof *record);
}

static void make_printable(char *string, size_t size)
{
    string[size - 1] = '\0';
    for (; *string; string++)
        if (*string < ' ' || *string > '~')
            *string = '?';
}

/* The table is mostly holes, and writers wait while it is read. */
static uint64_t skip_hole(int fd, uint64_t slot)
{
    off_t data = lseek(fd, position_of(slot), SEEK_DATA);
    return data < 0 ? slot : (uint64_t)data / STATE_RECORD_SIZE;
}

size_t state_visit(struct state_file *file,
                   void (*visit)(void *context, const struct state_record *record), void *context)
{
    struct state_record batch[RECORDS_IN_A_BATCH];
    size_t damaged = 0;
    for (uint64_t slot = 0; slot < FIRST_HASHED_SLOT + STATE_SLOTS &&
                            read_slots(file->fd, slot, batch, RECORDS_IN_A_BATCH);
         slot = skip_hole(file->fd, slot + RECORDS_IN_A_BATCH))
        for (struct state_record *record = batch + (slot == 0); record < batch + RECORDS_IN_A_BATCH;
             record++) {
            if (is_unused(record))
                continue;
            if (!is_sound(record))
                damaged++;
            else if (call_kind_stored_as(record->kind) != CALL_KIND_COUNT) {
                make_printable(record->destination, sizeof record->destination);
                make_printable(record->program, sizeof record->program);
                visit(context, record);
            }
        }
    return damaged;
}

/* 0 for a note that is damaged, or is being written. */
static int64_t expiry_of(const struct state_note *note)
{
    return note->expires_ns != 0 && note->checksum == checksum_of(note, sizeof *note)
               ? note->expires_ns
               : 0;
}

/* Gives the note with this kind and key and returns true, or else finds where it should go. */
static bool find_note(int fd, uint64_t kind, uint64_t key, struct state_note *found, off_t *place)
{
    off_t position = NOTES_START + (off_t)(hash_mix(key, kind) % NOTE_SETS) * NOTE_SET_SIZE;
    int64_t earliest_ns = INT64_MAX;
    int64_t now_ns = clock_wall_ns();
    struct state_note batch[NOTES_IN_A_BATCH];
    *place = position;
    for (int way = 0; way < NOTES_IN_A_SET; way++, position += (off_t)sizeof *found) {
        if (way % NOTES_IN_A_BATCH == 0) {
            memset(batch, 0, sizeof batch);
            if (pread(fd, batch, sizeof batch, position) < 0)
                return false;
        }
        *found = batch[way % NOTES_IN_A_BATCH];
        if (found->kind == kind && found->key == key) {
            *place = position;
            return true;
        }
        int64_t expires_ns = expiry_of(found) > now_ns ? found->expires_ns : 0;
        if (expires_ns < earliest_ns) {
            earliest_ns = expires_ns;
            *place = position;
        }
        /* A set fills from its start, and an erased note keeps its kind. */
        if (found->kind == 0)
            break;
    }
    return false;
}

bool state_read_note(struct state_file *file, enum note_kind kind, uint64_t key,
                     struct state_note *note)
{
    off_t place;
    /* A reader that holds no lock can meet a note that is half written. */
    for (int tries = 0; tries < 3 && find_note(file->fd, kind, key, note, &place); tries++)
        if (note->checksum == checksum_of(note, sizeof *note))
            return note->expires_ns > clock_wall_ns();
    return false;
}

bool state_write_note(struct state_file *file, struct state_note *note)
{
    struct state_note old;
    off_t place;
    if (!find_note(file->fd, note->kind, note->key, &old, &place) && note->expires_ns == 0)
        return true;
    note->checksum = checksum_of(note, sizeof *note);
    return store(file, place, note, sizeof *note);
}

void state_visit_notes(struct state_file *file,
                       void (*visit)(void *context, const struct state_note *note), void *context)
{
    const off_t end = NOTES_START + (off_t)NOTE_SETS * NOTE_SET_SIZE;
    int64_t now_ns = clock_wall_ns();
    struct state_note set[NOTES_IN_A_SET];
    for (off_t position = NOTES_START;
         (position = lseek(file->fd, position, SEEK_DATA)) >= 0 && position < end;
         position += NOTE_SET_SIZE) {
        position -= position % NOTE_SET_SIZE;
        ssize_t length = pread(file->fd, set, sizeof set, position);
        for (ssize_t i = 0; i < length / (ssize_t)sizeof *set; i++)
            if (expiry_of(&set[i]) > now_ns)
                visit(context, &set[i]);
    }
}

uint64_t state_pid_namespace(void)
{
    struct file_status status;
    kernel_status_of_path("/proc/self/ns/pid", &status);
    return status.inode;
}
