#include "cli/sweep/trial.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/common/library.h"
#include "cli/common/variables.h"
#include "cli/sweep/session.h"
#include "shim/core/shared_state.h"
#include "shim/os/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* For what a command leaves running to finish, and for one that is overdue to be seen waiting. */
#define GRACE_NS (1500 * MILLISECOND)
#define TICK_NS (50 * MILLISECOND)
#define SEED "1"

/* Settings that could bring retries back, or change how a run without them goes. */
static const char *const cleared_settings[] = {"rules", "config", "hooks", "state"};

static struct trial *running;
static pid_t check_session;
static sigset_t awaited_signals;

void trials_prepare(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigemptyset(&awaited_signals);
    sigaddset(&awaited_signals, SIGCHLD);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&awaited_signals, endings[i]);
    }
    child_hold_signals();
}

/* One that forks as it is killed leaves a child for the next round. */
static void kill_session(pid_t session)
{
    kill(-session, SIGKILL);
    int64_t limit_ns = clock_now_ns() + GRACE_NS;
    while (session_signal(session, SIGKILL) && clock_now_ns() < limit_ns)
        usleep(1000);
}

static void wait_a_tick(void)
{
    int number = sigtimedwait(&awaited_signals, NULL, &(struct timespec){0, TICK_NS});
    if (number < 0 || number == SIGCHLD)
        return;
    if (check_session > 0)
        kill_session(check_session);
    for (struct trial *trial = running; trial; trial = trial->next_running) {
        kill_session(trial->session);
        tree_state_finish(&trial->tree, &trial->counts);
    }
    child_mimic(W_EXITCODE(0, number));
}

/* It is left unreaped, so that no other process can take the number of its session. */
static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static int end_session(pid_t session)
{
    int wait_status = 0;
    kill_session(session);
    waitpid(session, &wait_status, 0);
    return wait_status;
}

static FILE *scratch_file(const struct tree_state *tree)
{
    char *path = formatted("%s/output", tree->directory);
    FILE *file = fopen(path, "w+xe");
    if (!file)
        err(EXIT_RUN_FAILED, "cannot make %s", QUOTED(path));
    unlink(path);
    free(path);
    return file;
}

static pid_t fork_session(int in, int out, int error)
{
    pid_t pid = must_fork();
    if (pid == 0) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(in, STDIN_FILENO);
        dup2(out, STDOUT_FILENO);
        dup2(error, STDERR_FILENO);
    }
    return pid;
}

/* Only a file can be read again from its start by every run. */
static int open_input(void)
{
    struct stat input;
    bool is_file = fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode);
    return open(is_file ? "/proc/self/fd/0" : "/dev/null", O_RDONLY | O_CLOEXEC);
}

static void set_variables(const struct trial *trial)
{
    library_preload();
    variable_override("chaos", trial->rule);
    variable_override("seed", SEED);
    variable_override("log_level", "off");
    variable_override("report", "");
    variable_override("state", "");
    if (trial->has_retries)
        return;
    variable_override("attempts", "1");
    variable_override("connect_attempts", "");
    variable_override("getaddrinfo_attempts", "");
    variable_override("send_attempts", "");
    for (size_t i = 0; i < sizeof cleared_settings / sizeof *cleared_settings; i++)
        variable_override(cleared_settings[i], "");
}

void trial_start(struct trial *trial, const struct subject *subject)
{
    /* Else the last run's file would be taken for that of a `retryshim run` around us. */
    unsetenv(TREE_STATE_VARIABLE);
    tree_state_create(&trial->tree);
    tree_state_start_janitor(&trial->tree);
    trial->out = scratch_file(&trial->tree);
    trial->err = scratch_file(&trial->tree);
    trial->file_time_ns = outputs_mark_time();
    trial->started_ns = clock_now_ns();
    int input = open_input();
    trial->session = fork_session(input, fileno(trial->out), fileno(trial->err));
    if (trial->session == 0) {
        set_variables(trial);
        child_exec(subject->command);
    }
    close(input);
    trial->next_running = running;
    running = trial;
}

