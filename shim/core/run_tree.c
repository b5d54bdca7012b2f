#include "shim/core/run_tree.h"

#include "shim/core/process.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_NS (250 * MILLISECOND)

static char tree_path[PATH_MAX];
static bool is_preloaded_by_name;

static const char *value_in(char *const *environment, const char *prefix)
{
    for (; environment && *environment; environment++)
        if (strncmp(*environment, prefix, strlen(prefix)) == 0)
            return *environment + strlen(prefix);
    return "";
}

static bool preloads_us(char *const *environment)
{
    return strstr(value_in(environment, "LD_PRELOAD="), "libretryshim") != NULL;
}

const char *run_tree_start(char *const *environment)
{
    span_copy(span_of(value_in(environment, TREE_STATE_VARIABLE "=")), tree_path, sizeof tree_path);
    is_preloaded_by_name = tree_path[0] && preloads_us(environment);
    return tree_path[0] ? tree_path : NULL;
}

struct state_note run_note_of(enum gap gap, uint64_t key, const char *program)
{
    struct state_note note = {
        .key = key, .kind = NOTE_RUN, .expires_ns = INT64_MAX, .run.gap = gap};
    const char *slash = strrchr(program, '/');
    struct text name = text_in(note.run.program, sizeof note.run.program);
    text_add(&name, slash ? slash + 1 : program);
    return note;
}

socklen_t run_tree_address(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    struct text name = text_in(address->sun_path + 1, sizeof address->sun_path - 1);
    struct span directory = {path, strlen(path) - strlen(basename(path))};
    text_printf(&name, "retryshim.%016" PRIx64, hash_span(directory));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + name.length);
}

uint64_t run_tree_password(const char *path)
{
    return hash_span(span_of(path));
}

static void send_to_run(struct state_note note)
{
    struct sockaddr_un address;
    socklen_t length = run_tree_address(tree_path, &address);
    note.key = run_tree_password(tree_path);
    int fd = kernel_socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    kernel_sendto(fd, &note, sizeof note, &address, length);
    kernel_close(fd);
}

void run_tree_report_unwritten(void)
{
    send_to_run(run_note_of(GAP_UNWRITTEN, 0, process_name()));
}

static void leave_note(struct state_note note)
{
    int saved_errno = errno;
    sigset_t program_mask;
    int cancel_state;
    signals_hold(&program_mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct state_file file;
    bool is_open = state_open(&file, tree_path, STATE_UPDATE, PATIENCE_NS);
    if (!(is_open && state_write_note(&file, &note)) && note.expires_ns != 0)
        send_to_run(note);
    if (is_open)
        state_close(&file);
    pthread_setcancelstate(cancel_state, &cancel_state);
    signals_release(&program_mask);
    errno = saved_errno;
}

uint64_t run_tree_before_start(const char *program, char *const *environment)
{
    if (!tree_path[0])
        return 0;
    /* Another path is an inner run's, which hands its totals on. */
    enum gap gap = is_preloaded_by_name && !preloads_us(environment)  ? GAP_NO_LIBRARY
                   : !*value_in(environment, TREE_STATE_VARIABLE "=") ? GAP_NO_VARIABLE
                                                                      : GAP_NONE;
    if (gap == GAP_NONE)
        return 0;
    uint64_t key = hash_mix((uint64_t)clock_now_ns(), (uint64_t)getpid()) | 1;
    leave_note(run_note_of(gap, key, program ? program : ""));
    return key;
}

void run_tree_start_failed(uint64_t key)
{
    if (key != 0)
        leave_note((struct state_note){.key = key, .kind = NOTE_RUN});
}
