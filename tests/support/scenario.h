/*
 * A scenario is a small program that runs with the library preloaded, in a process, a network
 * and a directory of its own. To add one, put this in any tests/scenarios/NAME.c:
 *
 *      *
 *     SCENARIO(late_server_is_reached, "RETRY_DEADLINE=2s")
 *     {
 *         start_late_server(100);
 *         expect_greeting(MUST(dial(LOOPBACK, PORT)));
 *     }
 *
 *     AFTERWARDS(late_server_is_reached)
 *     {
 *         EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1");
 *         EXPECT_CONTAINS(scenario_stderr(), "ECONNREFUSED");
 *     }
 *
 * The string holds variables as sh would take them, and may be empty. Other members of struct
 * scenario can follow it, as in SCENARIO(name, "", .signal = SIGPIPE). RETRY_REPORT is set already.
 * AFTERWARDS is optional. It runs once the scenario has ended, in the same network and directory
 * but without the library. What it prints is shown.
 *
 *     make test-scenarios                                        all of them
 *     make test-scenarios CK_RUN_SUITE=NAME                      one file
 *     make test-scenarios CK_RUN_CASE=late_server_is_reached     one scenario
 *
 * Scenarios may use only libc and pthreads, since they are also built for other platforms.
 */
#pragma once

#include "tests/support/clock.h"
#include "tests/support/dns.h"
#include "tests/support/event_loop.h"
#include "tests/support/expect.h"
#include "tests/support/interruption.h"
#include "tests/support/leave_out.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"
#include "tests/support/server.h"
#include "tests/support/sockets.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct scenario {
    const char *settings;
    int status;                 /* the exit status it must end with */
    int signal;                 /* or the signal */
    const char *preload_before; /* a library to preload before ours, and one after it: a soname, */
    const char *preload_after;  /* or libNAME.so for tests/support/preloads/NAME.c */

    const char *name;
    struct place place;
    void (*run)(void);
    void (*afterwards)(void);
    struct scenario *next;
};

/* The struct is external so that the linker refuses two scenarios of one name. */
#define SCENARIO(id, ...)                                                                      \
    static void run_##id(void);                                                                \
    struct scenario scenario_##id = {                                                          \
        .name = #id, .place = {__FILE__, __LINE__}, .run = run_##id, .settings = __VA_ARGS__}; \
    __attribute__((constructor)) static void register_##id(void)                               \
    {                                                                                          \
        register_scenario(&scenario_##id);                                                     \
    }                                                                                          \
    static void run_##id(void)

#define AFTERWARDS(id)                                                 \
    static void after_##id(void);                                      \
    __attribute__((constructor)) static void register_after_##id(void) \
    {                                                                  \
        scenario_##id.afterwards = after_##id;                         \
    }                                                                  \
    static void after_##id(void)

void register_scenario(struct scenario *scenario);
const char *scenario_stderr(void);
