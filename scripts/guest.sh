#!/bin/sh
# A small Debian under qemu-system, with Debian's own kernel and no network device. It needs no
# privilege. Run it through `make test-kernels`.
#
#     guest.sh unpack ARCHITECTURE BUILD            makes BUILD/root
#     guest.sh run ARCHITECTURE BUILD COMMAND       runs a line of sh there, with BUILD as /build
set -eu

architecture=$2
mkdir -p "$3"
build=$(realpath "$3")
root=$build/root

# The machine's own package sources, with a state of their own.
guest_apt() {
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o Dir::State="$build/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$build/apt" \
        -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" "$@"
}

unpack() {
    rm -rf "$root.new"
    mkdir -p "$build/apt/lists/partial" "$build/apt/archives/partial" "$root.new"
    guest_apt update
    guest_apt install --download-only --no-install-recommends "linux-image-$architecture" \
        tiny-initramfs base-files dash coreutils diffutils grep sed gawk gzip mount util-linux kmod iproute2 \
        nftables procps locales libc-bin binutils libgcc-s1 python3 check
    for package in "$build"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$root.new"
    done
    rm -r "$build/apt"

    cd "$root.new"
    mv boot/vmlinuz-* "$build/kernel"
    # It all has to fit in memory.
    rm -rf usr/share/doc usr/share/locale usr/share/man
    find lib/modules -name '*.ko*' ! -path '*/kernel/net/*' ! -path '*/kernel/lib/*' \
        ! -path '*/kernel/crypto/*' ! -name 'veth.*' ! -name 'dummy.*' -delete
    PATH=$PATH:/sbin depmod --basedir . "$(ls lib/modules)"
    ln -s gawk usr/bin/awk
    (cd etc && touch hosts resolv.conf nsswitch.conf passwd group)
    mv "$root.new" "$root"
}

write_init() {
    cat >"$root/init" <<END
#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
mkdir /dev/shm /dev/pts; mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
ulimit -n 200000
uname -srm
$1
echo "guest status \$?"
echo o >/proc/sysrq-trigger
sleep 60
END
    chmod +x "$root/init"
}

run() {
    case $architecture in
    amd64) emulator="qemu-system-x86_64 -cpu max" console=ttyS0 ;;
    arm64) emulator="qemu-system-aarch64 -machine virt -cpu cortex-a72" console=ttyAMA0 ;;
    esac
    write_init "$1"
    rm -rf "$root/build"
    mkdir "$root/build"
    (cd "$build" && cp -R libretryshim.so scenario-host scenario-runner preloads examples root/build)
    (cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0 >"$build/initrd")
    $emulator -smp 2 -m 2G -nic none -display none -serial stdio -no-reboot \
        -kernel "$build/kernel" -initrd "$build/initrd" \
        -append "console=$console loglevel=1 panic=-1" </dev/null | tee "$build/console"
    grep -q '^guest status 0' "$build/console"
}

case $1 in
unpack) unpack ;;
run) run "$4" ;;
*) exit 2 ;;
esac
