#include "cli/supervise/lookup.h"

#include "cli/common/message.h"
#include "cli/supervise/resolver.h"
#include "shim/core/call.h"
#include "shim/core/known_names.h"
#include "shim/core/moves.h"
#include "shim/core/process.h"
#include "shim/core/slow_path.h"
#include "shim/os/clock.h"

#include <errno.h>
#include <netdb.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>

/* A resolver that has asked nothing for this long is done. */
#define IDLE_NS (250 * MILLISECOND)
/* After we give up, a resolver's own further tries must not get a new deadline. */
#define SPENT_NS SECOND

enum phase {
    LISTENING,
    DELAYED, /* by a fault's latency */
    ASKING,
    RESTING,
    ENDED
};

enum {
    MAX_CANDIDATES = MAXDNSRCH + 1,
    NO_CANDIDATE = -1
};

/* Of one question: a candidate, and a type of address. */
struct progress {
    int error;        /* in this attempt; 0 until there is one */
    unsigned unheard; /* a bit for each server that we await */
    bool is_settled;
};

struct lookup {
    struct task task;
    LIST_ENTRY(lookup) link;
    struct call call;
    struct program program;
    enum lookup_manner manner;
    enum phase phase;
    int64_t phase_ends_ns;
    int delayed_failure;
    int made_up_error;
    struct lookup_member *members;
    int64_t idle_ns; /* when it is done with, if no member comes */

    struct progress questions[MAX_CANDIDATES][DNS_ADDRESS_TYPES];
    int sockets[MAXNS];
    uint16_t id;

    int answered; /* the candidate that `answer` and `good_replies` are for */
    struct answer answer;
    struct dns_message good_replies[DNS_ADDRESS_TYPES];
    struct destination waiting; /* for lookup_again */
};

static LIST_HEAD(, lookup) all = LIST_HEAD_INITIALIZER(all);
/* The latest whose error we would have retried, had the program no other host to try. */
static struct lookup *last_passed_over;
static void *by_name; /* the latest for each process and name, for tsearch */

static const char *name_of(const struct lookup *lookup)
{
    return lookup->call.retry.destination.name;
}

static int compare(const void *one, const void *other)
{
    const struct lookup *a = one;
    const struct lookup *b = other;
    return a->call.pid != b->call.pid ? a->call.pid - b->call.pid : strcmp(name_of(a), name_of(b));
}

static struct lookup *find(pid_t pid, const char *name)
{
    static struct lookup key;
    key.call.pid = pid;
    destination_set_name(&key.call.retry.destination, span_of(name));
    struct lookup **found = tfind(&key, &by_name, compare);
    return found ? *found : NULL;
}

static int candidate_of(const struct lookup *lookup, const struct dns_question *question)
{
    char name[NAME_SIZE];
    for (int candidate = 0; (size_t)candidate <= resolver.suffix_count; candidate++)
        if (resolver_strip_suffix(question->name, candidate, name) &&
            strcmp(name, name_of(lookup)) == 0)
            return candidate;
    return NO_CANDIDATE;
}

bool lookup_is_holding(const struct lookup *lookup)
{
    return lookup->phase != LISTENING && lookup->phase != ENDED;
}

bool lookup_holds_back(const struct lookup *lookup, int error)
{
    /* A fault or a hook decides in the server's place. */
    bool is_overruled =
        lookup->phase == DELAYED || lookup->call.attempt_is_injected || slow_path_sees_successes();
    return lookup_is_holding(lookup) &&
           (is_overruled || retry_is_listed(&lookup->call.retry, error));
}

static void schedule(struct lookup *lookup)
{
    task_wake_at(&lookup->task,
                 smaller(lookup_is_holding(lookup) ? lookup->phase_ends_ns : UNLIMITED,
                         lookup->members ? UNLIMITED : lookup->idle_ns));
}

static void enter(struct lookup *lookup, enum phase phase, int64_t ends_ns)
{
    lookup->phase = phase;
    lookup->phase_ends_ns = ends_ns;
    schedule(lookup);
}

