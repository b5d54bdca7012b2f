#!/bin/sh
# Fails on an include that points up the layers or closes a circle. Run it from the tree's root.
set -eu

# Prints "FILE INCLUDED" for each include of the product's own headers.
includes() {
    find policy shim cli -name '*.[ch]' -exec grep -H '^ *# *include *"' {} + |
        sed 's/:[^"]*"\([^"]*\)".*/ \1/' | sort
}

check_layers() {
    includes | awk '
        function folder(path) { sub("/?[^/]*$", "", path); return path }
        function rank(path) { return folder(path) in ranks ? ranks[folder(path)] : path ~ "^cli/" ? top : 0 }
        function refuse(reason) { print $1 ": includes " $2 ", " reason; refused = 1 }
        BEGIN {
            # Lowest first. The rest of cli/ comes last, and shim/ itself holds the public header.
            top = 1 + split("shim policy/base policy/config policy shim/os shim/core " \
                            "shim/fd shim/wait shim/wrappers cli/common", layers)
            for (i in layers) ranks[layers[i]] = i + 0
        }
        !rank($1) || !rank($2) { refuse("and one of them is in no layer"); next }
        rank($2) > rank($1) { refuse("which is in a higher layer"); next }
        $1 ~ "^cli/" && $2 ~ "^shim/" && rank($2) > ranks["shim/core"] {
            refuse("which the command does not link")
        }
        END { exit refused }' >&2
}

# x.c and x.h are one unit. tsort names the members of each circle.
check_circles() {
    includes | sed 's/\.[ch] / /; s/\.[ch]$//' | tsort >/dev/null
}

status=0
check_layers || status=1
check_circles || status=1
exit $status
