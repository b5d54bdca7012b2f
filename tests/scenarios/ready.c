/* A server that accepts before it is ready. Nothing that it may have acted on is sent twice. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define NAMED "RETRY_RULES=to=" DESTINATION " "
#define FOR_EVER 1000000

struct bytes {
    const char *start;
    size_t length;
};

#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
#define STARTING_UP BYTES("E\0\0\0\x1cSFATAL\0C57P03\0Mnot yet\0\0")
#define LOADING BYTES("-LOADING Redis is loading the dataset in memory\r\n")

enum message {
    SSL_REQUEST,
    STARTUP,
    POSTGRES_PROBE,
    HELLO,
    BANNER,
    AUTH,
    MULTI,
    PING,
    INCR,
    HEALTH,
    POST,
    MESSAGE_COUNT
};

/* While it has refusals left, the server gives the refusal. An empty one is a bare close. */
static const struct exchange {
    struct bytes request; /* or its start */
    struct bytes answer;
    struct bytes refusal;
} exchanges[MESSAGE_COUNT] = {
    [SSL_REQUEST] = {BYTES("\0\0\0\x08\x04\xd2\x16\x2f"), .answer = BYTES("N")},
    [STARTUP] = {BYTES("\0\0\0\x12\0\x03\0\0user\0app\0\0"), BYTES("R"), STARTING_UP},
    [POSTGRES_PROBE] = {BYTES("\0\0\0\x44\0\x03"), BYTES("R"), STARTING_UP},
    [HELLO] = {BYTES("\x16\x03\x01\0\x08\x01\0\0\x04\x03\x03rr"), BYTES("\x16"), BYTES("")},
    [BANNER] = {BYTES("SSH-2.0-client\r\n"), BYTES("SSH-2.0-server\r\n"), BYTES("")},
    [AUTH] = {BYTES("*2\r\n$4\r\nAUTH\r\n$6\r\nsesame\r\n"), .answer = BYTES("+OK\r\n")},
    [MULTI] = {BYTES("*1\r\n$5\r\nMULTI\r\n"), .answer = BYTES("+OK\r\n")},
    [PING] = {BYTES("*1\r\n$4\r\nPING\r\n"), BYTES("+PONG\r\n"), LOADING},
    [INCR] = {BYTES("*2\r\n$4\r\nINCR\r\n$1\r\nk\r\n"), BYTES(":1\r\n"), LOADING},
    [HEALTH] = {BYTES("GET /up "), BYTES("HTTP/1.1 204 \r\n\r\n"), BYTES("HTTP/1.1 503 \r\n\r\n")},
    [POST] = {BYTES("POST / HTTP/1.0\r\n\r\n"), BYTES("HTTP/1.1 201 \r\n\r\n"), BYTES("")},
};

struct stage {
    atomic_int refusals;
    atomic_bool closes_unread; /* is how it refuses, as a forwarder does */
    atomic_bool closes_unanswered;
    atomic_bool offers_tls;
    atomic_bool takes_only_tls;
    atomic_bool greets;

    atomic_bool is_listening;
    atomic_int accepts;
    atomic_int heard[MESSAGE_COUNT + 1]; /* the last counts anything else */
    atomic_int answered[MESSAGE_COUNT];
};

/* Returns whether the connection goes on. */
static bool answer_one(struct stage *stage, int fd)
{
    char request[512] = "";
    if (recv(fd, request, sizeof request, 0) <= 0)
        return false;
    enum message message = 0;
    while (message < MESSAGE_COUNT && memcmp(request, exchanges[message].request.start,
                                             exchanges[message].request.length) != 0)
        message++;
    stage->heard[message]++;
    if (message == MESSAGE_COUNT || stage->closes_unanswered ||
        (message == POSTGRES_PROBE && stage->takes_only_tls))
        return false;
    const struct exchange *exchange = &exchanges[message];
    bool refuses = exchange->refusal.start && stage->refusals > 0;
    stage->refusals -= refuses;
    stage->answered[message] += !refuses;
    struct bytes reply = refuses ? exchange->refusal : exchange->answer;
    send(fd, message == SSL_REQUEST && stage->offers_tls ? "S" : reply.start, reply.length,
         MSG_NOSIGNAL);
    return !refuses || reply.start[0] == '-';
}