static void end_attempt(struct lookup *lookup, int error, int64_t now_ns)
{
    struct call *call = &lookup->call;
    if (call_end_attempt(call, error, error ? NULL : &lookup->answer, now_ns) == VERDICT_RETRY) {
        enter(lookup, RESTING, call->retry.due_ns);
        return;
    }
    if (call->attempt_is_injected || call->retry.error != error)
        lookup->made_up_error = call->retry.error;
    for (struct lookup_member *member = lookup->members; member; member = member->next)
        task_wake_at(&member->task, now_ns);
    /* musl asks again half way through its time-out, whatever it has been told. */
    int64_t spent_ns = lookup->manner == LOOKUP_ASK ? resolver.timeout_ns : SPENT_NS;
    enter(lookup, ENDED, dns_is_definite(call->retry.error) ? now_ns : now_ns + spent_ns);
}

/* What getaddrinfo would make of this attempt's failures. */
static int error_so_far(const struct lookup *lookup)
{
    int worst = 0;
    for (int candidate = 0; candidate < MAX_CANDIDATES; candidate++)
        for (int type = 0; type < DNS_ADDRESS_TYPES; type++) {
            int error = lookup->questions[candidate][type].error;
            if (!dns_is_definite(error))
                return error;
            if (error != 0 && worst != EAI_NODATA)
                worst = error;
        }
    return worst != 0 ? worst : EAI_AGAIN;
}

static bool awaits_replies(const struct lookup *lookup)
{
    for (int candidate = 0; candidate < MAX_CANDIDATES; candidate++)
        for (int type = 0; type < DNS_ADDRESS_TYPES; type++)
            if (lookup->questions[candidate][type].unheard)
                return true;
    return false;
}

static void stop_awaiting(struct lookup *lookup, size_t server)
{
    for (int candidate = 0; candidate < MAX_CANDIDATES; candidate++)
        for (int type = 0; type < DNS_ADDRESS_TYPES; type++)
            lookup->questions[candidate][type].unheard &= ~(1U << server);
}

static void ask_question(struct lookup *lookup, int candidate, enum dns_type type)
{
    struct dns_question question = {.type = type};
    struct dns_message query;
    struct text name = text_in(question.name, sizeof question.name);
    text_add(&name, name_of(lookup));
    if ((size_t)candidate < resolver.suffix_count)
        text_printf(&name, ".%s", resolver.suffixes[candidate]);
    bool is_valid = dns_make_query(&question, lookup->id, &query);
    lookup->questions[candidate][type].error = is_valid ? EAI_AGAIN : EAI_NONAME;
    lookup->questions[candidate][type].unheard = 0;
    for (size_t server = 0; is_valid && server < resolver.server_count; server++)
        if (send(lookup->sockets[server], query.bytes, query.size, 0) > 0)
            lookup->questions[candidate][type].unheard |= 1U << server;
        else
            stop_awaiting(lookup, server);
}

static void ask_all(struct lookup *lookup)
{
    for (size_t server = 0; server < resolver.server_count; server++)
        if (lookup->sockets[server] < 0) {
            lookup->sockets[server] = resolver_connect(server);
            task_watch(&lookup->task, lookup->sockets[server], POLLIN);
        }
    for (int candidate = 0; (size_t)candidate <= resolver.suffix_count; candidate++)
        for (int type = 0; type < DNS_ADDRESS_TYPES; type++)
            ask_question(lookup, candidate, type);
}

static void make_attempt(struct lookup *lookup, int injected_error, int64_t now_ns)
{
    if (injected_error != 0) {
        end_attempt(lookup, injected_error, now_ns);
        return;
    }
    ask_all(lookup);
    enter(lookup, ASKING, awaits_replies(lookup) ? now_ns + LOOKUP_SILENCE_NS : now_ns);
}

