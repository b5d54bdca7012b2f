#include "cli/common/procfs.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct proc_path proc_path(pid_t pid, const char *entry)
{
    struct proc_path path;
    snprintf(path.string, sizeof path.string, "/proc/%d/%s", pid, entry);
    return path;
}

char *proc_find(pid_t pid, const char *entry, char delimiter, const char *pattern)
{
    FILE *file = fopen(proc_path(pid, entry).string, "re");
    if (!file)
        return NULL;
    char *record = NULL;
    size_t size = 0;
    int mismatch = FNM_NOMATCH;
    while (mismatch && getdelim(&record, &size, delimiter, file) > 0) {
        *strchrnul(record, delimiter) = '\0';
        mismatch = fnmatch(pattern, record, 0);
    }
    fclose(file);
    if (mismatch)
        free(record);
    errno = 0;
    return mismatch ? NULL : record;
}

unsigned long proc_auxiliary(pid_t pid, unsigned long type)
{
    FILE *file = fopen(proc_path(pid, "auxv").string, "re");
    if (!file)
        return 0;
    unsigned long pair[2];
    unsigned long value = 0;
    while (fread(pair, sizeof pair, 1, file) == 1)
        value = pair[0] == type ? pair[1] : value;
    fclose(file);
    return value;
}

void proc_executable(pid_t pid, char path[PATH_MAX])
{
    ssize_t length = readlink(proc_path(pid, "exe").string, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
}

bool proc_entry_is_shared(pid_t pid, const char *entry)
{
    struct stat its;
    struct stat ours;
    return stat(proc_path(pid, entry).string, &its) == 0 &&
           stat(proc_path(getpid(), entry).string, &ours) == 0 && its.st_dev == ours.st_dev &&
           its.st_ino == ours.st_ino;
}
