#!/bin/bash
# download.sh CLIENT ROUNDS WIDTH TIMEOUT: downloads $URL, WIDTH at once and ROUNDS times in a row,
# and prints the bodies. $RUN stands before the program under test. A download that takes more than
# TIMEOUT seconds fails. `download.sh serve` prepares and becomes the server.
# shellcheck disable=SC2086 # $RUN is a command with its arguments
set -eu
here=$(dirname "$0")

by_curl() {
    local curl=("${@:4}" --disable --silent --show-error --no-progress-meter --fail --cacert cert.pem
        --max-time "$3")
    if [ "$2" = 1 ]; then
        "${curl[@]}" "$URL?[1-$1]"
        return
    fi
    for _ in $(seq "$1"); do
        "${curl[@]}" --parallel --parallel-immediate --output 'part-#1' "$URL?[1-$2]"
        cat part-*
    done
}

# What nginx thinks of a failure is in its log. The curl in front of it runs bare.
through_nginx() {
    "$here/../clients/nginx-config.sh" 8000 "proxy_pass $URL; proxy_read_timeout $3s; proxy_send_timeout $3s" >proxy.conf
    unshare --map-user=1000 --map-group=1000 $RUN nginx -e stderr -p . -c proxy.conf 2>proxy.log &
    trap 'kill $!; wait; sed "s/.*\*[0-9]* //" proxy.log >&2' EXIT
    until [ -s nginx-8000.pid ]; do
        kill -0 $!
        sleep 0.01
    done
    URL=http://127.0.0.1:8000/ by_curl "$1" "$2" 60 curl 2>/dev/null
}

case $1 in
serve)
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null
    exec python3 "$here/server.py"
    ;;
curl) by_curl "${@:2}" $RUN curl ;;
node) NODE_EXTRA_CA_CERTS=cert.pem $RUN node "$here/download.mjs" "${@:2}" ;;
asyncio) $RUN python3 "$here/download.py" EpollSelector "${@:2}" ;;
asyncio-poll) $RUN python3 "$here/download.py" PollSelector "${@:2}" ;;
java)
    [ -e Download.class ] || javac -d . "$here/Download.java"
    $RUN java -XX:-UsePerfData -XX:TieredStopAtLevel=1 Download "${@:2}"
    ;;
nginx) through_nginx "${@:2}" ;;
esac
