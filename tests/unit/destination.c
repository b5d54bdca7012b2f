#include "tests/unit/fixture.h"

#include <string.h>
#include <sys/un.h>

static const char *label_of(struct destination destination)
{
    struct text *label = SCRATCH;
    destination_format(label, &destination);
    return text("%s", label->string);
}

static const char *label_of_sockaddr(const void *sockaddr, size_t length)
{
    struct destination destination;
    destination_init(&destination, CALL_CONNECT);
    destination_set_sockaddr(&destination, sockaddr, (socklen_t)length);
    return label_of(destination);
}

static const char *label_of_ip(const char *ip)
{
    struct address address = address_from(ip);
    union inet_sockaddr sockaddr = address_as_sockaddr(&address, 5432);
    return label_of_sockaddr(&sockaddr, inet_sockaddr_length(&sockaddr));
}

TEST(label_shows_the_name_where_one_is_known)
{
    EXPECT_TEXT(label_of_ip("127.0.0.1"), "127.0.0.1:5432");
    EXPECT_TEXT(label_of_ip("::ffff:127.0.0.1"), "127.0.0.1:5432");
    EXPECT_TEXT(label_of_ip("0:0::1"), "[::1]:5432");
    EXPECT_TEXT(label_of(destination_from(CALL_CONNECT, "DB.@[::1]:5432")), "db:5432");
    EXPECT_TEXT(label_of(destination_from(CALL_GETADDRINFO, "a\nb\033")), "a\\x0ab\\x1b");
}

TEST(unix_path_ends_where_its_length_says)
{
    const size_t head = offsetof(struct sockaddr_un, sun_path);
    struct sockaddr_un local = {AF_UNIX, "/run/Db.sock"};
    EXPECT_TEXT(label_of_sockaddr(&local, sizeof local), "unix:/run/Db.sock");
    EXPECT_TEXT(label_of_sockaddr(&local, head + 4), "unix:/run");
    local.sun_path[0] = '\0';
    EXPECT_TEXT(label_of_sockaddr(&local, head + 4), "unix:@run");
    memset(local.sun_path, 'x', sizeof local.sun_path);
    EXPECT_EQ(strlen(label_of_sockaddr(&local, sizeof local)), 5 + sizeof local.sun_path);
}

TEST(broken_socket_address_is_unknown)
{
    struct sockaddr_in6 in6 = {.sin6_family = AF_INET6};
    EXPECT_TEXT(label_of_sockaddr(NULL, 16), "*");
    EXPECT_TEXT(label_of_sockaddr(&(struct sockaddr_in){.sin_family = AF_INET}, 15), "*");
    EXPECT_TEXT(label_of_sockaddr(&(struct sockaddr){.sa_family = AF_NETLINK}, 16), "*");
    EXPECT_TEXT(label_of_sockaddr(&in6, 23), "*");
    EXPECT_TEXT(label_of_sockaddr(&in6, 24), "[::]:0");
}

TEST(overlong_name_is_cut)
{
    EXPECT_EQ(strlen(destination_from(CALL_GETADDRINFO, text("x%0999d", 0)).name), NAME_SIZE - 1);
}

TEST(special_addresses_are_recognised)
{
    struct address any4 = address_from("0.0.0.0");
    struct address any6 = address_from("::");
    struct address loopback4 = address_loopback(true);
    struct address loopback6 = address_loopback(false);
    EXPECT(address_is_unspecified(&any4) && address_is_unspecified(&any6));
    EXPECT(!address_is_unspecified(&loopback4) && !address_is_unspecified(&loopback6));
    EXPECT(address_is_ipv4(&loopback4) && IN6_IS_ADDR_LOOPBACK(&loopback6.in6));
}

static uint64_t key_of(enum call_kind kind, const char *description)
{
    struct destination destination = destination_from(kind, description);
    return destination_key(&destination);
}

TEST(key_follows_the_call_and_the_label)
{
    uint64_t key = key_of(CALL_CONNECT, "db@10.0.0.1:80");
    EXPECT(key == key_of(CALL_CONNECT, "DB@[::1]:80"));
    EXPECT(key != key_of(CALL_CONNECT, "db@10.0.0.1:81"));
    EXPECT(key != key_of(CALL_CONNECT, "10.0.0.1:80"));
    EXPECT(key != key_of(CALL_SEND, "db@10.0.0.1:80"));
    EXPECT(key_of(CALL_CONNECT, "unix:db") != key_of(CALL_CONNECT, "db"));
}

/* State files hold these hashes. The values are those published for FNV-1a and SplitMix64. */
TEST(hashes_never_change)
{
    EXPECT(hash_span(span_of("foobar")) == UINT64_C(0x85944171f73967e8));
    EXPECT(hash_mix(0, 0) == UINT64_C(0xe220a8397b1dcdaf));
}
