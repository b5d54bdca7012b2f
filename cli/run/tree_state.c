#include "cli/run/tree_state.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/common/variables.h"
#include "shim/core/shared_state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTER_PATIENCE_NS (2 * SECOND)

/* A container with a read-only root still has /dev/shm. */
static char *make_directory(void)
{
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        if (!parents[i] || parents[i][0] != '/')
            continue;
        char *directory = formatted("%s/retryshim.XXXXXX", parents[i]);
        if (mkdtemp(directory))
            return directory;
        free(directory);
    }
    errx(EXIT_RUN_FAILED, "cannot make a directory in /tmp or /dev/shm; set TMPDIR, or use --exec");
}

static char *secret_path_in(const char *directory)
{
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) != 0)
        err(EXIT_RUN_FAILED, "getentropy");
    return formatted("%s/%016" PRIx64 "%016" PRIx64, directory, secret[0], secret[1]);
}

/*
 * Root's command may go on as another user, whose counts belong in the table too. So there the
 * file is open to whoever knows its name, which only the tree's environment tells.
 */
static bool create_file(const struct tree_state *tree)
{
    bool may_change_user = geteuid() == 0;
    return mknod(tree->path, S_IFREG, 0) == 0 &&
           chmod(tree->directory, may_change_user ? 0711 : 0700) == 0 &&
           chmod(tree->path, may_change_user ? 0666 : 0600) == 0;
}

static void remove_files(const struct tree_state *tree)
{
    unlink(tree->path);
    rmdir(tree->directory);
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
    tree->directory = make_directory();
    tree->path = secret_path_in(tree->directory);
    if (!create_file(tree)) {
        warn("cannot make a file in %s", QUOTED(tree->directory));
        remove_files(tree);
        exit(EXIT_RUN_FAILED);
    }
    setenv(TREE_STATE_VARIABLE, tree->path, true);
    variable_override("stats", "off");
}

static void add_to_outer_run(const char *path, const struct snapshot *totals)
{
    struct state_file file;
    if (!state_open(&file, path, STATE_UPDATE, OUTER_PATIENCE_NS))
        return;
    for (size_t i = 0; i < totals->count; i++) {
        struct state_record record;
        state_read(&file, totals->records[i].key, totals->records[i].kind, &record);
        state_record_add(&record, totals->records[i].key, &totals->rows[i]);
        state_write(&file, &record);
    }
    state_close(&file);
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
    remove_files(tree);
    dismiss_janitor(tree->janitor);
    if (tree->outer_path)
        add_to_outer_run(tree->outer_path, totals);
    return is_taken;
}
