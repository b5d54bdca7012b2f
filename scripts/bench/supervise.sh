# The section of run.sh that times healthy calls under `retryshim run --supervise`.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

supervised=("$retryshim" run --supervise --stats off --)

# The measuring program calls libc's own connect, and so bypasses the library.
blocking_connect_ns() {
    "$@" "$measure" connect 300 | cut -f1
}

# go_call_ns 'ARGUMENTS OF DIALS' [LAUNCHER]...
go_call_ns() {
    local arguments
    read -ra arguments <<<"$1"
    "${@:2}" "$build/clients/dials" -count 1000 -workers 1 "${arguments[@]}" |
        awk -F= '{ seen[$1] = $2 } END { if (seen["ok"] != 1000) exit 1; print seen["us"] }'
}

# against_bare ROW MEASUREMENT...: the launcher is added at the end.
against_bare() {
    local row=$1
    shift
    for _ in $(seq 5); do
        echo "$("$@") $("$@" "${supervised[@]}")"
    done | median_of_pairs | label "$row"
}

# cpu_ms_of_children PID: the supervisor is a child of `run`.
cpu_ms_of_children() {
    pgrep -P "$1" -x retryshim | while read -r pid; do cpu_seconds "$pid"; done |
        awk '{ sum += $1 } END { print sum * 1000 }'
}

waiting_dials() {
    local before
    "${supervised[@]}" "$build/clients/dials" -count 5000 127.0.0.1:7000 >/dev/null 2>&1 &
    sleep 3
    before=$(cpu_ms_of_children $!)
    sleep 5
    compare '5000 Go dials, while they wait' '' 5000 \
        "$(cpu_ms_of_children $! | awk -v before="$before" '{ print $1 - before }')"
    wait $!
}

section_supervise() {
    local servers=()
    echo peer.test 127.0.0.1 >zone
    cp /etc/resolv.conf resolv.conf.saved
    "$build/clients/zone" 127.0.0.1 zone >/dev/null &
    servers+=($!)
    "$build/clients/dials" -serve 127.0.0.1:7900 &
    servers+=($!)
    "$retryshim" wait 127.0.0.1:53 127.0.0.1:7900 2>/dev/null
    {
        against_bare 'blocking connect' blocking_connect_ns
        against_bare 'Go: dial and close' go_call_ns 127.0.0.1:7900
        against_bare 'Go: lookup, 2 queries' go_call_ns '-lookup peer.test'
        printf 'search a.svc.test svc.test test\noptions ndots:5\n' >>/etc/resolv.conf
        against_bare 'Go: lookup under ndots:5, 6 queries' go_call_ns '-lookup peer'
    } | table 'Healthy calls under the supervisor' ns
    cat resolv.conf.saved >/etc/resolv.conf
    kill "${servers[@]}"
    waiting_dials | table "The supervisor's CPU time through an outage" ms
}
