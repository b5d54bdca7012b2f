/* To test another program, add a row here and its package to scripts/setup.sh. */
#include "tests/programs/programs.h"

#include "tests/support/check/sandbox.h"
#include "tests/support/text.h"

#define REQUEST "printf 'GET / HTTP/1.0\\r\\n\\r\\n'"
#define SSH                                                               \
    "ssh -F none -i key -o BatchMode=yes -o StrictHostKeyChecking=no -o " \
    "UserKnownHostsFile=/dev/null -o LogLevel=error -p $PORT "
#define JAVA "java -XX:-UsePerfData -XX:TieredStopAtLevel=1 "

#define ROW(id, server, line)                                        \
    {                                                                \
        .name = #id, .service = &server##_service, .command = (line) \
    }

#define SUPERVISED_ROW(id, line)                                   \
    {                                                              \
        .name = #id, .service = &nginx_service, .command = (line), \
        .launcher = AS_ORDINARY_USER "retryshim run --supervise"   \
    }

const struct program programs[] = {
    /* These connect with a blocking socket. */
    ROW(wget, nginx, "$RUN wget --no-config --no-verbose --output-document=- $URL"),
    ROW(socat, nginx, REQUEST " | $RUN socat -t 20 - TCP:$HOST:$PORT"),
    ROW(ssh, ssh, "$RUN " SSH "tester@$HOST echo " ANSWER),
    ROW(python_http_client, nginx, "$RUN python3 \"$CLIENTS/client.py\" blocking"),
    ROW(java_socket, nginx, "$RUN " JAVA "\"$CLIENTS/SocketClient.java\""),
    ROW(bash, nginx, "$RUN bash -c \"exec 3<>/dev/tcp/$HOST/$PORT && " REQUEST " >&3 && cat <&3\""),

    /* These get EINPROGRESS and wait. */
    ROW(curl, nginx, "$RUN curl --disable --silent --show-error $URL"),
    ROW(nc, nginx, REQUEST " | $RUN nc -v $HOST $PORT"),
    ROW(psql, postgresql,
        "$RUN psql -XAt -h $HOST -p $PORT -U tester -d postgres -c \"select '" ANSWER "'\""),
    ROW(redis_cli, redis, "$RUN redis-cli -h $HOST -p $PORT echo " ANSWER),
    ROW(ssh_with_timeout, ssh, "$RUN " SSH "-o ConnectTimeout=30 tester@$HOST echo " ANSWER),
    ROW(python_with_timeout, nginx, "$RUN python3 \"$CLIENTS/client.py\" timeout"),
    ROW(python_asyncio, nginx, "$RUN python3 \"$CLIENTS/client.py\" asyncio"),
    ROW(node_fetch, nginx, "$RUN node --no-warnings \"$CLIENTS/client.mjs\""),
    ROW(java_http_client, nginx, "$RUN " JAVA "\"$CLIENTS/WebClient.java\""),
    ROW(ruby_net_http, nginx, "$RUN ruby -rnet/http -e 'puts Net::HTTP.get(URI(ENV[\"URL\"]))'"),
    ROW(perl_with_timeout, nginx, "$RUN perl \"$CLIENTS/client.pl\""),
    ROW(nginx_proxy, nginx, "\"$CLIENTS/nginx-proxy.sh\""),
    /* PHP opens its extensions with RTLD_DEEPBIND. */
    ROW(php_pdo, postgresql,
        "$RUN php -r \"echo (new PDO('pgsql:host=$HOST;port=$PORT;user=tester;dbname=postgres'))"
        "->query('select \\'" ANSWER "\\'')->fetchColumn();\""),
    ROW(php_curl, nginx,
        "$RUN php -r '$c = curl_init(getenv(\"URL\")); "
        "curl_exec($c) or throw new Exception(curl_error($c));'"),

    /* No library can reach these. tests/tests.mk builds the first three. */
    SUPERVISED_ROW(static_go, "$RUN go-static fetch $URL"),
    SUPERVISED_ROW(cgo_go, "$RUN go-cgo fetch $URL"),
    SUPERVISED_ROW(static_musl, "$RUN musl-static $HOST $PORT"),
    /* It tries only a name's first address, so even bare it fails where that is ::1. */
    SUPERVISED_ROW(busybox_wget,
                   "echo 127.0.0.1 localhost >/etc/hosts; $RUN busybox wget -q -O - $URL"),
};

const int program_count = COUNT_OF(programs);
