# The sections of run.sh that use real servers.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

# serve_nginx ADDRESS and serve_redis ADDRESS... become the server, on port 7000.
serve_nginx() {
    cat >"nginx-$1.conf" <<END
daemon off;
master_process off;
user root root;
pid nginx-$1.pid;
events {}
http {
    access_log off;
    $(printf '%s_temp_path .; ' client_body fastcgi proxy scgi uwsgi)
    upstream backend { server $1:7001; keepalive 32; }
    server { listen $1:7001; return 200 hello; }
    server {
        $(printf 'listen %s:7000; ' "$@")
        proxy_http_version 1.1;
        location = / { return 200 hello; }
        location /kept { proxy_set_header Connection ""; proxy_pass http://backend; }
        location /fresh { proxy_pass http://$1:7001; }
    }
}
END
    become 0 nginx -e stderr -p . -c "nginx-$1.conf"
}

serve_redis() {
    become 0 redis-server --save '' --port 7000 --bind "$@"
}

# become CORE COMMAND...: servers have the first core, clients the last. It preloads $preload.
become() {
    local cores
    read -ra cores < <(lscpu --online --parse=cpu | grep -v '#' | paste -s)
    LD_PRELOAD=${preload-} exec taskset -c "${cores[$1]}" "${@:2}"
}

await_listener() {
    for _ in $(seq 500); do
        [ -z "$(ss -Htln src "$1:7000")" ] || return 0
        sleep 0.01
    done
    cat server.log >&2
    return 1
}

cpu_seconds() {
    awk '{ print $1 / 1e9 }' "/proc/$1/schedstat"
}

# load_nginx PATH ADDRESS SERVER_PID and load_redis COMMAND ADDRESS print how many requests were
# made for each second of CPU, in the process that limits the rate.
load_nginx() {
    local requests
    requests=$(become -1 wrk -t1 -c32 -d1s "http://$2:7000/$1" |
        awk '/errors|Non-2xx/ { print > "/dev/stderr"; exit 1 } /requests in/ { print $1 }')
    cpu_seconds "$3" | awk -v requests="$requests" '{ print requests / $1 }'
}

# redis-benchmark is slower than its server, and calls epoll_ctl five times for each request.
load_redis() {
    local requests=50000 TIMEFORMAT='%3U %3S'
    { time : "$(become -1 redis-benchmark -h "$2" -p 7000 -t "$1" -n $requests --csv)"; } 2>&1 |
        awk -v requests=$requests '{ print requests / ($1 + $2) }'
}

# side_by_side SERVER WORK PRELOAD SIDE: a bare server and client, and a preloaded pair, take turns
# on the same cores. So the machine's changes of speed, which dwarf ours, fall on both alike.
side_by_side() {
    local preloads=('' '' '') servers=() clients=() side
    preloads[$4]=$3
    for side in 1 2; do
        preload=${preloads[side]} "serve_$1" "127.0.0.$side" >server.log 2>&1 &
        servers[side]=$!
        await_listener "127.0.0.$side"
    done
    for side in 1 2; do
        preload=${preloads[side]} "load_$1" "$2" "127.0.0.$side" "${servers[side]}" >"$side.rate" &
        clients+=($!)
    done
    for side in 0 1; do wait "${clients[side]}"; done
    kill "${servers[@]}"
    wait "${servers[@]}"
    paste "$((3 - $4)).rate" "$4.rate"
}

# against_bare_server SERVER WORK PRELOAD
against_bare_server() {
    for round in $(seq 24); do side_by_side "$@" $((1 + round % 2)); done | median_of_pairs
}

# throughput ROW SERVER WORK
throughput() {
    against_bare_server "$2" "$3" "$library" | label "$1" '>=0.99'
    against_bare_server "$2" "$3" "$build/bench/libreturning.so" | label "$1: the floor"
}

section_servers() {
    {
        throughput 'nginx, connections kept' nginx kept
        throughput 'nginx, a connect for each request' nginx fresh
        throughput 'redis-benchmark, GET' redis get
        against_bare_server nginx fresh '' | label 'noise: bare nginx against bare'
    } | table 'Requests for each second of CPU' 'requests'
}

# exchange SERVER ROW [TARGET]: only the client is preloaded.
exchange() {
    "serve_$1" 127.0.0.1 127.0.0.2 >server.log 2>&1 &
    local server=$!
    await_listener 127.0.0.2
    (preload=$library become -1 "$measure" calls "${1/nginx/http}" 1 1500) |
        awk -F'\t' -v OFS='\t' -v row="$2" -v target="${3-}" '{ $1 = $1 ", " row; $5 = target } 1'
    kill $server
    wait $server
}

section_connections() {
    local named='to=127.0.0.1:7000 deadline=1m; to=127.0.0.2:7000 deadline=1m'
    {
        RETRY_READY=off RETRY_FAILOVER=off exchange redis 'ready and failover off' 1.02
        exchange redis 'default' 1.02
        RETRY_RULES=$named exchange redis 'named by a rule'
        RETRY_READY=always exchange redis 'ready=always'
        RETRY_READY=redis exchange redis 'ready=redis'
        exchange nginx 'default' 1.02
        RETRY_RULES=$named exchange nginx 'named by a rule'
        RETRY_READY=http:/ exchange nginx 'ready=http:/'
    } | table 'A connection for one request, to two addresses in turn' ns
}
