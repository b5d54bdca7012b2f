# The sections of run.sh that time whole processes.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

# launch ROW BASELINE COMMAND [TARGET]
launch() {
    "$measure" launch 1500 "$2" "$3" | label "$1" "${4-}"
}

# kilobytes FIELD LIBRARY
kilobytes() {
    env -i LD_PRELOAD="$2" /bin/cat /proc/self/smaps_rollup |
        awk -v field="$1:" '$1 == field { print $2 }'
}

# added_memory ROW FIELD LIBRARY: a mean, since what a page fault maps depends on the load address.
added_memory() {
    local added
    added=$(for _ in $(seq 200); do
        echo $(($(kilobytes "$2" "$library") - $(kilobytes "$2" "$3")))
    done | mean)
    compare "$1" 1.00 64 "$added"
}

system_calls_at_start() {
    strace -E LD_PRELOAD="$1" /bin/true 2>&1 | wc -l
}

# start_against ROW LIBRARY
start_against() {
    local added=$(($(system_calls_at_start "$library") - $(system_calls_at_start "$2")))
    launch "$1" "LD_PRELOAD='$2' /bin/true" "LD_PRELOAD='$library' /bin/true" 1.05 |
        sed "s/\$/\t$added/"
}

section_start() {
    local empty=$build/bench/libempty.so with_libdl=$build/bench/libempty-dl.so
    local plain="LD_PRELOAD='$empty' /bin/true" ours="LD_PRELOAD='$library' /bin/true"
    {
        start_against 'against an empty preload' "$empty"
        start_against 'against an empty preload that links libdl' "$with_libdl"
        launch 'with 1,000 rules, against none' "$ours" \
            "RETRY_RULES='$(rules 1000 | paste -sd';')' $ours"
        launch 'empty with libdl, against empty' "$plain" "LD_PRELOAD='$with_libdl' /bin/true"
        launch 'libfiu, against empty' "$plain" \
            "$("${libfiu[@]}" -n /bin/true | tr -d '\\\n')"
        launch 'noise: empty against empty' "$plain" "$plain"
    } | table 'Process start' us
    {
        added_memory 'resident, over an empty preload' Rss "$empty"
        added_memory 'resident, over an empty preload that links libdl' Rss "$with_libdl"
        added_memory 'not shared with other processes, over an empty preload' Anonymous "$empty"
    } | table 'Memory added before the first network call, against the limit' kB
}

# fill_state FILE DESTINATIONS
fill_state() {
    # shellcheck disable=SC2016 # for the inner shell
    preloaded RETRY_STATE="$1" RETRY_ATTEMPTS=2 RETRY_DELAY=0 bash -c \
        'for port in $(seq "$1"); do : <>"/dev/tcp/127.0.0.1/$port"; done; true' - "$2" 2>/dev/null
}

subcommand() {
    "$measure" launch 700 /bin/true "$2" | label "$1"
}

section_commands() {
    local tool="'$retryshim'"
    rules 1 'retry ' >small.conf
    rules 1000 'retry ' >large.conf
    fill_state small.state 1
    fill_state large.state 2000
    {
        subcommand '--version' "$tool --version"
        subcommand 'run true' "$tool run /bin/true"
        subcommand 'run true, 1,000 rules' "RETRY_CONFIG=large.conf $tool run /bin/true"
        subcommand 'run --exec true' "$tool run --exec /bin/true"
        subcommand 'doctor, a small program' "$tool doctor /bin/true"
        subcommand 'doctor, nginx' "$tool doctor /usr/sbin/nginx"
        subcommand 'check, 1 rule' "$tool check small.conf"
        subcommand 'check, 1,000 rules' "$tool check large.conf"
        subcommand 'explain, 1 rule' "RETRY_CONFIG=small.conf $tool explain host1:1"
        subcommand 'explain, 1,000 rules' "RETRY_CONFIG=large.conf $tool explain host1:1"
        subcommand 'stats, 1 destination' "$tool stats small.state"
        subcommand 'stats, 2,000 destinations' "$tool stats large.state"
        subcommand 'stats as JSON, 2,000 destinations' "$tool stats large.state --format json"
    } | table 'The command, against /bin/true' us
}

# Outages are spread evenly from 1 to 4 s. They overlap, each on its own port.
mean_recovery_ms() {
    local trials=120 pids=()
    for trial in $(seq $trials); do
        local port=$((10000 + trial))
        "$measure" recovery $port $((1000 + 3000 * (2 * trial - 1) / (2 * trials))) \
            "PATH=$PATH ${1//PORT/$port}" &
        pids+=($!)
        sleep 0.04
    done >recovery.figures
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    mean <recovery.figures
}

section_recovery() {
    local url=http://127.0.0.1:PORT/ retry='curl --retry 10 --retry-connrefused' ours theirs
    ours=$(mean_recovery_ms "LD_PRELOAD='$library' curl $url")
    for peer in 'wait-for-it|wait-for-it 127.0.0.1:PORT' "curl --retry|$retry $url" \
        "curl --retry --retry-delay 1|$retry --retry-delay 1 $url"; do
        theirs=$(mean_recovery_ms "${peer#*|}")
        compare "against ${peer%|*}" 0.20 "$theirs" "$ours"
    done | table "From the server's return to the connection" ms
}
