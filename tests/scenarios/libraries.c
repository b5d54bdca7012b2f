/* The library among others: those that the host opens, above all with RTLD_DEEPBIND, and musl. */
#include "tests/support/preloads/plugin.h"
#include "tests/support/scenario.h"

#include <dlfcn.h>
#include <pthread.h>

#ifndef RTLD_DEEPBIND
#define RTLD_DEEPBIND 0
#endif

static const struct plugin *open_plugin(int flags)
{
    leave_out_if(!ON_GLIBC, "musl has no RTLD_DEEPBIND, and its dlopen ignores the caller");
    leave_out_if(UNDER_SANITIZER,
                 "the sanitizer's dlopen hides the caller, and binds nothing deep");
    void *library = dlopen(text("%s/preloads/libplugin.so", getenv("TEST_BUILD")), flags);
    if (!library)
        FAIL("%s", dlerror());
    return dlsym(library, "plugin");
}

static void expect_plugin_rescued(int flags)
{
    require_parking();
    listen_after_refusals(2, PORT);
    listen_after_refusals(2, OTHER_PORT);
    setenv("PLUGIN_PORT", text("%d", PORT), 1);
    const struct plugin *plugin = open_plugin(flags);
    EXPECT(plugin->connected_at_load);
    EXPECT(plugin->connects(OTHER_PORT, SOCK_STREAM | SOCK_NONBLOCK));
}

SCENARIO(deep_library_is_reached_from_its_constructor_on, "")
{
    expect_plugin_rescued(RTLD_NOW | RTLD_DEEPBIND);
}

AFTERWARDS(deep_library_is_reached_from_its_constructor_on)
{
    EXPECT_ROW("connect", NULL, "calls=2 recovered=2 attempts=6");
}

SCENARIO(deep_library_is_reached_when_it_binds_lazily, "")
{
    expect_plugin_rescued(RTLD_LAZY | RTLD_GLOBAL | RTLD_DEEPBIND);
}

SCENARIO(deep_library_keeps_its_own_definitions, "")
{
    const struct plugin *plugin = open_plugin(RTLD_NOW | RTLD_DEEPBIND);
    EXPECT_EQ(plugin->getpagesize(), PLUGIN_ANSWER);
    EXPECT_EQ(plugin->shutdown(-1, SHUT_RD), PLUGIN_ANSWER);
    EXPECT_ERRNO(shutdown(-1, SHUT_RD), EBADF);
}

SCENARIO(ordinary_library_still_yields_to_libc, "")
{
    const struct plugin *plugin = open_plugin(RTLD_NOW);
    EXPECT_EQ(plugin->getpagesize(), getpagesize());
    EXPECT_ERRNO(plugin->shutdown(-1, SHUT_RD), EBADF);
}

SCENARIO(dlopen_looks_where_its_caller_says, "")
{
    const struct plugin *plugin = open_plugin(RTLD_NOW);
    EXPECT(!dlopen("libearly_caller.so", RTLD_NOW | RTLD_DEEPBIND));
    EXPECT_CONTAINS(dlerror(), "libearly_caller.so: cannot open");
    EXPECT(plugin->opens("libearly_caller.so", RTLD_NOW | RTLD_DEEPBIND));
    EXPECT(plugin->opens("libscripted_hook.so", RTLD_LAZY));
    EXPECT(plugin->opens("$ORIGIN/libfailing_sends.so", RTLD_LAZY | RTLD_DEEPBIND));
}

static const char *writable_parts_of_libc(void)
{
    return must_run(text("awk '/libc[.-]/ && $2 ~ /w/' /proc/%d/maps", getpid()));
}

static void *open_and_connect(void *start)
{
    pthread_barrier_wait(start);
    EXPECT(open_plugin(RTLD_LAZY | RTLD_DEEPBIND)->connects(PORT, SOCK_STREAM));
    return NULL;
}

SCENARIO(threads_open_deep_libraries_at_once_and_libc_ends_read_only,
         "RETRY_CHAOS='fail=ECONNREFUSED first=1'")
{
    pthread_t threads[8];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, COUNT_OF(threads));
    listen_on(LOOPBACK, PORT);
    const char *before = writable_parts_of_libc();
    for (int i = 0; i < COUNT_OF(threads); i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, open_and_connect, &start), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    EXPECT_TEXT(writable_parts_of_libc(), before);
}

AFTERWARDS(threads_open_deep_libraries_at_once_and_libc_ends_read_only)
{
    EXPECT_ROW("connect", DESTINATION, "calls=8 recovered>0 failed=0");
}

static void expect_libc_untouched(void)
{
    const struct plugin *plugin = open_plugin(RTLD_NOW | RTLD_DEEPBIND);
    listen_after_refusals(1, PORT);
    EXPECT(!plugin->connects(PORT, SOCK_STREAM));
    /* The preload behind us looks for its next function only now. */
    EXPECT_EQ(send(MUST(dial(LOOPBACK, PORT)), "x", 1, 0), 1);
}

SCENARIO(deep_library_is_left_alone_with_a_preload_behind_us, "",
         .preload_after = "libfailing_sends.so")
{
    expect_libc_untouched();
}

SCENARIO(deep_library_is_left_alone_when_disabled, "RETRY_DISABLE=1")
{
    expect_libc_untouched();
}

/* This machine's musl stands for that of every machine the library is built for. */
SCENARIO(library_imports_only_what_musl_has, "")
{
    leave_out_if(UNDER_SANITIZER, "this build needs the sanitizer's runtime");
    leave_out_if(sizeof(long) == 4, "the library stays off in a 32-bit musl program");
    const char *exports = run_command("readelf --wide --dyn-syms /lib/ld-musl-*.so.1").out;
    leave_out_if(!*exports, "musl is not installed");
    char *imports = text("%s", must_run("readelf --wide --dyn-syms \"$SCENARIO_LIBRARY\" | "
                                        "sed -n 's/.* GLOBAL .* UND \\([^@ ]*\\).*/\\1/p'"));
    EXPECT_CONTAINS(imports, "syscall\n");
    for (const char *name; *(name = strsep(&imports, "\n"));)
        if (!strstr(exports, text(" %s\n", name)))
            FAIL("musl has no %s, so a musl program would not start", name);
}
