# The section of run.sh that holds injected latency and bandwidth against what was asked for.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

download=$here/../../tests/programs/downloads/download.sh

# round_ms CLIENT ROUNDS RULES: the median time from one request to the next, by the server's clock.
round_ms() {
    rm -f requests
    URL=http://127.0.0.1:7000/ RUN="env LD_PRELOAD=$library RETRY_STATS=off" RETRY_CHAOS=$3 \
        "$download" "$1" "$2" 1 30 >/dev/null
    awk 'NR > 1 { print ($1 - last) * 1000 } { last = $1 }' requests | median
}

# accuracy ROW ASKED SEEN: the target is for the ratio of the larger to the smaller.
accuracy() {
    awk -v OFS='\t' 'BEGIN { ratio = ARGV[3] / ARGV[2]
        print ARGV[1], ARGV[2], ARGV[3], (ratio < 1 ? 1 / ratio : ratio), 1.05 }' "$@"
}

section_faults() {
    local clients=(curl asyncio-poll asyncio node java nginx) bare late
    "$download" serve &
    await_listener 127.0.0.1
    echo small >body
    for client in "${clients[@]}"; do
        bare=$(round_ms "$client" 16 '')
        for call in recv send; do
            late=$(round_ms "$client" 16 "to=:7000 call=$call latency=100ms")
            accuracy "$client, $call" 100 "$(awk "BEGIN { print $late - $bare }")"
        done
    done | table 'Injected latency, as asked and as seen' ms
    head -c 1000000 /dev/zero >body
    for client in "${clients[@]}"; do
        late=$(round_ms "$client" 4 'to=:7000 bandwidth=1MB')
        accuracy "$client" 1000 "$(awk "BEGIN { print 1000000 / $late }")"
    done | table 'Injected bandwidth, as asked and as seen' kB/s
    kill $!
}