static void serve(void *state)
{
    struct stage *stage = state;
    int listener = listen_on(LOOPBACK, PORT);
    set_blocking(listener, true);
    stage->is_listening = true;
    for (;;) {
        int fd = MUST(accept(listener, NULL, NULL));
        bool goes_on = !stage->closes_unread || stage->refusals == 0;
        stage->accepts++;
        stage->refusals -= !goes_on;
        if (goes_on && stage->greets)
            send(fd, GREETING, strlen(GREETING), MSG_NOSIGNAL);
        while (goes_on)
            goes_on = answer_one(stage, fd);
        close(fd);
    }
}

static struct stage *start_stage(int refusals)
{
    require_parking();
    struct stage *stage = shared_memory(sizeof *stage);
    stage->refusals = refusals;
    start_fixture(serve, stage);
    AWAIT(stage->is_listening);
    return stage;
}

enum way {
    BY_BLOCKING,
    BY_POLL,
    BY_SELECT,
    BY_EPOLL,
    BY_EDGE,
    BY_ONESHOT,
    WAY_COUNT
};

struct client {
    enum way way;
    int fd;
    int epoll;
    uint32_t edges; /* that have come, and are yet to be awaited */
};

/* An edge-triggered loop registers once, and the others for each wait. */
static void await_event(struct client *client, short event)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(client->fd, &set);
    struct timeval patience = {PATIENCE_MS / 1000, 0};
    if (client->way == BY_POLL)
        EXPECT(poll_one(client->fd, event, PATIENCE_MS) & event);
    else if (client->way == BY_SELECT)
        EXPECT_EQ(select(client->fd + 1, event == POLLIN ? &set : NULL,
                         event == POLLOUT ? &set : NULL, NULL, &patience),
                  1);
    else if (client->way == BY_EDGE) {
        for (uint32_t events; !(client->edges & (uint32_t)event); client->edges |= events)
            EXPECT((events = next_events(client->epoll, PATIENCE_MS)));
        client->edges &= ~(uint32_t)event;
    } else if (client->way != BY_BLOCKING) {
        watch(client->epoll, EPOLL_CTL_MOD, client->fd,
              (uint32_t)event | (client->way == BY_ONESHOT ? EPOLLONESHOT : 0));
        EXPECT(next_events(client->epoll, PATIENCE_MS) & (uint32_t)event);
    }
}

static struct client connected(enum way way)
{
    static const char *const names[] = {"blocking", "poll", "select", "epoll", "edge", "oneshot"};
    in_case(names[way]);
    if (way == BY_BLOCKING)
        return (struct client){way, MUST(dial(LOOPBACK, PORT)), .epoll = -1};
    struct client client = {way, begin_connect(LOOPBACK, PORT), .epoll = -1};
    if (way >= BY_EPOLL)
        client.epoll = epoll_watching(client.fd, way == BY_EDGE ? EPOLLIN | EPOLLOUT | EPOLLET : 0);
    await_event(&client, POLLOUT);
    EXPECT_EQ(socket_error(client.fd), 0);
    EXPECT_EQ(peer_port(client.fd), PORT);
    return client;
}

static void say(struct client *client, enum message message)
{
    struct bytes request = exchanges[message].request;
    ssize_t sent;
    while ((sent = write(client->fd, request.start, request.length)) < 0 && errno == EAGAIN)
        await_event(client, POLLOUT);
    EXPECT_EQ(sent, (ssize_t)request.length);
}

/* A wait may not end before there is something to read. An empty `wanted` is the end. */
static void expect_to_hear(struct client *client, struct bytes wanted)
{
    char answer[128];
    await_event(client, POLLIN);
    EXPECT_EQ(read(client->fd, answer, sizeof answer), (ssize_t)wanted.length);
    EXPECT_EQ(memcmp(answer, wanted.start, wanted.length), 0);
}

