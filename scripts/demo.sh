#!/bin/sh
# Shows curl meeting a server that starts a second late: first bare, then with the library.
set -eu

library=$(realpath "${1:?usage: $0 LIBRARY}")
site=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$site"' EXIT
trap 'exit 1' HUP INT TERM
echo "Hello from the late server." >"$site/index.html"

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
url=http://127.0.0.1:$port/

fetch() {
    status=0
    env "$@" curl --disable --noproxy '*' --silent --show-error "$url" 2>&1 || status=$?
    echo "[exit status $status]"
}

printf '\nNothing listens on port %s yet, so curl fails at once:\n\n' "$port"
echo "\$ curl $url"
fetch
bare_status=$status

printf '\nThe same curl with the library, and a server that starts a second from now:\n\n'
echo "\$ LD_PRELOAD=$library curl $url"
(sleep 1 && exec python3 -m http.server --bind 127.0.0.1 --directory "$site" "$port") \
    >/dev/null 2>&1 &
server=$!
fetch LD_PRELOAD="$library"

[ "$bare_status" -ne 0 ] && [ "$status" -eq 0 ]
