/* A forwarder accepts and then closes, because its server is late. Each request arrives once. */
#include "tests/programs/restarts.h"

#define FRONT_PORT "7001"
#define NAMED "to=127.0.0.1:" FRONT_PORT

/* It logs each request, and has the other directives that `listen` and `more` give. */
#define NGINX(listen, more)                                                  \
    CLIENTS "/nginx-config.sh '" SERVICE_PORT listen "' 'return 200 " ANSWER \
            "' | sed 's|access_log off;|"                                    \
            "access_log requests; " more "|; s|^pid .*|pid nginx.pid;|' >web.conf"

static const struct service mariadb_service = {
    .serve = "mariadbd --no-defaults --datadir=\"$PWD\" --socket=db.sock --skip-grant-tables "
             "--innodb=off --default-storage-engine=myisam --skip-name-resolve --general-log "
             "--general-log-file=requests --bind-address=127.0.0.1 --port=" SERVICE_PORT,
    .ready = "ready for connections",
};

static const struct forwarder {
    const char *name;
    const char *command;
    const char *failure; /* what it logs when its server refuses */
} forwarders[] = {
    {"socat",
     "socat TCP-LISTEN:" FRONT_PORT ",bind=127.0.0.1,fork,reuseaddr TCP:127.0.0.1:" SERVICE_PORT,
     "Connection refused"},
    {"haproxy", "haproxy -db -f haproxy.conf", " SC "},
};

static const struct client {
    const char *name;
    const struct service *service;
    const char *prepare; /* in place of the service's own */
    const char *rule;
    const char *command;
    const char *request; /* as the file "requests" has it */
} clients[] = {
    {"https", &nginx_service,
     MAKE_CERTIFICATE "; " NGINX(" ssl", "ssl_certificate tls.crt; ssl_certificate_key tls.key;"),
     NAMED, "curl -qksS https://127.0.0.1:" FRONT_PORT "/order", "GET /order"},
    {"post", &nginx_service, NGINX("", ""), NAMED " ready=http:/health",
     "curl -qsS -d x http://127.0.0.1:" FRONT_PORT "/order", "POST /order"},
    {"ssh", &ssh_service, NULL, NAMED,
     "ssh -F none -i key -o BatchMode=yes -o StrictHostKeyChecking=no -o "
     "UserKnownHostsFile=/dev/null -p " FRONT_PORT " tester@127.0.0.1 'echo " ANSWER
     " | tee -a requests'",
     ANSWER},
    {"psql", &postgresql_service, NULL, NAMED,
     "psql -XAt -h 127.0.0.1 -p " FRONT_PORT " -U tester -d postgres "
     "-c \"copy (select '" ANSWER "') to program 'cat >>../requests'\" -c \"select '" ANSWER "'\"",
     ANSWER},
    {"mariadb", &mariadb_service, "true", NAMED " ready=5s",
     "mariadb --no-defaults -h 127.0.0.1 -P " FRONT_PORT " -e \"select '" ANSWER "'\"", ANSWER},
};

static void reach_late_backend(int index)
{
    const struct forwarder *forwarder = &forwarders[index % COUNT_OF(forwarders)];
    const struct client *client = &clients[index / COUNT_OF(forwarders)];
    must_run(client->prepare ? client->prepare : client->service->prepare);
    write_file("haproxy.conf", "global\n maxconn 50\n log stdout format raw daemon\n"
                               "listen front\n bind 127.0.0.1:" FRONT_PORT "\n log global\n"
                               " option tcplog\n retries 0\n timeout connect 30s\n"
                               " timeout client 30s\n timeout server 30s\n"
                               " server late 127.0.0.1:" SERVICE_PORT "\n");
    start_command(text("exec %s >forwarder.log 2>&1", forwarder->command));
    AWAIT(*must_run("ss -Hltn sport " FRONT_PORT));

    struct process process =
        start_command(text(PRELOADED "RETRY_RULES='%s' %s", client->rule, client->command));
    AWAIT(count_occurrences(read_file("forwarder.log"), forwarder->failure) >= 3);
    start_service(client->service);
    struct outcome outcome = finish_command(process);
    in_case(outcome.err);
    EXPECT_CONTAINS(outcome.out, ANSWER);
    EXPECT_EQ(outcome.status, 0);
    AWAIT(strstr(read_file("requests"), client->request));
    EXPECT_EQ(count_occurrences(read_file("requests"), client->request), 1);
}

__attribute__((constructor)) static void add_every_pair(void)
{
    for (int index = 0; index < COUNT_OF(clients) * COUNT_OF(forwarders); index++)
        add_test(
            (struct test){.name = text("%s_behind_%s", clients[index / COUNT_OF(forwarders)].name,
                                       forwarders[index % COUNT_OF(forwarders)].name),
                          .place = HERE,
                          .run = reach_late_backend,
                          .index = index,
                          .sandboxed = true});
}