static void converse(struct client *client, enum message message)
{
    say(client, message);
    expect_to_hear(client, exchanges[message].answer);
}

/* In each way, after three refusals. `first` may be MESSAGE_COUNT, for none. */
static void get_through(struct stage *stage, enum message first, enum message second)
{
    for (enum way way = 0; way < WAY_COUNT; way++) {
        int answered = stage->answered[second];
        stage->refusals = 3;
        struct client client = connected(way);
        if (first != MESSAGE_COUNT)
            converse(&client, first);
        converse(&client, second);
        EXPECT_EQ(stage->refusals, 0);
        EXPECT_EQ(stage->answered[second], answered + 1);
        close(client.fd);
    }
    EXPECT_EQ(stage->heard[MESSAGE_COUNT], 0);
}

SCENARIO(postgres_startup_is_replayed, NAMED)
{
    get_through(start_stage(0), MESSAGE_COUNT, STARTUP);
}

AFTERWARDS(postgres_startup_is_replayed)
{
    EXPECT_ROW("connect", DESTINATION, "calls=6 attempts=24 recovered=6");
}

SCENARIO(postgres_startup_is_replayed_alone_after_a_declined_tls, NAMED)
{
    struct stage *stage = start_stage(0);
    get_through(stage, SSL_REQUEST, STARTUP);
    EXPECT_EQ(stage->heard[SSL_REQUEST], WAY_COUNT);
}

SCENARIO(postgres_that_offers_tls_is_probed_first, "RETRY_READY=always")
{
    struct stage *stage = start_stage(0);
    stage->offers_tls = true;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        stage->refusals = 3;
        struct client client = connected(way);
        say(&client, SSL_REQUEST);
        expect_to_hear(&client, (struct bytes)BYTES("S"));
        EXPECT_EQ(stage->refusals, 0);
        converse(&client, HELLO);
        close(client.fd);
    }
    EXPECT_EQ(stage->answered[POSTGRES_PROBE], WAY_COUNT);
    EXPECT_EQ(stage->heard[SSL_REQUEST], WAY_COUNT + 1);
}

SCENARIO(healthy_postgres_on_tls_is_probed_once_until_it_fails, NAMED)
{
    struct stage *stage = start_stage(0);
    stage->offers_tls = true;
    for (int i = 0; i < 4; i++) {
        if (i == 3)
            refuse_first(1, PORT);
        struct client client = connected(BY_POLL);
        say(&client, SSL_REQUEST);
        expect_to_hear(&client, (struct bytes)BYTES("S"));
        EXPECT_EQ(stage->heard[POSTGRES_PROBE], i < 3 ? 1 : 2);
        close(client.fd);
    }
}

SCENARIO(idle_connection_that_was_dropped_looks_dead_at_once, NAMED)
{
    int listener = listen_on(LOOPBACK, PORT);
    struct client client = connected(BY_BLOCKING);
    close(accept_one(listener));
    sleep_ms(400);
    EXPECT(poll_one(client.fd, POLLIN, 0) & POLLIN);
}

SCENARIO(tls_and_ssh_openings_are_replayed_after_a_close, NAMED)
{
    struct stage *stage = start_stage(0);
    get_through(stage, MESSAGE_COUNT, HELLO);
    get_through(stage, MESSAGE_COUNT, BANNER);
}

SCENARIO(close_before_the_opening_is_hidden, NAMED)
{
    struct stage *stage = start_stage(0);
    stage->closes_unread = true;
    get_through(stage, MESSAGE_COUNT, HELLO);

    stage->refusals = 1;
    struct client client = connected(BY_POLL);
    AWAIT(stage->refusals == 0);
    EXPECT_EQ(peer_port(client.fd), PORT);
    converse(&client, HELLO);
}

SCENARIO(empty_download_still_ends, NAMED)
{
    struct stage *stage = start_stage(FOR_EVER);
    stage->closes_unread = true;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        struct client client = connected(way);
        expect_to_hear(&client, (struct bytes)BYTES(""));
        close(client.fd);
    }
    EXPECT_EQ(stage->accepts, WAY_COUNT);
}

