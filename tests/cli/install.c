/* Installs into the sandbox's own /usr/local, and unpacks the package there. */
#include "tests/cli/shell.h"

#define MAKE "env -u MAKEFLAGS -u BUILD make --silent --jobs=2 "

#ifdef __x86_64__
#define PLATFORM_FILE "644 opt/lib64/retryshim-platforms/i686/libretryshim.so\n"
#else
#define PLATFORM_FILE ""
#endif

static void expect_main_job(const char *launcher)
{
    struct server *server = start_server((struct server_plan){0});
    refuse_first(2, PORT);
    EXPECT_REFUSAL(text("cd /; %s " KNOCK, launcher), 0, "statistics");
    stop_server(server);
    remove_rules("input");
}

/* A tree without history, as from a tarball, gets some. */
static void clone_source(void)
{
    output_of(
        "git init -q origin; cd origin; (cd $SOURCE; cp -r Makefile cli docs policy scripts shim "
        "tests $OLDPWD); "
        "git add .; git -c user.name=tester -c user.email=tester@localhost commit -qm source; "
        "cd ..; git clone -q file://$PWD/origin clone");
}

SANDBOXED_TEST(install_from_a_clone_works_without_it_and_uninstalls)
{
    clone_source();
    /* ldconfig replaces its cache by renaming, so it needs an /etc that it may write in. */
    output_of(
        "mkdir etc; cp -rL /etc/ld.so.* /etc/hosts /etc/passwd etc; cp -a /etc/alternatives etc; "
        "mount --bind etc /etc; mount -t tmpfs tmpfs /usr/local; mount -t tmpfs tmpfs /var/cache");
    output_of(MAKE "-C clone install CFLAGS=-O0 'LDCONFIG=ldconfig -X'; mv clone moved");
    expect_main_job("LD_PRELOAD=libretryshim.so");
    expect_main_job("/usr/local/bin/retryshim run");
    EXPECT_CONTAINS(output_of(MAKE "-C moved --dry-run uninstall"), "ldconfig");
    EXPECT_QUIET(MAKE "-C moved uninstall LDCONFIG=; find /usr/local -type f", "");

    output_of(MAKE
              "-C moved install CFLAGS=-O0 DESTDIR=\"$PWD/stage\" PREFIX=/opt LIBDIR=/opt/lib64");
    EXPECT_QUIET("cd stage; find . -type f -printf '%m %P\\n' | sort -k 2",
                 "755 opt/bin/retryshim\n644 opt/include/retryshim.h\n644 "
                 "opt/lib64/libretryshim.so\n" PLATFORM_FILE
                 "644 opt/share/bash-completion/completions/retryshim\n"
                 "644 opt/share/man/man1/retryshim.1\n644 opt/share/man/man7/libretryshim.7\n");
    expect_main_job(TEST_DIRECTORY "/stage/opt/bin/retryshim run");
}

SANDBOXED_TEST(package_runs_its_main_job)
{
    const char *package = "$BUILD/retryshim_" RETRYSHIM_VERSION "_$(dpkg --print-architecture).deb";
    output_of(text("dpkg-deb --extract %s root", package));
    expect_main_job(TEST_DIRECTORY "/root/usr/bin/retryshim run --supervise");
    expect_main_job(TEST_DIRECTORY "/root/usr/bin/retryshim run");
    EXPECT_CONTAINS(output_of(text("dpkg-deb --field %s Depends", package)), "libseccomp2");
}

/* Outside the sandbox, since lintian unpacks files that belong to other users. */
TEST(package_lacks_only_a_licence)
{
    EXPECT_TEXT(sh("lintian $BUILD/retryshim_" RETRYSHIM_VERSION "_*.deb | grep '^E:'").out,
                "E: retryshim: no-copyright-file\n");
}

SANDBOXED_TEST(library_alone_needs_no_libseccomp)
{
    EXPECT_LACKS(output_of(MAKE "-C $SOURCE --dry-run BUILD=$PWD/build lib"), "seccomp");
    EXPECT_LACKS(output_of("readelf --dynamic $BUILD/libretryshim.so"), "seccomp");
}
