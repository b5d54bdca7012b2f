#include "policy/names.h"
#include "tests/support/interruption.h"
#include "tests/unit/fixture.h"

#include <string.h>

static struct names names;
static struct other_addresses others;

static uint64_t remember(const char *name, uint16_t port, const char *addresses)
{
    struct answer answer = {.port = port};
    char *rest = text("%s", addresses);
    for (const char *ip; (ip = strsep(&rest, " "));) {
        struct address address = address_from(ip);
        answer_add(&answer, &address);
    }
    return names_remember(&names, name, &answer);
}

static const char *recall(const char *description, uint64_t preferred)
{
    struct destination destination = destination_from(CALL_CONNECT, description);
    bool is_known = names_recall(&names, preferred, &destination);
    names_recall_others(&names, &destination, &others);
    EXPECT_EQ(is_known, destination.name[0] != '\0');
    return text("%s", destination.name);
}

static void expect_other(int index, const char *ip)
{
    struct address address = address_from(ip);
    EXPECT(index < others.count && address_equals(&others.each[index], &address));
}

TEST(address_recalls_its_name_and_the_rest_of_its_answer)
{
    remember("db", 0, "::1 10.0.0.2 ::1 10.0.0.3");
    EXPECT_TEXT(recall("10.0.0.2:80", 0), "db");
    EXPECT_EQ(others.count, 2);
    expect_other(0, "10.0.0.3");
    expect_other(1, "::1");
    EXPECT_TEXT(recall("10.0.0.4:80", 0), "");
    EXPECT_EQ(others.count, 0);
}

TEST(new_answer_replaces_the_old_one)
{
    remember("db", 0, "::1 ::2 ::3 ::4 ::5 ::6 ::7 ::8 ::9");
    recall("[::1]:80", 0);
    EXPECT(others.count == MAX_OTHER_ADDRESSES && others.has_more);
    recall("[::2]:80", 0);
    EXPECT(others.count == MAX_OTHER_ADDRESSES && !others.has_more);
    remember("db", 0, "::2");
    recall("[::2]:80", 0);
    EXPECT_EQ(others.count, 0);
}

TEST(shared_address_goes_by_port_then_preference_then_age)
{
    remember("db", 5432, "10.0.0.1");
    uint64_t web = remember("web", 80, "10.0.0.1");
    remember("www", 80, "10.0.0.1");
    EXPECT_TEXT(recall("10.0.0.1:5432", web), "db");
    EXPECT_TEXT(recall("10.0.0.1:80", web), "web");
    EXPECT_TEXT(recall("10.0.0.1:80", 0), "www");
    remember("web", 80, "10.0.0.1");
    EXPECT_TEXT(recall("10.0.0.1:80", 0), "web");
}

TEST(name_of_any_length_comes_back_whole)
{
    for (int length = NAME_SIZE - 1; length > 0; length--) {
        const char *name = text("%0*d", length, 7);
        remember(name, 0, "10.0.0.1");
        EXPECT_TEXT(recall("10.0.0.1:80", 0), name);
    }
}

TEST(latest_names_survive_a_flood_of_lookups)
{
    const int count = 5 * NAME_SETS * NAME_WAYS;
    for (int i = 0; i < count; i++)
        remember(text("host%d", i), 0, text("10.0.%d.%d", i / 256, i % 256));
    for (int i = count - 200; i < count; i++)
        EXPECT_TEXT(recall(text("10.0.%d.%d:80", i / 256, i % 256), 0), text("host%d", i));
}

TEST(answer_holds_a_bounded_number_of_addresses)
{
    struct answer answer = {0};
    for (int i = 0; i < 100; i++) {
        struct address address = address_from(text("10.0.0.%d", i));
        answer_add(&answer, &address);
    }
    EXPECT_EQ(answer.count, MAX_ANSWER_ADDRESSES);
}

/* More names than a set has ways, each of one letter throughout, so that a torn one shows. */
static void *rewrite_and_read(void *unused)
{
    struct answer answer = {.count = 1, .addresses = {address_from("10.0.0.1")}};
    struct destination destination = destination_from(CALL_CONNECT, "10.0.0.1:80");
    char name[201] = "";
    for (int i = 0; i < 20000; i++) {
        memset(name, 'a' + i % 26, sizeof name - 1);
        names_remember(&names, name, &answer);
        if (names_recall(&names, 0, &destination))
            EXPECT_EQ(strspn(destination.name, (char[]){destination.name[0], 0}), sizeof name - 1);
    }
    return unused;
}

TEST(threads_never_see_half_a_name)
{
    pthread_t other = start_thread(rewrite_and_read, NULL);
    rewrite_and_read(NULL);
    join_thread(other);
}
