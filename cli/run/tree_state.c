#include "cli/run/tree_state.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/common/variables.h"
#include "shim/core/run_tree.h"
#include "shim/os/kernel.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOCK_PATIENCE_NS (2 * SECOND)

enum {
    ROOM_WANTED = 1024 * 1024,
    MOST_LETTERS = 4096
};

static char *secret_path_in(const char *directory)
{
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) != 0)
        err(EXIT_RUN_FAILED, "getentropy");
    return formatted("%s/%016" PRIx64 "%016" PRIx64, directory, secret[0], secret[1]);
}

/*
 * Root's command may go on as another user, whose counts belong in the table too. So there the
 * file is open to whoever knows its name, which only the tree's environment tells. TMPDIR may be
 * another user's, who can put a directory of their own in the place of ours.
 */
static bool create_file(const struct tree_state *tree)
{
    bool may_change_user = geteuid() == 0;
    struct stat status;
    int directory = open(tree->directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool is_private = fstat(directory, &status) == 0 && status.st_uid == geteuid() &&
                      (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
    int fd =
        is_private ? openat(directory, basename(tree->path), O_CREAT | O_EXCL | O_CLOEXEC, 0) : -1;
    bool is_made = fd >= 0 && fchmod(fd, may_change_user ? 0666 : 0600) == 0 &&
                   fchmod(directory, may_change_user ? 0711 : 0700) == 0;
    close(fd);
    close(directory);
    return is_made;
}

static void remove_files(const struct tree_state *tree)
{
    unlink(tree->path);
    rmdir(tree->directory);
}

static bool leave_note(const char *path, struct state_note note)
{
    struct state_file file;
    if (!state_open(&file, path, STATE_UPDATE, LOCK_PATIENCE_NS))
        return false;
    bool is_written = state_write_note(&file, &note);
    state_close(&file);
    return is_written;
}

/* A file system with no limit has no blocks. */
static bool is_nearly_full(const char *directory)
{
    struct statvfs space;
    return statvfs(directory, &space) == 0 && space.f_blocks > 0 &&
           (uint64_t)space.f_bavail * space.f_frsize < ROOM_WANTED;
}

static bool create_in(const char *parent, struct tree_state *tree, bool needs_room)
{
    if (!parent || parent[0] != '/' || (needs_room && is_nearly_full(parent)))
        return false;
    tree->directory = formatted("%s/retryshim.XXXXXX", parent);
    if (mkdtemp(tree->directory)) {
        tree->path = secret_path_in(tree->directory);
        if (create_file(tree) &&
            (leave_note(tree->path, run_note_of(GAP_NONE, 0, "retryshim")) || !needs_room))
            return true;
        remove_files(tree);
        free(tree->path);
    }
    free(tree->directory);
    return false;
}

/* A container with a read-only root still has /dev/shm. With every disk full, the command runs. */
static void create_somewhere(struct tree_state *tree)
{
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    const size_t count = sizeof parents / sizeof *parents;
    for (size_t i = 0; i < 2 * count; i++)
        if (create_in(parents[i % count], tree, i < count))
            return;
    errx(EXIT_RUN_FAILED, "cannot make a directory in /tmp or /dev/shm; set TMPDIR, or use --exec");
}

static int open_mailbox(const char *path)
{
    struct sockaddr_un address;
    socklen_t length = run_tree_address(path, &address);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || kernel_bind(fd, (struct sockaddr *)&address, length) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Until an inner run has handed its totals on, the outer one lacks them. */
static struct state_note debt_of(const struct tree_state *tree)
{
    return run_note_of(GAP_UNWRITTEN, run_tree_password(tree->path), "an inner retryshim run");
}

void tree_state_start_janitor(struct tree_state *tree)
{
    pid_t parent = getpid();
    tree->janitor = fork();
    if (tree->janitor > 0)
        setpgid(tree->janitor, tree->janitor);
    if (tree->janitor != 0)
        return;
    sigset_t all;
    sigfillset(&all);
    close_inherited_descriptors();
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (getppid() == parent)
        sigwaitinfo(&all, NULL);
    remove_files(tree);
    _exit(EXIT_SUCCESS);
}

void tree_state_leave_ended_run(void)
{
    const char *outer_path = getenv(TREE_STATE_VARIABLE);
    if (!outer_path || access(outer_path, W_OK) == 0)
        return;
    unsetenv(TREE_STATE_VARIABLE);
    variable_restore("stats");
}

void tree_state_create(struct tree_state *tree)
{
    const char *outer_path = getenv(TREE_STATE_VARIABLE);
    tree->outer_path = outer_path ? formatted("%s", outer_path) : NULL;
    create_somewhere(tree);
    tree->mailbox = open_mailbox(tree->path);
    if (outer_path)
        leave_note(outer_path, debt_of(tree));
    setenv(TREE_STATE_VARIABLE, tree->path, true);
    variable_override("stats", "off");
}

static void add_to_outer_run(const struct tree_state *tree, const struct snapshot *totals)
{
    struct state_file file;
    if (!state_open(&file, tree->outer_path, STATE_UPDATE, LOCK_PATIENCE_NS))
        return;
    bool is_whole = totals->gaps[GAP_NONE] && totals->damaged == 0;
    for (size_t i = 0; i < totals->count; i++) {
        struct state_record record;
        state_read(&file, totals->records[i].key, totals->records[i].kind, &record);
        state_record_add(&record, totals->records[i].key, &totals->rows[i]);
        is_whole &= state_write(&file, &record);
    }
    struct state_note debt = debt_of(tree);
    for (enum gap gap = GAP_NONE + 1; gap < GAP_COUNT; gap++)
        if (totals->gaps[gap]) {
            struct state_note note = run_note_of(gap, debt.key + gap, totals->gaps[gap]);
            is_whole &= state_write_note(&file, &note);
        }
    debt.expires_ns = 0;
    if (is_whole)
        state_write_note(&file, &debt);
    state_close(&file);
}

/* It has a bound, since a stranger can keep sending. */
static void read_mailbox(const struct tree_state *tree, struct snapshot *totals)
{
    struct state_note note;
    ssize_t size;
    for (int i = 0; i < MOST_LETTERS && (size = read(tree->mailbox, &note, sizeof note)) >= 0; i++)
        if (size == sizeof note && note.key == run_tree_password(tree->path))
            snapshot_add_gap(totals, note.run.gap, note.run.program);
    close(tree->mailbox);
}

/* A janitor that has already been reaped is no longer ours to signal. */
static void dismiss_janitor(pid_t janitor)
{
    if (janitor > 0 && waitpid(janitor, NULL, WNOHANG) == 0 && kill(janitor, SIGKILL) == 0)
        waitpid(janitor, NULL, 0);
}

bool tree_state_finish(struct tree_state *tree, struct snapshot *totals)
{
    bool is_taken = snapshot_take(totals, tree->path);
    read_mailbox(tree, totals);
    remove_files(tree);
    dismiss_janitor(tree->janitor);
    if (tree->outer_path)
        add_to_outer_run(tree, totals);
    return is_taken;
}
