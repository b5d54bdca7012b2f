# The sections of run.sh that time calls inside one process.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

main_calls=("$measure" calls main 1 300)
libfiu=(fiu-run -x -f '')

without_targets() {
    cut -f1-4
}

# field ROW NUMBER FILE
field() {
    awk -F'\t' -v row="$1" -v number="$2" '$1 == row { print $number }' "$3"
}

# added_by ROW FILE: in parts of the bare call, since two processes need not run at one speed.
added_by() {
    field "$1" 4 "$2" | awk '{ print ($1 - 1) * 100 }'
}

# typical COMMAND...: of each row, the line with the median ratio. Where a process's code and stack
# come to lie is worth a percent or more, so one process would not do.
typical() {
    local runs=${runs-9}
    for _ in $(seq "$runs"); do "$@" | nl -ba; done | sort -t$'\t' -k1,1n -k5,5g |
        awk -v runs="$runs" 'NR % runs == (runs + 1) / 2' | cut -f2-
}

# The link and its addresses are those that mirror.c expects.
calls_in_flight() {
    ip link add name near type veth peer name far
    ip address add 10.9.0.1/24 dev near
    ip link set dev far address 02:00:00:00:00:02 up
    ip link set dev near up
    ip neighbour add 10.9.0.2 lladdr 02:00:00:00:00:02 dev near
    runs=31 typical preloaded "$measure" calls in-flight 1 250
    ip link delete near
}

# over_floor FLOOR_FILE FILE: each was timed against libc, since a turn's side is worth a percent too.
over_floor() {
    paste "$1" "$2" | awk -F'\t' -v OFS='\t' '{ print $7, $3, $3 * $10 / $4, $10 / $4, $11, $12 }'
}

section_calls() {
    local returning=("$measure" calls returning 1 100)
    {
        typical preloaded "$measure" calls main 1 150 | tee default.figures
        calls_in_flight
    } | table 'Healthy calls' ns
    typical env LD_PRELOAD="$build/bench/libreturning.so" "${returning[@]}" >floor.figures
    typical preloaded "${returning[@]}" >returning.figures
    over_floor floor.figures returning.figures | grep -v '^close' |
        table 'Against a wrapper that only returns' ns
    typical env LD_PRELOAD="$build/bench/libleast.so" "${returning[@]}" >least.figures
    over_floor least.figures returning.figures | grep -E '^(epoll_wait|close)' |
        table 'Against the least that a working wrapper does' ns
    local title='The same, each against the bare call'
    without_targets <floor.figures | table "$title" ns floor
    without_targets <returning.figures | table "$title" ns retryshim

    typical "${libfiu[@]}" "$measure" calls main 1 150 >libfiu.figures
    # libfiu does not wrap getaddrinfo.
    cut -f1 default.figures | grep -v getaddrinfo | while read -r row; do
        compare "$row" 0.5 "$(added_by "$row" libfiu.figures)" "$(added_by "$row" default.figures)"
    done | table "Added time, against libfiu's" '%'
}

# condition COLUMN [VARIABLE=VALUE]...
condition() {
    preloaded "${@:2}" "${main_calls[@]}" | tee "$1.figures" | in_conditions "$1"
}

in_conditions() {
    without_targets | table 'Healthy calls under other conditions' ns "$1"
}

section_conditions() {
    local unmatched='to=elsewhere fail=ECONNREFUSED; to=elsewhere fail=EAI_AGAIN'
    rules 1000 'retry ' >rules.conf
    "${main_calls[@]}" | in_conditions noise
    condition default
    preloaded "$measure" calls main 8 600 | in_conditions '8 threads'
    condition rules RETRY_RULES="$(rules 1000 | paste -sd';')"
    condition file RETRY_CONFIG=rules.conf
    condition state RETRY_STATE=calls.state
    condition faults RETRY_CHAOS="$unmatched; to=elsewhere fail=ENOBUFS"
    compare 'connect with 1,000 rules, against none' 1.01 \
        "$(field 'connect, blocking' 4 default.figures)" \
        "$(field 'connect, blocking' 4 rules.figures)" | table 'Added time' 'x bare'
}

section_wrappers() {
    preloaded "$measure" calls other 1 200 | table 'Other wrappers and large inputs' ns
}

# blocked ROW ADDRESS THREADS
blocked() {
    preloaded RETRY_DEADLINE=4s "$measure" idle "$2" "$3" >idle.figures
    read -r outage waiting <idle.figures
    compare "$1" '' "$outage" "$waiting"
}

section_pending() {
    preloaded "$measure" calls pending 1 1500 |
        table 'A wait on 10,000 idle descriptors while a connect is pending' ns
    local title='CPU time through an outage' outage waiting in_all costs=()
    for sockets in 500 5000; do
        preloaded "$measure" storm $sockets >storm.figures
        read -r outage waiting in_all "costs[$sockets]" <storm.figures
        {
            compare "$sockets sockets, while they wait" 0.025 "$outage" "$waiting"
            compare "$sockets sockets, with their first attempts" '' "$outage" "$in_all"
        } | table "$title" ms
    done
    ip address add 10.8.0.1 dev lo
    {
        blocked 'a blocking connect to loopback' 127.0.0.1 1
        blocked 'a blocking connect to any other address' 10.8.0.1 1
        blocked '200 threads in blocking connects' 10.8.0.1 200
    } | table "$title" ms
    ip address delete 10.8.0.1/32 dev lo
    compare 'for each socket until connected, 5000 against 500' 1.10 "${costs[@]}" |
        table "$title" us
}
