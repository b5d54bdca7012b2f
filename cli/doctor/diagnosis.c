#include "cli/doctor/diagnosis.h"

#include "cli/common/executable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define USE_SUPERVISE "Use `retryshim run --supervise`"
#define AVOID_PRIVILEGE                                                                        \
    "Start it as a user who needs no more privilege, or use a copy without the mode bits and " \
    "capabilities."

enum {
    MAX_INTERPRETERS = 8
};

__attribute__((format(printf, 4, 5))) static void conclude(struct diagnosis *diagnosis,
                                                           enum obstacle obstacle,
                                                           const char *remedy, const char *cause,
                                                           ...)
{
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(diagnosis->cause.string, sizeof diagnosis->cause.string, cause, arguments);
    va_end(arguments);
    diagnosis->obstacle = obstacle;
    diagnosis->yields_to_supervisor =
        obstacle == OBSTACLE_STATIC || obstacle == OBSTACLE_GO || obstacle == OBSTACLE_OTHER_LIBC;
    diagnosis->remedy = printable(remedy);
}

static const char *libc_of(const struct executable *executable)
{
    return strstr(executable->interpreter, "ld-musl") ? "musl" : "glibc";
}

/* `privilege` is what makes the dynamic linker distrust the environment, or NULL. */
static void judge_elf(const struct executable *program, const char *privilege,
                      struct diagnosis *diagnosis)
{
    /* The library is built with the command, so for the same machine and libc. */
    struct executable ours;
    if (!executable_read("/proc/self/exe", &ours))
        ours = *program;
    if (program->machine != ours.machine || program->bits != ours.bits)
        conclude(
            diagnosis, OBSTACLE_OTHER_MACHINE,
            program->interpreter[0] && !program->is_go
                ? "Preload a library that is built for it: `make CC=COMPILER BUILD=DIRECTORY lib`."
                : "No library can reach it. Use `run --supervise` of a retryshim that is built for "
                  "it.",
            "it is built for %s, and the library for %s", executable_machine_name(program),
            executable_machine_name(&ours));
    else if (program->is_go)
        conclude(diagnosis, OBSTACLE_GO, USE_SUPERVISE ".",
                 "it is a %s Go program, which connects without libc",
                 program->interpreter[0] ? "dynamically linked" : "static");
    else if (!program->interpreter[0])
        conclude(diagnosis, OBSTACLE_STATIC, USE_SUPERVISE ".",
                 "it is statically linked, so it loads no library");
    else if (strcmp(libc_of(&ours), "musl") == 0 && strcmp(libc_of(program), "musl") != 0)
        conclude(diagnosis, OBSTACLE_OTHER_LIBC,
                 USE_SUPERVISE ", or build the library with glibc, which serves both.",
                 "it uses glibc, and the library is built for musl");
    else if (privilege)
        conclude(diagnosis, OBSTACLE_PRIVILEGE, AVOID_PRIVILEGE,
                 "it %s, so LD_PRELOAD and RETRY_* are ignored", privilege);
    else
        conclude(diagnosis, OBSTACLE_NONE, "", "it is dynamically linked with %s, for %s",
                 libc_of(program), executable_machine_name(program));
}

static const char *privilege_gained(const char *path, const struct stat *status)
{
    struct statvfs mount;
    if (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID)
        return NULL;
    if (status->st_mode & S_ISUID && status->st_uid != getuid())
        return "is setuid";
    if (status->st_mode & S_ISGID && status->st_mode & S_IXGRP && status->st_gid != getgid())
        return "is setgid";
    bool has_capabilities = getxattr(path, "security.capability", NULL, 0) > 0;
    return has_capabilities && getuid() != 0 ? "has file capabilities" : NULL;
}

static void judge_file(const char *path, const struct stat *status,
                       const struct executable *program, struct diagnosis *diagnosis)
{
    judge_elf(program, privilege_gained(path, status), diagnosis);
    diagnosis->has_shared_asan = program->has_shared_asan;
    if (diagnosis->obstacle != OBSTACLE_NONE)
        return;
    if (access(program->interpreter, F_OK) != 0)
        conclude(diagnosis, OBSTACLE_CANNOT_RUN, "", "its dynamic linker %s is missing",
                 QUOTED(program->interpreter));
    else if (status->st_mode & (S_ISUID | S_ISGID))
        diagnosis->remedy = printable("It is setuid or setgid, though: for a user to whom that "
                                      "gives privilege, it will not.");
}

