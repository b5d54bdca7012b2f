#!/bin/sh
# Builds BUILD/retryshim_VERSION_ARCHITECTURE.deb. Run it through `make deb`.
set -eu
umask 022

mkdir -p "$1/deb"
build=$(realpath "$1")
version=$2
work=$build/deb
root=$work/debian/retryshim
libdir=/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
maintainer="${DEBFULLNAME:-retryshim maintainers} <${DEBEMAIL:-retryshim@example.org}>"
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

install_files() {
    rm -rf "$work/debian"
    "${MAKE:-make}" --no-print-directory --silent install BUILD="$1/deb" DESTDIR="$root" \
        PREFIX=/usr LIBDIR="$libdir" CFLAGS="$(dpkg-buildflags --get CFLAGS)" \
        CPPFLAGS="$(dpkg-buildflags --get CPPFLAGS)" LDFLAGS="$(dpkg-buildflags --get LDFLAGS)"
    strip --strip-unneeded --remove-section=.comment "$root/usr/bin/retryshim" \
        "$root$libdir/libretryshim.so"
    install -D -m 644 -t "$root/usr/share/doc/retryshim" docs/*.md
    [ ! -d "$root$libdir/retryshim-platforms" ] ||
        echo "retryshim: binary-from-other-architecture [${libdir#/}/retryshim-platforms/i686/*]" |
        install -D -m 644 /dev/stdin "$root/usr/share/lintian/overrides/retryshim"
}

write_sources() {
    cat >"$work/debian/changelog" <<END
retryshim ($version) unstable; urgency=medium

  * Release $version.

 -- $maintainer  $(date --utc --rfc-email --date="@$SOURCE_DATE_EPOCH")
END
    cat >"$work/debian/control" <<END
Source: retryshim
Section: net
Priority: optional
Maintainer: $maintainer

Package: retryshim
Architecture: any
Depends: \${shlibs:Depends}
Description: retry the network calls of unmodified programs
 libretryshim is preloaded into a program, and retries its connect, getaddrinfo
 and send calls under a policy from the environment. It can also inject faults.
 .
 The retryshim command runs programs with it, reaches static and Go programs
 through seccomp, and explains settings and statistics.
END
}

pack() {
    cd "$work"
    cp debian/changelog "$root/usr/share/doc/retryshim/changelog"
    gzip -9n "$root/usr/share/doc/retryshim/changelog" "$root"/usr/share/man/man?/*
    mkdir "$root/DEBIAN"
    echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
    (cd "$root" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
    dpkg-shlibdeps --warnings=0 "$root/usr/bin/retryshim" "$root$libdir/libretryshim.so"
    dpkg-gencontrol -P"$root"
    dpkg-deb --root-owner-group --build "$root" "$build"
}

install_files "$1"
write_sources
pack
