#include "tests/programs/services.h"

#include "tests/support/check/sandbox.h"
#include "tests/support/clock.h"
#include "tests/support/process.h"

#include <string.h>
#include <sys/wait.h>

#define POSTGRESQL_BIN "\"$(printf '%s\\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)\""

const struct service nginx_service = {
    .prepare =
        "\"$CLIENTS/nginx-config.sh\" " SERVICE_PORT " 'return 200 \"" ANSWER "\\n\"' >web.conf",
    .serve = "nginx -e stderr -p . -c web.conf -g 'error_log stderr notice;'",
    .ready = "getrlimit",
};

const struct service postgresql_service = {
    .prepare = AS_ORDINARY_USER POSTGRESQL_BIN "/initdb --no-sync --auth=trust --pgdata=data",
    .serve = POSTGRESQL_BIN "/postgres -D data -F -k . -h 127.0.0.1 -p " SERVICE_PORT,
    .ready = "ready to accept connections",
    .listens_before_ready = true,
};

const struct service redis_service = {
    .prepare = "true",
    .serve = "redis-server --save '' --bind 127.0.0.1 --port " SERVICE_PORT,
    .ready = "Ready to accept connections",
};

const struct service ssh_service = {
    .prepare = "ssh-keygen -q -t ed25519 -N '' -f key",
    .serve = "/usr/sbin/sshd -D -e -f /dev/null -h \"$PWD/key\" -o PidFile=none -o StrictModes=no "
             "-o AuthorizedKeysFile=key.pub -o ListenAddress=127.0.0.1:" SERVICE_PORT,
    .ready = "Server listening",
};

void prepare_service(const struct service *service)
{
    must_run(service->prepare);
}

static bool is_ready(const struct service *service, pid_t server)
{
    if (waitpid(server, NULL, WNOHANG) != 0)
        FAIL("the server ended:\n%s", read_file("server.log"));
    return strstr(read_file("server.log"), service->ready) != NULL;
}

void start_service(const struct service *service)
{
    pid_t server =
        start_command(text("exec " AS_ORDINARY_USER "%s >server.log 2>&1", service->serve)).pid;
    AWAIT(is_ready(service, server));
}
