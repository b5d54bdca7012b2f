#include "cli/supervise/confinement.h"

#include "cli/common/procfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Nothing shows a Landlock domain from outside, so we mark the process by lowering this limit.
 * Linux has not enforced it since 2.4, and like the domain it is inherited and cannot be undone.
 */
#define MARK RLIMIT_LOCKS

static struct rlimit unmarked;
static enum {
    LANDLOCK_UNUSED,
    LANDLOCK_MARKED,
    LANDLOCK_ANYWHERE
} landlock;
static char *our_label; /* NULL where no module gives labels */

static char *label_of(pid_t thread)
{
    return proc_find(thread, "attr/current", '\n', "*");
}

void confinement_start(void)
{
    getrlimit(MARK, &unmarked);
    our_label = label_of(getpid());
}

static bool is_marked(pid_t thread)
{
    struct rlimit limit;
    return prlimit(thread, MARK, NULL, &limit) != 0 || limit.rlim_max < unmarked.rlim_max;
}

void confinement_note_landlock(pid_t thread)
{
    const struct rlimit marked = {0, 0};
    if (unmarked.rlim_max == 0 || prlimit(thread, MARK, &marked, NULL) != 0)
        landlock = LANDLOCK_ANYWHERE;
    else if (landlock == LANDLOCK_UNUSED)
        landlock = LANDLOCK_MARKED;
}

static bool has_other_label(pid_t thread)
{
    char *label = label_of(thread);
    bool differs = !label || strcmp(label, our_label) != 0;
    free(label);
    return differs;
}

bool confinement_differs(pid_t thread)
{
    return landlock == LANDLOCK_ANYWHERE || (landlock == LANDLOCK_MARKED && is_marked(thread)) ||
           (our_label && has_other_label(thread));
}

static bool shares(pid_t thread, const char *entry)
{
    struct stat theirs;
    struct stat ours;
    return stat(proc_path(thread, entry).string, &theirs) == 0 &&
           stat(proc_path(getpid(), entry).string, &ours) == 0 && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
}

bool confinement_shares_names(pid_t thread)
{
    struct stat status;
    return shares(thread, "ns/mnt") && shares(thread, "ns/net") && shares(thread, "root") &&
           stat(proc_path(thread, "").string, &status) == 0 && status.st_uid == geteuid();
}