static void begin_attempt(struct lookup *lookup, int64_t now_ns)
{
    struct call *call = &lookup->call;
    call_begin_attempt(call, now_ns);
    struct fault fault = call_draw_fault(call, now_ns);
    call_inject(call, &fault, now_ns);
    lookup->delayed_failure = fault.failure;
    /* A hook may overrule a reply, so with hooks none may reach the program first. */
    bool can_listen = lookup->phase == LISTENING && lookup->manner == LOOKUP_LISTEN &&
                      !slow_path_sees_successes();
    if (fault.latency_ns > 0)
        enter(lookup, DELAYED, capped_sum(now_ns, fault.latency_ns));
    else if (fault.failure != 0 || !can_listen)
        make_attempt(lookup, fault.failure, now_ns);
}

/* False if the program will use an earlier candidate's addresses. */
static bool learn(struct lookup *lookup, int candidate, const struct answer *answer)
{
    if (lookup->answered == NO_CANDIDATE || resolver_rank(name_of(lookup), candidate) <
                                                resolver_rank(name_of(lookup), lookup->answered)) {
        lookup->answered = candidate;
        lookup->answer.count = 0;
        lookup->good_replies[DNS_A].size = lookup->good_replies[DNS_AAAA].size = 0;
    }
    if (candidate != lookup->answered)
        return false;
    for (size_t i = 0; i < answer->count; i++)
        answer_add(&lookup->answer, &answer->addresses[i]);
    known_names_remember(name_of(lookup), &lookup->answer);
    return true;
}

/* A reply to the program or to us. Returns whether its addresses are the name's. */
static bool take_reply(struct lookup *lookup, const struct dns_reply *reply, unsigned server_bit,
                       int64_t now_ns)
{
    int candidate = candidate_of(lookup, &reply->question);
    if (candidate == NO_CANDIDATE || reply->question.type == DNS_OTHER)
        return false;
    struct progress *progress = &lookup->questions[candidate][reply->question.type];
    bool is_definite = dns_is_definite(reply->error);
    progress->unheard &= is_definite ? 0 : ~server_bit;
    if (is_definite || progress->error == 0)
        progress->error = reply->error;
    if (reply->error != 0)
        return false;
    bool is_learnt = learn(lookup, candidate, &reply->answer);
    if (lookup->phase == LISTENING || lookup->phase == ASKING)
        end_attempt(lookup, 0, now_ns);
    else if (lookup->phase == RESTING && !lookup_holds_back(lookup, 0)) {
        /* A slow server, or one that the program has asked again by itself. */
        call_begin_attempt(&lookup->call, now_ns);
        end_attempt(lookup, 0, now_ns);
    }
    return is_learnt;
}

static void read_replies_of(struct lookup *lookup, size_t server, int64_t now_ns)
{
    struct dns_message message;
    struct dns_reply reply;
    ssize_t size;
    while ((size = recv(lookup->sockets[server], message.bytes, sizeof message.bytes, 0)) >= 0) {
        message.size = (size_t)size;
        if (dns_read_reply(message.bytes, message.size, &reply) &&
            ns_get16(message.bytes) == lookup->id &&
            take_reply(lookup, &reply, 1U << server, now_ns))
            lookup->good_replies[reply.question.type] = message;
    }
    if (errno != EAGAIN)
        stop_awaiting(lookup, server);
}

static void read_replies(struct lookup *lookup, int64_t now_ns)
{
    for (size_t server = 0; server < MAXNS; server++)
        if (lookup->sockets[server] >= 0)
            read_replies_of(lookup, server, now_ns);
}

/* The program has gone on to something else. */
static void conclude(struct lookup *lookup, int64_t now_ns)
{
    if (lookup->phase == LISTENING)
        end_attempt(lookup, error_so_far(lookup), now_ns);
    call_abandon(&lookup->call, now_ns);
    enter(lookup, ENDED, now_ns);
}

/* A definite "no" may be for one suffix only, with the next yet to be asked. */
static bool has_failed_unretried(const struct lookup *lookup)
{
    bool has_heard_all = true;
    for (size_t candidate = 0; candidate <= resolver.suffix_count; candidate++)
        has_heard_all &= lookup->questions[candidate][DNS_A].error != 0;
    return lookup->phase == LISTENING && !lookup->members &&
           (has_heard_all || !dns_is_definite(error_so_far(lookup)));
}

