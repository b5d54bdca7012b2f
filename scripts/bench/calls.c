/* Times each workload through libc's own functions and through whatever is preloaded over them. */
#include "scripts/bench/commands.h"
#include "scripts/bench/samples.h"
#include "scripts/bench/workload.h"
#include "tests/support/expect.h"
#include "tests/support/process.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    TURN_NS = 371293, /* no divisor of the timer tick, which would always fall on one side */
    MAX_THREADS = 64,
    COUNTED_BATCHES = 9
};

struct runner {
    const struct workload *workload;
    double duration_ns;
    struct fixture fixture;
    struct samples samples;
    pthread_t thread;
};

static struct api apis[2];

/* Written by the tracer, which sees each system call enter and leave. */
static _Atomic long *tracer_stops;

static void load_api(struct api *api, void *handle)
{
#define LOAD(name) EXPECT(api->name = dlsym(handle, #name));
    API_FUNCTIONS(LOAD)
}

static double wall_ns(void)
{
    return nanoseconds_by(CLOCK_MONOTONIC);
}

static double system_calls(void)
{
    return (double)*tracer_stops / 2;
}

/* How far the meter moved during the timed steps, for each call. */
static double run_batch(struct runner *runner, enum side side, double (*meter)(void))
{
    const struct workload *workload = runner->workload;
    struct fixture *fixture = &runner->fixture;
    double total = 0;
    fixture->api = &apis[side];
    for (int i = 0; i < MAX_STEPS && workload->steps[i].run; i++) {
        double start = meter();
        for (int call = 0; call < workload->batch; call++) {
            fixture->slot = &fixture->slots[call];
            workload->steps[i].run(fixture);
        }
        total += workload->steps[i].timing == TIMED ? meter() - start : 0;
    }
    return total / workload->batch;
}

/* The clock picks the side, so that threads contend in the same code without a barrier. */
static enum side present_side(void)
{
    return (long long)wall_ns() / TURN_NS % 2;
}

static double take_turn(struct runner *runner, enum side side)
{
    double total = 0;
    int batches = 0;
    do {
        total += run_batch(runner, side, wall_ns);
        batches++;
    } while (present_side() == side);
    return total / batches;
}

static void *take_turns(void *context)
{
    struct runner *runner = context;
    for (double end_ns = wall_ns() + runner->duration_ns; wall_ns() < end_ns;) {
        double baseline = take_turn(runner, BASELINE);
        samples_add(&runner->samples, (double[]){baseline, take_turn(runner, SUBJECT)});
    }
    return NULL;
}

static void set_up(struct runner *runner, const struct workload *workload)
{
    runner->workload = workload;
    if (workload->set_up)
        workload->set_up(&runner->fixture);
}

/* The first runner is the main thread, since libc is quicker in a process that has no other. */
static void print_times(const struct workload *workload, long threads, double duration_ns)
{
    static struct runner runners[MAX_THREADS];
    for (int i = 0; i < threads; i++) {
        runners[i].duration_ns = duration_ns;
        set_up(&runners[i], workload);
    }
    for (int i = 1; i < threads; i++)
        EXPECT_EQ(pthread_create(&runners[i].thread, NULL, take_turns, &runners[i]), 0);
    take_turns(runners);
    for (int i = 1; i < threads; i++) {
        pthread_join(runners[i].thread, NULL);
        for (size_t pair = 0; pair < runners[i].samples.count; pair++)
            samples_add(&runners->samples, runners[i].samples.pairs[pair]);
    }
    samples_print(&runners->samples);
}

/* The least of a few batches leaves out what happens only once, or on a timer. */
static double fewest_system_calls(struct runner *runner, enum side side)
{
    double fewest = run_batch(runner, side, system_calls);
    for (int i = 1; i < COUNTED_BATCHES; i++) {
        double count = run_batch(runner, side, system_calls);
        fewest = count < fewest ? count : fewest;
    }
    return fewest;
}

static void print_added_system_calls(const struct workload *workload)
{
    static struct runner runner;
    set_up(&runner, workload);
    MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
    raise(SIGSTOP);
    printf("%.3g", fewest_system_calls(&runner, SUBJECT) - fewest_system_calls(&runner, BASELINE));
}

/* Also counts the child's system calls, if it asks to be traced. */
static void await_child(pid_t child)
{
    int status;
    while (MUST(waitpid(child, &status, 0)) && WIFSTOPPED(status)) {
        EXPECT(WSTOPSIG(status) == SIGSTOP || WSTOPSIG(status) == SIGTRAP);
        ++*tracer_stops;
        MUST(ptrace(PTRACE_SYSCALL, child, NULL, NULL));
    }
    EXPECT_EQ(status, 0);
}

/* Each measurement gets a process to itself. True in that process, which must exit. */
static bool is_child(void)
{
    fflush(stdout);
    pid_t child = MUST(fork());
    if (child != 0)
        await_child(child);
    return child == 0;
}

static const struct workload *group_named(const char *name)
{
    static const struct {
        const char *name;
        const struct workload *workloads;
    } groups[] = {{"main", main_workloads},      {"returning", returning_workloads},
                  {"redis", redis_workloads},    {"http", http_workloads},
                  {"other", other_workloads},    {"in-flight", in_flight_workloads},
                  {"pending", pending_workloads}};
    for (int i = 0; i < COUNT_OF(groups); i++)
        if (strcmp(name, groups[i].name) == 0)
            return groups[i].workloads;
    FAIL("no group of workloads is named %s", name);
}

static void prepare(void)
{
    void *library = dlopen(LIBC_SO, RTLD_NOW);
    EXPECT(library);
    load_api(&apis[BASELINE], library);
    load_api(&apis[SUBJECT], RTLD_DEFAULT);
    tracer_stops = shared_memory(sizeof *tracer_stops);
}

void measure_calls(char **operands)
{
    long threads = number_from(operands[1]);
    EXPECT(threads <= MAX_THREADS);
    prepare();
    for (const struct workload *each = group_named(operands[0]); each->name; each++) {
        printf("%s\t", each->name);
        if (is_child()) {
            print_times(each, threads, 1e6 * (double)number_from(operands[2]));
            exit(EXIT_SUCCESS);
        }
        printf("\t%s\t", each->target);
        if (is_child()) {
            print_added_system_calls(each);
            exit(EXIT_SUCCESS);
        }
        putchar('\n');
    }
}

void measure_connect(char **operands)
{
    const struct workload *workload = main_workloads;
    while (strcmp(workload->name, "connect, blocking") != 0)
        workload++;
    prepare();
    print_times(workload, 1, 1e6 * (double)number_from(operands[0]));
    putchar('\n');
}
