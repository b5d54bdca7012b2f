#include "tests/support/process.h"

#include "tests/support/expect.h"
#include "tests/support/leave_out.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char **environment_without_preload(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    EXPECT(copy);
    for (size_t from = 0, to = 0; from < count; from++)
        if (strncmp(environ[from], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            copy[to++] = environ[from];
    return copy;
}

static int open_capture(void)
{
    int fd = MUST(memfd_create("output", MFD_CLOEXEC));
    MUST(fcntl(fd, F_SETFL, O_APPEND));
    return fd;
}

static const char *close_capture(int fd)
{
    const char *content = read_file(text("/proc/self/fd/%d", fd));
    close(fd);
    return content;
}

struct process start_command(const char *line)
{
    struct process process = {.out_fd = open_capture(), .err_fd = open_capture()};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, process.out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, process.err_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    char *arguments[] = {"sh", "-c", (char *)line, NULL};
    char **environment = environment_without_preload();
    EXPECT_EQ(posix_spawn(&process.pid, "/bin/sh", &actions, NULL, arguments, environment), 0);
    free(environment);
    posix_spawn_file_actions_destroy(&actions);
    return process;
}

int await_exit(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) < 0)
        EXPECT_EQ(errno, EINTR);
    return status;
}

struct outcome finish_command(struct process process)
{
    int status = await_exit(process.pid);
    return (struct outcome){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .out = close_capture(process.out_fd),
        .err = close_capture(process.err_fd),
    };
}

struct outcome run_command(const char *line)
{
    return finish_command(start_command(line));
}

const char *must_run(const char *line)
{
    struct outcome outcome = run_command(line);
    if (outcome.status || outcome.signal)
        FAIL("status %d, signal %d from: %s\n%s", outcome.status, outcome.signal, line,
             outcome.err);
    return outcome.out;
}

pid_t start_fixture(void (*serve)(void *), void *state)
{
    pid_t pid = MUST(fork());
    if (pid == 0) {
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
        serve(state);
        kill(getpid(), SIGKILL);
    }
    return pid;
}

void stop_fixture(pid_t pid)
{
    MUST(kill(pid, SIGKILL));
    await_exit(pid);
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

void expect_child_succeeds(pid_t pid)
{
    EXPECT_EQ(await_exit(pid), 0);
}

static pid_t try_vfork_to_close(int fd, const char *program)
{
    /* NOLINTBEGIN(clang-analyzer-*fork): real programs do this, whatever POSIX allows. */
    pid_t pid = vfork();
    if (pid == 0) {
        close(fd);
        if (program)
            execve(program, (char *[]){(char *)program, NULL}, (char *[]){NULL});
        _exit(program ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    return pid;
}

pid_t vfork_to_close(int fd, const char *program)
{
    leave_out_if(UNDER_TSAN || running_under("qemu") || running_under("valgrind"),
                 "the checker or emulator turns vfork into fork");
    return MUST(try_vfork_to_close(fd, program));
}
