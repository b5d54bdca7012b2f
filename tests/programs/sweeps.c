/* retryshim sweep on real programs: those that hide a cut download, and those that do not. */
#include "tests/programs/services.h"
#include "tests/support/check/sandbox.h"
#include "tests/support/check/suite.h"
#include "tests/support/process.h"

#include <string.h>

#define RETRYSHIM "\"$TEST_BUILD/retryshim\" "
#define URL "http://127.0.0.1:" SERVICE_PORT "/data"
#define PG " -h 127.0.0.1 -p " SERVICE_PORT " -U tester postgres"

static void serve(const char *command)
{
    start_command(text("exec %s >/dev/null 2>&1", command));
    must_run(RETRYSHIM "wait 127.0.0.1:" SERVICE_PORT);
}

static void serve_website(void)
{
    serve("python3 \"$TEST_SOURCE/tests/cli/clients/website.py\" " SERVICE_PORT);
}

/* Expects this outcome of a cut, and returns the status. Servers write elsewhere than it runs. */
static int sweep(const char *command, const char *after_a_cut)
{
    struct outcome outcome = run_command(
        text("mkdir -p work; cd work; " RETRYSHIM "sweep --timeout 3s --format json %s", command));
    in_case(text("%s%s", outcome.err, outcome.out));
    const char *cut = strstr(outcome.out, "\"fault\":\"cut\"");
    EXPECT(cut);
    EXPECT_CONTAINS(text("%.*s", (int)strcspn(cut, "\n"), cut), after_a_cut);
    return outcome.status;
}

static void expect_truncation(const char *command, const char *detail)
{
    EXPECT_EQ(sweep(command, text("\"succeeded with different output\",\"detail\":\"%s", detail)),
              1);
}

SANDBOXED_TEST(pg_dump_into_gzip_is_flagged)
{
    prepare_service(&postgresql_service);
    start_service(&postgresql_service);
    must_run("psql -X" PG " -c 'create table rows as select generate_series(1, 50000)'");
    expect_truncation("sh -c 'pg_dump" PG " | gzip >dump.gz'", "dump.gz has ");
}

SANDBOXED_TEST(node_pipe_to_a_file_is_flagged)
{
    serve_website();
    expect_truncation("node -e 'http.get(\"" URL
                      "\", r => r.pipe(fs.createWriteStream(\"data\")))'",
                      "data has ");
}

SANDBOXED_TEST(python_copyfileobj_is_flagged)
{
    serve_website();
    expect_truncation("python3 -c 'import shutil, urllib.request\n"
                      "with urllib.request.urlopen(\"" URL
                      "\") as r, open(\"data\", \"wb\") as f:\n"
                      "    shutil.copyfileobj(r, f)'",
                      "data has ");
}

SANDBOXED_TEST(wget_resumes)
{
    serve_website();
    EXPECT_EQ(sweep("wget -q -O data " URL, "\"survived\""), 0);
}

SANDBOXED_TEST(git_fails_cleanly)
{
    must_run("git init -q origin; cd origin; head -c 300000 /dev/urandom >data; git add data; "
             "git -c user.name=t -c user.email=t@localhost commit -qm data");
    serve("git daemon --export-all --base-path=. --listen=127.0.0.1 --port=" SERVICE_PORT);
    EXPECT_EQ(sweep("sh -c 'rm -rf copy; git clone git://127.0.0.1:" SERVICE_PORT "/origin copy'",
                    "\"failed cleanly\""),
              0);
}

SANDBOXED_TEST(rsync_fails_cleanly)
{
    must_run("mkdir origin; head -c 300000 /dev/urandom >origin/data");
    write_file("rsyncd.conf", "use chroot = no\n[origin]\npath = " TEST_DIRECTORY "/origin\n");
    serve(AS_ORDINARY_USER "rsync --daemon --no-detach --config=rsyncd.conf --log-file=/dev/null "
                           "--address=127.0.0.1 --port=" SERVICE_PORT);
    EXPECT_EQ(sweep("sh -c 'rm -rf copy; rsync -r rsync://127.0.0.1:" SERVICE_PORT "/origin copy'",
                    "\"failed cleanly\""),
              0);
}
