# The sections of run.sh that use real servers.
# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

write_nginx_config() {
    cat >nginx.conf <<END
daemon off;
master_process off;
user root root;
pid nginx.pid;
events {}
http {
    access_log off;
    $(printf '%s_temp_path .; ' client_body fastcgi proxy scgi uwsgi)
    upstream backend { server 127.0.0.1:7001; keepalive 32; }
    server { listen 127.0.0.1:7001; return 200 hello; }
    server {
        listen 7000;
        proxy_http_version 1.1;
        location = / { return 200 hello; }
        location /kept { proxy_set_header Connection ""; proxy_pass http://backend; }
        location /fresh { proxy_pass http://127.0.0.1:7001; }
    }
}
END
}

nginx='nginx -e stderr -p . -c nginx.conf'
redis='redis-server --port 7000 --bind 127.0.0.1 127.0.0.2'

# with_server PRELOAD SERVER CLIENT: each has a core to itself. Prints the client's output.
with_server() {
    local cores status=0
    read -ra cores < <(lscpu --online --parse=cpu | grep -v '#' | paste -s)
    # shellcheck disable=SC2086 # lists of words
    LD_PRELOAD=$1 taskset -c "${cores[0]}" $2 >server.log 2>&1 &
    await_listener
    # shellcheck disable=SC2086
    LD_PRELOAD=$1 taskset -c "${cores[-1]}" $3 || status=$?
    kill $!
    wait $!
    return $status
}

await_listener() {
    for _ in $(seq 500); do
        [ -z "$(ss -Htln sport 7000)" ] || return 0
        sleep 0.01
    done
    cat server.log >&2
    return 1
}

# nginx_rate PATH PRELOAD
nginx_rate() {
    with_server "$2" "$nginx" "wrk -t1 -c32 -d1s http://127.0.0.1:7000/$1" |
        awk '/errors|Non-2xx/ { print > "/dev/stderr"; exit 1 } /^Requests.sec/ { print $2 }'
}

# redis_rate COMMAND PRELOAD
redis_rate() {
    with_server "$2" "$redis" "redis-benchmark -p 7000 -t $1 -n 40000 --csv" |
        awk -F'"' 'NR == 2 { print $4 }'
}

# throughput ROW ROUNDS PRELOAD COMMAND...: each round is bare, with the library and with PRELOAD, in
# rotating order. That third figure shows the noise, or with a preload the floor.
throughput() {
    local rates=() preloads=('' "$library" "$3") third='noise: bare against bare'
    for round in $(seq "$2"); do
        for turn in 0 1 2; do
            local side=$(((round + turn) % 3))
            rates[side]=$("${@:4}" "${preloads[side]}")
        done
        echo "${rates[@]}"
    done >rates.figures
    [ -z "$3" ] || third='floor: wrappers that only return'
    cut -d' ' -f1,2 rates.figures | median_of_pairs | label "$1" '>=0.99'
    cut -d' ' -f1,3 rates.figures | median_of_pairs | label "$third"
}

# redis-benchmark is slower than its server, and calls epoll_ctl five times for each request.
section_servers() {
    write_nginx_config
    {
        throughput 'wrk through nginx, connections kept' 6 '' nginx_rate kept
        throughput 'wrk through nginx, a connect for each request' 18 '' nginx_rate fresh
        throughput 'redis-benchmark, GET' 36 "$build/bench/libreturning.so" redis_rate get
    } | table 'Throughput' 'requests/s'
}

# exchange SERVER ROW [TARGET]: only the client is preloaded.
exchange() {
    local group=${1/nginx/http}
    with_server '' "${!1}" "env LD_PRELOAD=$library $measure calls $group 1 1500" |
        awk -F'\t' -v OFS='\t' -v row="$2" -v target="${3-}" '{ $1 = $1 ", " row; $5 = target } 1'
}

section_connections() {
    local named='to=127.0.0.1:7000 deadline=1m; to=127.0.0.2:7000 deadline=1m'
    write_nginx_config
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
