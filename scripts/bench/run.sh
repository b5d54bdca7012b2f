#!/bin/bash
# Runs the named sections of the benchmark, or all. `make bench` starts it in a private network.
#
# Each section leaves BUILD/bench/SECTION.tsv, with a line for each figure:
#
#     table  row  baseline  measured  ratio  target  added system calls  unit  column
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$0")
build=$1
shift
measure=$build/bench/measure
retryshim=$build/retryshim
library=$build/libretryshim.so
all_sections=(calls conditions wrappers connections pending start servers recovery wait faults
    commands supervise)

preloaded() {
    env LD_PRELOAD="$library" RETRY_LOG_LEVEL=off RETRY_STATS=off "$@"
}

# table TABLE UNIT [COLUMN]: completes lines of up to six fields, from the row on.
table() {
    awk -F'\t' -v OFS='\t' -v table="$1" -v unit="$2" -v column="${3-}" \
        '{ print table, $1, $2, $3, $4, $5, $6, unit, column }'
}

# compare ROW TARGET BASELINE MEASURED
compare() {
    awk -v OFS='\t' 'BEGIN { print ARGV[1], ARGV[3], ARGV[4], ARGV[4] / ARGV[3], ARGV[2] }' "$@"
}

# label ROW [TARGET]: for a line of baseline, measured and ratio.
label() {
    awk -v OFS='\t' -v row="$1" -v target="${2-}" '{ print row, $0, target }'
}

mean() {
    awk '{ sum += $1 } END { print sum / NR }'
}

median() {
    sort -g | awk '{ all[NR] = $1 } END { print (all[int((NR + 1) / 2)] + all[int(NR / 2) + 1]) / 2 }'
}

# Reads lines of a baseline and a measurement, and sums them up as the measuring program does.
median_of_pairs() {
    local pairs baseline
    pairs=$(cat)
    baseline=$(median <<<"$pairs")
    awk '{ print $2 / $1 }' <<<"$pairs" | median |
        awk -v OFS='\t' -v baseline="$baseline" '{ print baseline, baseline * $1, $1 }'
}

rules() {
    seq "$1" | awk -v prefix="${2-}" '{ printf "%sto=host%d:%d attempts=3\n", prefix, $1, $1 }'
}

# shellcheck source=scripts/bench/calls.sh
. "$here/calls.sh"
# shellcheck source=scripts/bench/processes.sh
. "$here/processes.sh"
# shellcheck source=scripts/bench/servers.sh
. "$here/servers.sh"
# shellcheck source=scripts/bench/recovery.sh
. "$here/recovery.sh"
# shellcheck source=scripts/bench/wait.sh
. "$here/wait.sh"
# shellcheck source=scripts/bench/faults.sh
. "$here/faults.sh"
# shellcheck source=scripts/bench/supervise.sh
. "$here/supervise.sh"

prepare_network() {
    { echo 127.0.0.1 db && seq -f '127.0.1.%g pool' 32; } >>/etc/hosts
    echo 8192 >/proc/sys/net/core/somaxconn
    echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets
}

describe_machine() {
    echo "$(lscpu | sed -n 's/^Model name: *//p' | head -n 1), $(nproc) cores," \
        "virtualisation: $(lscpu | sed -n 's/^Hypervisor vendor: *//p' | grep . || echo none);" \
        "Linux $(uname -r | cut -d- -f1), $(getconf GNU_LIBC_VERSION)."
}

[ $# -gt 0 ] || set -- "${all_sections[@]}"
for section; do
    if [[ " ${all_sections[*]} " != *" $section "* ]]; then
        echo "bench: $section is not one of: ${all_sections[*]}" >&2
        exit 2
    fi
done
prepare_network
describe_machine | tee "$build/bench/machine.txt"
for section; do
    began=$SECONDS
    "section_$section" >results.tsv
    mv results.tsv "$build/bench/$section.tsv"
    awk -f "$here/tables.awk" "$build/bench/$section.tsv"
    printf '\nThe section %s took %d s.\n' "$section" $((SECONDS - began))
done
(cd "$build/bench" && cat "${@/%/.tsv}") | awk -v summary=1 -f "$here/tables.awk"