void lookups_note_next_call(pid_t pid)
{
    if (!last_passed_over || last_passed_over->call.pid != pid ||
        !has_failed_unretried(last_passed_over))
        return;
    bool has_entered = lock_enter();
    conclude(last_passed_over, clock_now_ns());
    last_passed_over = NULL;
    if (has_entered)
        lock_leave();
}

static void forget(struct lookup *lookup)
{
    if (find(lookup->call.pid, name_of(lookup)) == lookup)
        tdelete(lookup, &by_name, compare);
    if (last_passed_over == lookup)
        last_passed_over = NULL;
    LIST_REMOVE(lookup, link);
    for (size_t server = 0; server < MAXNS; server++)
        task_close(&lookup->sockets[server]);
    task_wake_at(&lookup->task, UNLIMITED);
    free(lookup);
}

static void run(struct task *task, int64_t now_ns)
{
    struct lookup *lookup = (struct lookup *)task;
    read_replies(lookup, now_ns);
    if (!lookup->members && now_ns >= lookup->idle_ns) {
        conclude(lookup, now_ns);
        forget(lookup);
        return;
    }
    bool is_due = now_ns >= lookup->phase_ends_ns;
    if (lookup->phase == ASKING && (is_due || !awaits_replies(lookup)))
        end_attempt(lookup, error_so_far(lookup), now_ns);
    else if (lookup->phase == DELAYED && is_due)
        make_attempt(lookup, lookup->delayed_failure, now_ns);
    else if (lookup->phase == RESTING && call_admit(&lookup->call, now_ns))
        begin_attempt(lookup, now_ns);
    else if (lookup->phase == RESTING)
        lookup->phase_ends_ns = lookup->call.retry.due_ns;
    schedule(lookup);
}

/* It has no call, and so only learns. */
static struct lookup *create(const char *name)
{
    struct lookup *lookup = resized(NULL, 1, sizeof *lookup);
    *lookup = (struct lookup){
        .task.run = run,
        .phase = ENDED,
        .sockets = {-1, -1, -1},
        .answered = NO_CANDIDATE,
    };
    destination_init(&lookup->call.retry.destination, CALL_GETADDRINFO);
    destination_set_name(&lookup->call.retry.destination, span_of(name));
    if (getrandom(&lookup->id, sizeof lookup->id, GRND_NONBLOCK) < 0)
        lookup->id = (uint16_t)random_between(process_random(), 0, UINT16_MAX);
    LIST_INSERT_HEAD(&all, lookup, link);
    return lookup;
}

static struct lookup *begin(const struct caller *caller, const char *name,
                            enum lookup_manner manner, int64_t now_ns)
{
    struct lookup *lookup = create(name);
    lookup->call.pid = caller->pid;
    lookup->call.thread = (uintptr_t)caller->pid;
    lookup->manner = manner;
    tdelete(lookup, &by_name, compare);
    tsearch(lookup, &by_name, compare);
    if (manner == LOOKUP_LEARN)
        return lookup;
    lookup->program = caller->program;
    lookup->call.program = &lookup->program;
    lookup->call.retry.started_ns = now_ns;
    lookup->phase = LISTENING;
    call_open(&lookup->call, (struct call_traits){0});
    begin_attempt(lookup, now_ns);
    return lookup;
}

static void run_again(struct task *task, int64_t now_ns)
{
    struct lookup *lookup = (struct lookup *)task;
    read_replies(lookup, now_ns);
    if (awaits_replies(lookup) && now_ns < lookup->idle_ns) {
        schedule(lookup);
        return;
    }
    moves_note_answer(&lookup->waiting, lookup->answer.count > 0 ? &lookup->answer : NULL, now_ns);
    forget(lookup);
}

void lookup_again(const struct destination *destination, int64_t now_ns)
{
    struct answer answer;
    if (resolver_find_in_hosts(destination->name, &answer)) {
        moves_note_answer(destination, &answer, now_ns);
        return;
    }
    struct lookup *lookup = create(destination->name);
    lookup->task.run = run_again;
    lookup->waiting = *destination;
    lookup->idle_ns = now_ns + LOOKUP_SILENCE_NS;
    ask_all(lookup);
    schedule(lookup);
}

