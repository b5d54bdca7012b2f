# The section of run.sh that times how soon a client connects once its server is back.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

# Outages are spread evenly from 4 s down to 1 s. They overlap, each on its own port.
mean_recovery_ms() {
    local trials=80 pids=()
    for trial in $(seq $trials); do
        local port=$((10000 + trial))
        "$measure" recovery $port $((4000 - 3000 * (2 * trial - 1) / (2 * trials))) \
            "PATH=$PATH ${1//PORT/$port}" &
        pids+=($!)
        sleep 0.05
    done >recovery.figures
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    mean <recovery.figures
}

recovery_on_this_host() {
    local url=http://127.0.0.1:PORT/ retry='curl --retry 10 --retry-connrefused' ours theirs
    ours=$(mean_recovery_ms "LD_PRELOAD='$library' curl $url")
    for peer in 'wait-for-it|wait-for-it 127.0.0.1:PORT' "curl --retry|$retry $url" \
        "curl --retry --retry-delay 1|$retry --retry-delay 1 $url"; do
        theirs=$(mean_recovery_ms "${peer#*|}")
        compare "against ${peer%|*}" 0.05 "$theirs" "$ours"
    done
}

# The servers stay here, and the clients get a network of their own at the far end of a link.
add_other_host() {
    ip netns add client
    ip link add name here type veth peer name there netns client
    ip address add 10.7.0.1/24 dev here
    ip link set dev here up
    "${from_afar[@]}" sh -c 'ip address add 10.7.0.2/24 dev there && ip link set dev there up'
    echo 0 >/proc/sys/net/ipv4/icmp_ratemask
}

# A port with a listener is let through, so an outage ends at the very moment of the listen.
answer_closed_ports_with() {
    nft -f - <<END
flush ruleset
table ip outage {
    chain input {
        type filter hook input priority 0
        iif here socket transparent 0 accept
        iif here tcp flags syn $1
    }
}
END
}

recovery_on_another_host() {
    local from_afar=(nsenter --net=/run/netns/client) ours theirs
    local curl="${from_afar[*]} env LD_PRELOAD='$library' curl http://10.7.0.1:PORT/"
    add_other_host
    for outage in 'a reset|accept' 'an ICMP reject|reject' 'a black hole|drop'; do
        answer_closed_ports_with "${outage#*|}"
        ours=$(mean_recovery_ms "$curl")
        theirs=$(mean_recovery_ms "${from_afar[*]} wait-for-it 10.7.0.1:PORT")
        compare "after ${outage%|*}" '' "$theirs" "$ours"
    done
    ours=$(mean_recovery_ms "RETRY_ATTEMPT_TIMEOUT=100ms $curl")
    compare 'after a black hole, with attempt_timeout=100ms' '' "$theirs" "$ours"
    nft flush ruleset
    ip netns delete client
}

section_recovery() {
    recovery_on_this_host | table 'Recovery, server on this host' ms
    recovery_on_another_host | table 'Recovery, server on another host, against wait-for-it' ms
}
