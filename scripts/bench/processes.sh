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

# A mean, since what a page fault maps depends on the load address.
mean_kilobytes() {
    for _ in $(seq 100); do kilobytes "$@"; done | mean
}

# added_memory ROW FIELD LIBRARY
added_memory() {
    compare "$1" '' "$(mean_kilobytes "$2" "$3")" "$(mean_kilobytes "$2" "$library")"
}

system_calls_at_start() {
    strace -E LD_PRELOAD="$1" /bin/true 2>&1 | wc -l
}

section_start() {
    local empty=$build/bench/libempty.so added
    local plain="LD_PRELOAD='$empty' /bin/true" ours="LD_PRELOAD='$library' /bin/true"
    added=$(($(system_calls_at_start "$library") - $(system_calls_at_start "$empty")))
    {
        launch 'against an empty preload' "$plain" "$ours" 1.05 | sed "s/\$/\t$added/"
        launch 'with one setting, against none' "$ours" "RETRY_DEADLINE=1m $ours"
        launch 'with 1,000 rules, against none' "$ours" \
            "RETRY_RULES='$(rules 1000 | paste -sd';')' $ours"
        launch 'libfiu, against empty' "$plain" \
            "$("${libfiu[@]}" -n /bin/true | tr -d '\\\n')"
        launch 'noise: empty against empty' "$plain" "$plain"
    } | table 'Process start' us
    {
        added_memory 'resident, most of it shared' Rss "$empty"
        added_memory 'not shared with other processes' Anonymous "$empty"
    } | table 'Memory before the first network call, against an empty preload' kB
}

# fill_state FILE DESTINATIONS
fill_state() {
    # shellcheck disable=SC2016 # for the inner shell
    preloaded RETRY_STATE="$1" RETRY_ATTEMPTS=2 RETRY_DELAY=0 bash -c \
        'for port in $(seq "$1"); do : <>"/dev/tcp/127.0.0.1/$port"; done; true' - "$2" 2>/dev/null
}

subcommand() {
    "$measure" launch 400 /bin/true "$2" | label "$1"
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