/* The lookup that this question goes on with. A question that it is done with ends it. */
static struct lookup *find_under_way(pid_t pid, const struct dns_question *question, int64_t now_ns)
{
    char name[NAME_SIZE];
    for (int candidate = 0; (size_t)candidate <= resolver.suffix_count; candidate++) {
        struct lookup *lookup =
            resolver_strip_suffix(question->name, candidate, name) ? find(pid, name) : NULL;
        if (!lookup)
            continue;
        bool is_spent = lookup->phase == ENDED && !dns_is_definite(lookup->call.retry.error) &&
                        !lookup->members && now_ns >= lookup->phase_ends_ns;
        if (lookup_is_holding(lookup) ||
            (!is_spent && !lookup->questions[candidate][question->type].is_settled))
            return lookup;
        if (!lookup->members)
            conclude(lookup, now_ns);
        tdelete(lookup, &by_name, compare);
    }
    return NULL;
}

void lookup_join(struct lookup_member *member, const struct caller *caller,
                 const struct dns_question *question, enum lookup_manner manner, int64_t now_ns)
{
    struct lookup *lookup = find_under_way(caller->pid, question, now_ns);
    if (!lookup) {
        char name[NAME_SIZE];
        resolver_guess_name(question->name, name);
        lookups_note_next_call(caller->pid);
        lookup = begin(caller, name, manner, now_ns);
    }
    member->lookup = lookup;
    member->next = lookup->members;
    lookup->members = member;
    schedule(lookup);
}

void lookup_leave(struct lookup_member *member, int64_t now_ns)
{
    struct lookup *lookup = member->lookup;
    struct lookup_member **link = &lookup->members;
    while (*link != member)
        link = &(*link)->next;
    *link = member->next;
    lookup->idle_ns = larger(now_ns + IDLE_NS, lookup->phase == ENDED ? lookup->phase_ends_ns : 0);
    schedule(lookup);
}

static void ask_if_it_could_help(struct lookup *lookup, int error, int64_t now_ns)
{
    if (lookup->phase != LISTENING || !retry_is_listed(&lookup->call.retry, error))
        return;
    if (call_is_on_last_attempt(&lookup->call, now_ns))
        last_passed_over = lookup;
    else
        make_attempt(lookup, 0, now_ns);
}

void lookup_hear(struct lookup *lookup, const struct dns_reply *reply, int64_t now_ns)
{
    take_reply(lookup, reply, 0, now_ns);
    ask_if_it_could_help(lookup, reply->error, now_ns);
}

void lookup_hear_silence(struct lookup *lookup, int64_t now_ns)
{
    ask_if_it_could_help(lookup, EAI_AGAIN, now_ns);
}

void lookup_settle(struct lookup *lookup, const struct dns_question *question)
{
    int candidate = candidate_of(lookup, question);
    if (candidate != NO_CANDIDATE)
        lookup->questions[candidate][question->type].is_settled = true;
}

bool lookup_is_known_to_wait(const struct lookup *lookup)
{
    return lookup->call.is_eventful;
}

bool lookup_has_definite_outcome(const struct lookup *lookup)
{
    return lookup->phase == ENDED && dns_is_definite(lookup->call.retry.error);
}

int lookup_made_up_error(const struct lookup *lookup)
{
    return lookup->made_up_error;
}

const struct dns_message *lookup_good_reply(const struct lookup *lookup,
                                            const struct dns_question *question)
{
    const struct dns_message *reply = &lookup->good_replies[question->type];
    return reply->size > 0 && candidate_of(lookup, question) == lookup->answered ? reply : NULL;
}

void lookups_drop_departed(int64_t now_ns)
{
    for (struct lookup *lookup = LIST_FIRST(&all); lookup; lookup = LIST_NEXT(lookup, link))
        if (kill(lookup->call.pid, 0) != 0)
            conclude(lookup, now_ns);
}
