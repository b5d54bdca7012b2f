# The section of run.sh that times `retryshim wait`.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

section_wait() {
    local ours theirs
    ours=$(mean_recovery_ms "'$retryshim' wait 127.0.0.1:PORT")
    theirs=$(mean_recovery_ms 'wait-for-it 127.0.0.1:PORT')
    compare 'retryshim wait, against wait-for-it' 0.05 "$theirs" "$ours" |
        table "From the server's return until it is noticed" ms
}