SCENARIO(opening_in_pieces_is_replayed_whole, NAMED)
{
    struct stage *stage = start_stage(2);
    struct client client = connected(BY_BLOCKING);
    struct bytes hello = exchanges[HELLO].request;
    struct iovec pieces[] = {{(char *)hello.start, 5}, {(char *)hello.start + 5, hello.length - 5}};
    EXPECT_EQ(writev(client.fd, pieces, 2), (ssize_t)hello.length);
    expect_to_hear(&client, exchanges[HELLO].answer);
    EXPECT_EQ(stage->heard[HELLO], 3);
}

SCENARIO(redis_is_asked_again_on_its_connection, NAMED)
{
    struct stage *stage = start_stage(0);
    get_through(stage, MESSAGE_COUNT, INCR);
    get_through(stage, AUTH, INCR);
    EXPECT_EQ(stage->heard[AUTH], WAY_COUNT);
    EXPECT_EQ(stage->accepts, 2LL * WAY_COUNT);
}

SCENARIO(redis_transaction_waits_behind_a_ping, "RETRY_READY=always")
{
    struct stage *stage = start_stage(0);
    get_through(stage, AUTH, MULTI);
    EXPECT_EQ(stage->heard[MULTI], WAY_COUNT);
    EXPECT_EQ(stage->answered[PING], WAY_COUNT);
}

SCENARIO(by_default_redis_is_pinged_only_after_a_failure, NAMED)
{
    struct stage *stage = start_stage(0);
    for (int failures = 0; failures < 2; failures++) {
        if (failures > 0)
            refuse_first(1, PORT);
        struct client client = connected(BY_POLL);
        converse(&client, MULTI);
        EXPECT_EQ(stage->heard[PING], failures);
        close(client.fd);
    }
}

static void *hear_two_answers(void *client)
{
    expect_to_hear(client, exchanges[AUTH].answer);
    expect_to_hear(client, exchanges[MULTI].answer);
    return NULL;
}

SCENARIO(reader_in_another_thread_never_gets_our_pong, "RETRY_READY=always")
{
    struct stage *stage = start_stage(0);
    struct client client = connected(BY_BLOCKING);
    pthread_t reader = start_thread(hear_two_answers, &client);
    say(&client, AUTH);
    AWAIT(stage->answered[AUTH] == 1);
    sleep_ms(300);
    say(&client, MULTI);
    join_thread(reader);
}

SCENARIO(socket_that_a_child_may_read_is_not_pinged, "RETRY_READY=always")
{
    struct stage *stage = start_stage(0);
    struct client client = connected(BY_BLOCKING);
    pid_t reader = MUST(fork());
    if (reader == 0) {
        expect_to_hear(&client, exchanges[MULTI].answer);
        _exit(0);
    }
    say(&client, MULTI);
    expect_child_succeeds(reader);
    EXPECT_EQ(stage->heard[PING], 0);
}

SCENARIO(full_redis_is_heard_by_the_program, "RETRY_READY=always")
{
    require_parking();
    const struct bytes full = BYTES("-ERR max number of clients reached\r\n");
    int listener = listen_on(LOOPBACK, PORT);
    struct client client = connected(BY_POLL);
    int server = accept_one(listener);
    struct bytes multi = exchanges[MULTI].request;
    EXPECT_ERRNO(write(client.fd, multi.start, multi.length), EAGAIN);
    MUST(syscall(SYS_write, server, full.start, full.length));
    say(&client, MULTI);
    expect_to_hear(&client, full);
}

SCENARIO(peer_that_has_only_stopped_sending_gets_every_byte, NAMED)
{
    static const struct bytes pieces[] = {BYTES("\0\0\0\5"), BYTES("*1\r\n$3\r\nDEL\r\n")};
    int listener = listen_on(LOOPBACK, PORT);
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        char heard[64];
        struct client client = connected(BY_BLOCKING);
        int server = accept_one(listener);
        MUST(shutdown(server, SHUT_WR));
        MUST(write(client.fd, pieces[i].start, pieces[i].length));
        MUST(write(client.fd, "hello", 5));
        close(client.fd);
        EXPECT_EQ(recv(server, heard, sizeof heard, MSG_WAITALL), (ssize_t)pieces[i].length + 5);
    }
}