static bool is_over(struct trial *trial, int64_t timeout_ns)
{
    int64_t age_ns = clock_now_ns() - trial->started_ns;
    if (!trial->has_exited) {
        trial->elapsed_ns = age_ns;
        trial->has_exited = has_exited(trial->session);
    }
    if (trial->has_exited)
        return !session_signal(trial->session, 0) || age_ns > trial->elapsed_ns + GRACE_NS;
    if (age_ns < timeout_ns)
        return false;
    if (session_is_within_timeout(trial->session, trial->peer_is_silent))
        trial->ending = ENDED_WHILE_WAITING;
    else if (age_ns - timeout_ns > GRACE_NS)
        trial->ending = ENDED_HUNG;
    return trial->ending != ENDED_BY_ITSELF;
}

static bool passes_check(const struct trial *trial, const struct subject *subject)
{
    lseek(fileno(trial->out), 0, SEEK_SET);
    check_session = fork_session(fileno(trial->out), fileno(trial->err), fileno(trial->err));
    if (check_session == 0) {
        unsetenv(TREE_STATE_VARIABLE);
        child_exec((char *[]){"sh", "-c", (char *)subject->check, NULL});
    }
    int64_t limit_ns = capped_sum(clock_now_ns(), subject->timeout_ns);
    while (!has_exited(check_session) && clock_now_ns() < limit_ns)
        wait_a_tick();
    int wait_status = end_session(check_session);
    check_session = 0;
    return wait_status == 0;
}

static void keep_last_words(struct trial *trial)
{
    char *line = NULL;
    size_t size = 0;
    rewind(trial->err);
    for (ssize_t length; (length = getline(&line, &size, trial->err)) > 0;) {
        struct span words = span_trim((struct span){line, (size_t)length});
        if (words.length > 0) {
            struct text text = text_in(trial->last_words, sizeof trial->last_words);
            text_add_printable(&text, words);
        }
    }
    free(line);
}

static void finish(struct trial *trial, struct subject *subject)
{
    trial->wait_status = end_session(trial->session);
    if (!tree_state_finish(&trial->tree, &trial->counts))
        warnx("the counts of a run are lost: %s", trial->counts.problem.string);
    if (subject->outputs.count == 0)
        outputs_discover(&subject->outputs, subject->command, trial->file_time_ns);
    trial->contents = outputs_read(&subject->outputs, trial->out, trial->file_time_ns);
    if (subject->check && trial->wait_status == 0)
        trial->failed_check = !passes_check(trial, subject);
    keep_last_words(trial);
    fclose(trial->out);
    fclose(trial->err);
}

struct trial *trial_await_any(struct subject *subject)
{
    for (;; wait_a_tick()) {
        for (struct trial **link = &running; *link; link = &(*link)->next_running) {
            struct trial *trial = *link;
            if (is_over(trial, subject->timeout_ns)) {
                *link = trial->next_running;
                finish(trial, subject);
                return trial;
            }
        }
    }
}

/* What a terminal would act on, or JSON and XML could not hold, is spelt out as in $'\x1b'. */
static void put_shell_word(FILE *line, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    if (*word && !word[strspn(word, plain)]) {
        fprintf(line, " %s", word);
        return;
    }
    fputs(" '", line);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", line);
        else if ((*word >= ' ' && *word <= '~') || *word == '\n' || *word == '\t')
            fputc(*word, line);
        else
            fprintf(line, "'$'\\x%02x''", (unsigned char)*word);
    }
    fputc('\'', line);
}

char *trial_command_line(const struct trial *trial, const struct subject *subject)
{
    char *string;
    size_t size;
    FILE *line = open_memstream(&string, &size);
    if (!line)
        err(EXIT_RUN_FAILED, "open_memstream");
    fputs("retryshim run --attempts 1 --seed " SEED, line);
    for (size_t i = 0; i < sizeof cleared_settings / sizeof *cleared_settings; i++) {
        char *value = variable_value(cleared_settings[i]);
        if (value)
            fprintf(line, " --%s ''", cleared_settings[i]);
        free(value);
    }
    fputs(" --chaos", line);
    put_shell_word(line, trial->rule);
    fputs(" --", line);
    for (char **word = subject->command; *word; word++)
        put_shell_word(line, *word);
    fclose(line);
    return string;
}