static bool is_runnable(const char *path, struct stat *status)
{
    if (stat(path, status) != 0)
        return false;
    errno = S_ISDIR(status->st_mode) ? EISDIR : EACCES;
    return S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

/* Leaves a name that has a slash, or that is not found, as it is. */
static void search_path(char name[PATH_MAX])
{
    const char *path = getenv("PATH");
    struct span rest = span_of(path ? path : "/bin:/usr/bin");
    char candidate[PATH_MAX];
    struct stat status;
    for (struct span directory; !strchr(name, '/') && span_next(&rest, ':', &directory);) {
        struct text text = text_in(candidate, sizeof candidate);
        text_printf(&text, "%.*s%s/%s", (int)directory.length, directory.start,
                    directory.length > 0 ? "" : ".", name);
        if (is_runnable(candidate, &status))
            span_copy(span_of(candidate), name, PATH_MAX);
    }
}

/* In `#!/usr/bin/env -S A=1 python3 -u`, the program that matters is python3. */
static void find_interpreter(char *line, char path[PATH_MAX])
{
    const char *word = strtok(line, " \t");
    span_copy(span_of(word ? word : "/bin/sh"), path, PATH_MAX);
    if (strcmp(basename(path), "env") != 0)
        return;
    while ((word = strtok(NULL, " \t")) && (word[0] == '-' || strchr(word, '=')))
        if (strcmp(word, "-u") == 0 || strcmp(word, "-C") == 0)
            strtok(NULL, " \t");
    if (word)
        span_copy(span_of(word), path, PATH_MAX);
}

/* Concludes, or puts the next interpreter in `path` and returns true. */
static bool follow(char path[PATH_MAX], struct diagnosis *diagnosis)
{
    struct executable program;
    struct stat status;
    const char *hint = strchr(path, '\r') ? "Remove the carriage return from the #! line." : "";
    if (!strchr(path, '/'))
        conclude(diagnosis, OBSTACLE_CANNOT_RUN, hint, "%s is not in PATH", QUOTED(path));
    else if (!is_runnable(path, &status))
        conclude(diagnosis, OBSTACLE_CANNOT_RUN, hint, "%s cannot be run: %s", QUOTED(path),
                 strerror(errno));
    else if (!executable_read(path, &program)) {
        const char *privilege = privilege_gained(path, &status);
        conclude(diagnosis, privilege ? OBSTACLE_PRIVILEGE : OBSTACLE_CANNOT_RUN,
                 privilege ? AVOID_PRIVILEGE : "Start it, and ask about its process ID.", "it %s",
                 privilege ? privilege : "cannot be read");
    } else if (program.format == EXECUTABLE_ELF)
        judge_file(path, &status, &program, diagnosis);
    else {
        /* execvp hands a file without #! to sh. */
        find_interpreter(program.interpreter, path);
        return true;
    }
    return false;
}

static void diagnose_program(const char *name, struct diagnosis *diagnosis)
{
    char path[PATH_MAX] = "";
    struct text route = text_in(diagnosis->route.string, sizeof diagnosis->route.string);
    span_copy(span_of(name), path, sizeof path);
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        search_path(path);
        text_printf(&route, "%s%s", depth > 0 ? ", a script run by " : "", PRINTABLE(path));
        if (!follow(path, diagnosis))
            return;
    }
    conclude(diagnosis, OBSTACLE_CANNOT_RUN, "", "its #! lines lead in a circle");
}

/* The way in which a launcher clears the environment of what it starts, or NULL. */
static const char *way_of_clearing(char *const *command)
{
    const char *name = basename(command[0]);
    bool is_su = strcmp(name, "su") == 0 || strcmp(name, "runuser") == 0;
    bool is_env = strcmp(name, "env") == 0;
    const char *way =
        strcmp(name, "sudo") == 0 || strcmp(name, "doas") == 0 || strcmp(name, "pkexec") == 0
            ? "it"
            : NULL;
    for (char *const *word = command + 1; *word; word++) {
        if (strncmp(*word, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0 ||
            strcmp(basename(*word), "retryshim") == 0)
            return NULL;
        if (is_su &&
            (strcmp(*word, "-") == 0 || strcmp(*word, "-l") == 0 || strcmp(*word, "--login") == 0))
            way = "a login";
        if (is_env && word == command + 1 &&
            (strcmp(*word, "-i") == 0 || strcmp(*word, "--ignore-environment") == 0))
            way = "-i";
    }
    return way;
}

void diagnose_command(char *const *command, struct diagnosis *diagnosis)
{
    diagnosis->has_shared_asan = false;
    diagnose_program(command[0], diagnosis);
    const char *way = way_of_clearing(command);
    bool gains_privilege = diagnosis->obstacle == OBSTACLE_PRIVILEGE;
    if (!way || (diagnosis->obstacle != OBSTACLE_NONE && !gains_privilege))
        return;
    conclude(diagnosis, OBSTACLE_PRIVILEGE, "Put it first, as in `sudo retryshim run COMMAND`.",
             "%s drops LD_PRELOAD and the settings before it starts its command", way);
    diagnosis->yields_to_supervisor = !gains_privilege;
}

void diagnose_image(const char *path, bool is_privileged, struct diagnosis *diagnosis)
{
    struct executable program;
    if (executable_read(path, &program))
        judge_elf(&program, is_privileged ? "is setuid, setgid or has file capabilities" : NULL,
                  diagnosis);
    else
        conclude(diagnosis, OBSTACLE_CANNOT_RUN, "", "its program cannot be read: %s",
                 strerror(errno));
}