SCENARIO(front_that_takes_only_tls_is_reached, NAMED)
{
    struct stage *stage = start_stage(0);
    stage->offers_tls = stage->takes_only_tls = true;
    struct client client = connected(BY_POLL);
    say(&client, SSL_REQUEST);
    expect_to_hear(&client, (struct bytes)BYTES("S"));
    converse(&client, HELLO);
    EXPECT_EQ(stage->heard[POSTGRES_PROBE], 1);
}

SCENARIO(redis_probe_comes_between_the_password_and_any_command, "RETRY_READY=redis")
{
    struct stage *stage = start_stage(0);
    struct client client = connected(BY_EDGE);
    converse(&client, AUTH);
    stage->refusals = 3;
    converse(&client, INCR);
    EXPECT_EQ(stage->heard[INCR], 1);
}

SCENARIO(request_that_may_have_run_is_never_sent_again, "RETRY_READY=always")
{
    struct stage *stage = start_stage(0);
    stage->closes_unanswered = true;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        for (int i = 0; i < 2; i++) {
            struct client client = connected(way);
            say(&client, i ? POST : INCR);
            expect_to_hear(&client, (struct bytes)BYTES(""));
            close(client.fd);
        }
    }
    EXPECT_EQ(stage->heard[POST], WAY_COUNT);
    EXPECT_EQ(stage->heard[INCR], WAY_COUNT);
    EXPECT_EQ(stage->accepts, 2LL * WAY_COUNT);
}

SCENARIO(opening_with_unseen_bytes_behind_it_is_not_replayed, NAMED)
{
    int listener = listen_on(LOOPBACK, PORT);
    write_file("body", "more");
    for (int by_sendfile = 0; by_sendfile < 2; by_sendfile++) {
        char heard[64];
        struct client client = connected(BY_POLL);
        say(&client, HELLO);
        EXPECT_EQ(by_sendfile ? sendfile(client.fd, MUST(open("body", O_RDONLY)), NULL, 4)
                              : syscall(SYS_write, client.fd, "more", 4),
                  4);
        int server = accept_one(listener);
        MUST(recv(server, heard, exchanges[HELLO].request.length + 4, MSG_WAITALL));
        close(server);
        expect_to_hear(&client, (struct bytes)BYTES(""));
        EXPECT_EQ(accept_all(listener), 0);
    }
}

SCENARIO(server_that_is_never_ready_has_the_last_word, NAMED "RETRY_ATTEMPTS=3 RETRY_BREAKER=off")
{
    static const enum message openings[] = {STARTUP, HELLO, INCR};
    struct stage *stage = start_stage(FOR_EVER);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        for (int i = 0; i < COUNT_OF(openings); i++) {
            struct client client = connected(way);
            say(&client, openings[i]);
            expect_to_hear(&client, exchanges[openings[i]].refusal);
            EXPECT_EQ(stage->heard[openings[i]], 3LL * ((int)way + 1));
            close(client.fd);
        }
    }
}

AFTERWARDS(server_that_is_never_ready_has_the_last_word)
{
    EXPECT_ROW("connect", DESTINATION, "calls=18 failed=18");
    EXPECT_CONTAINS(scenario_stderr(), "the server is not ready");
}

SCENARIO(server_that_is_not_ready_is_asked_gently, NAMED "RETRY_DEADLINE=1s")
{
    struct stage *stage = start_stage(FOR_EVER);
    struct client client = connected(BY_BLOCKING);
    say(&client, STARTUP);
    expect_to_hear(&client, exchanges[STARTUP].refusal);
    EXPECT_BETWEEN(stage->heard[STARTUP], 2, 20);
}

static void expect_to_be_refused_once(struct stage *stage)
{
    int accepts = stage->accepts;
    stage->refusals = 1;
    struct client client = connected(BY_BLOCKING);
    say(&client, STARTUP);
    expect_to_hear(&client, exchanges[STARTUP].refusal);
    EXPECT_EQ(stage->accepts, accepts + 1);
    close(client.fd);
}

