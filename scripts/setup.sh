#!/bin/sh
# Installs whichever Debian packages of the named groups are missing.
set -eu

usage() {
    echo "usage: $0 GROUP...    A group is build, lib, or a make target such as test or lint." >&2
    exit 2
}

packages_of() {
    case $1 in
    lib) echo make gcc libc6-dev ;;
    build) packages_of lib && echo libseccomp-dev ;;
    deb) packages_of build && echo dpkg-dev ;;
    demo) packages_of build && echo curl python3 ;;
    test) packages_of lib && echo check pkg-config iproute2 nftables util-linux locales python3 ;;
    test-all)
        packages_of test && packages_of deb
        echo libjemalloc2 libfaketime libproxychains4 libcap2-bin runsc
        echo bash curl wget socat netcat-openbsd openssh-client rsync rclone etcd-client
        echo openssh-server nginx haproxy gunicorn postgresql redis-server etcd-server
        echo mariadb-server mariadb-client
        echo python3 python3-redis python3-httpx python3-psycopg2 python3-pytest
        echo nodejs default-jdk-headless libpostgresql-jdbc-java ruby perl
        echo php-cli php-pgsql php-curl golang-go musl-tools busybox-static
        [ "$(uname -m)" != x86_64 ] || echo libc6-i386
        echo bash-completion man-db git lintian strace xxd procps openssl
        # Other builds of Node bring their own npm, and conflict with Debian's.
        command -v npm >/dev/null || echo npm
        ;;
    test-platforms)
        packages_of test
        echo musl-tools gcc-i686-linux-gnu libc6-dev-i386-cross libc6-i386 lib32gcc-s1
        echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
        ;;
    test-checkers) packages_of test && echo valgrind ;;
    test-kernels)
        packages_of test
        echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-system-x86 qemu-system-arm kmod cpio
        ;;
    test-cpython) packages_of test && echo python3 libpython3.11-testsuite ;;
    bench)
        packages_of build
        echo iproute2 util-linux procps mawk strace curl wait-for-it fiu-utils
        echo nginx wrk redis-server redis-tools nodejs python3 openssl default-jdk-headless
        ;;
    fuzz) packages_of lib && echo clang libclang-rt-dev ;;
    lint) packages_of build && echo check git clang-format clang-tidy shellcheck ;;
    *) usage ;;
    esac
}

missing_among() {
    for package; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || printf ' %s' "$package"
    done
}

absent_services() {
    for service in ssh nginx haproxy postgresql redis-server etcd mariadb rsync; do
        [ -e "/etc/init.d/$service" ] || echo "$service"
    done
}

# The tests start their own servers. Debian would start each one now and at every boot.
install_without_services() {
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'rm -f $policy' EXIT
        trap 'exit 1' HUP INT TERM
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod +x $policy
    fi
    new_services=$(absent_services)
    apt-get update -qq || echo "setup: going on with the package lists already here" >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" ||
        give_up "apt-get failed" " $*"
    for service in $new_services; do
        [ ! -e "/etc/init.d/$service" ] || update-rc.d "$service" disable
    done
}

give_up() {
    printf 'setup: %s. As root, run:\n\n    apt-get install%s\n\n' "$1" "$2" >&2
    exit 1
}

[ $# -gt 0 ] || usage
wanted=$(for group; do packages_of "$group"; done)
wanted=$(echo "$wanted" | tr ' ' '\n' | sort -u | tr '\n' ' ')

if ! command -v dpkg-query >/dev/null; then
    echo "setup: not Debian; going on as if these, or their like, are installed: $wanted" >&2
    exit 0
fi

# shellcheck disable=SC2086 # a list of package names
missing=$(missing_among $wanted)
if [ -z "$missing" ]; then
    exit 0
elif [ "$(id -u)" -eq 0 ]; then
    echo "setup: installing$missing"
    # shellcheck disable=SC2086
    install_without_services $missing
elif command -v sudo >/dev/null; then
    sudo "$0" "$@" || give_up "cannot install through sudo" "$missing"
else
    give_up "packages are missing, and there is no sudo to install them with" "$missing"
fi
