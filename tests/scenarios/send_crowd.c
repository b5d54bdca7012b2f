/* Each peer of a datagram socket has its own breaker, and all of them share another. */
#include "tests/support/scenario.h"

SCENARIO(crowd_of_unreachable_peers_does_not_stall_a_datagram_server, "")
{
    int fd = socket_for(LOOPBACK, SOCK_DGRAM | SOCK_NONBLOCK);
    for (int i = 0; i < 200; i++) {
        struct address peer = address_of(FAR_IP, PORT + i);
        EXPECT_ERRNO(sendto(fd, "x", 1, 0, &peer.any, peer.size), ENETUNREACH);
    }
}

AFTERWARDS(crowd_of_unreachable_peers_does_not_stall_a_datagram_server)
{
    EXPECT_ROW("send", "*", "calls=200 attempts<300");
}