SCENARIO(by_default_only_a_destination_that_has_failed_is_watched, "")
{
    struct stage *stage = start_stage(0);
    expect_to_be_refused_once(stage);
    stage->refusals = 2;
    refuse_first(1, PORT);
    struct client client = connected(BY_POLL);
    converse(&client, STARTUP);
    close(client.fd);
    expect_to_be_refused_once(stage);
}

SCENARIO(server_of_another_protocol_is_not_watched_again_until_it_fails, NAMED)
{
    struct stage *stage = start_stage(0);
    struct client client = connected(BY_POLL);
    converse(&client, POST);
    close(client.fd);
    expect_to_be_refused_once(stage);
    refuse_first(1, PORT);
    get_through(stage, MESSAGE_COUNT, STARTUP);
}

SCENARIO(ready_off_replays_nothing, NAMED "RETRY_READY=off")
{
    refuse_first(1, PORT);
    expect_to_be_refused_once(start_stage(0));
}

SCENARIO(probe_passes_before_the_program_is_connected, "RETRY_READY=http:/up")
{
    struct stage *stage = start_stage(0);
    get_through(stage, MESSAGE_COUNT, POST);
    EXPECT_EQ(stage->heard[POST], WAY_COUNT);
    EXPECT_EQ(stage->heard[HEALTH], 4LL * WAY_COUNT);
}

SCENARIO(probe_that_never_passes_leaves_the_program_to_try,
         "RETRY_READY=postgres RETRY_ATTEMPTS=2 RETRY_BREAKER=off")
{
    struct stage *stage = start_stage(FOR_EVER);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        struct client client = connected(way);
        say(&client, STARTUP);
        expect_to_hear(&client, exchanges[STARTUP].refusal);
        close(client.fd);
    }
    EXPECT_EQ(stage->heard[POSTGRES_PROBE], 2LL * WAY_COUNT);
}

SCENARIO(duration_waits_for_a_connection_that_speaks, "RETRY_READY=1h")
{
    struct stage *stage = start_stage(0);
    stage->closes_unread = stage->greets = true;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        stage->refusals = 3;
        struct client client = connected(way);
        expect_greeting(client.fd);
        close(client.fd);
    }
    EXPECT_EQ(stage->accepts, 4LL * WAY_COUNT);
}

SCENARIO(duration_passes_a_connection_that_lasts, "RETRY_READY=100ms")
{
    start_stage(0);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        long long start_ms = now_ms();
        struct client client = connected(way);
        EXPECT(ms_since(start_ms) >= 99);
        converse(&client, POST);
        close(client.fd);
    }
}

/* In the memory that is mapped from no file, which holds the library's and none of the test's. */
static int copies_of_the_password(void)
{
    int copies = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *start;
        char *end;
        bool is_anonymous = strstr(line, " rw-p ") && !strpbrk(line, "/[");
        if (is_anonymous && sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2 &&
            end - start < 64 << 20)
            copies += memmem(start, (size_t)(end - start), "sesame", 6) != NULL;
    }
    fclose(maps);
    return copies;
}

SCENARIO(opening_is_wiped_and_never_logged, NAMED "RETRY_LOG_LEVEL=debug")
{
    leave_out_if(UNDER_SANITIZER, "the search for the password crosses red zones");
    int listener = listen_on(LOOPBACK, PORT);
    for (int is_answered = 0; is_answered < 2; is_answered++) {
        struct client client = connected(BY_POLL);
        int server = accept_one(listener);
        say(&client, AUTH);
        EXPECT_EQ(copies_of_the_password(), 1);
        if (is_answered) {
            MUST(write(server, "+OK\r\n", 5));
            expect_to_hear(&client, exchanges[AUTH].answer);
        } else
            close(client.fd);
        EXPECT_EQ(copies_of_the_password(), 0);
    }
}

AFTERWARDS(opening_is_wiped_and_never_logged)
{
    EXPECT_LACKS(scenario_stderr(), "sesame");
}
