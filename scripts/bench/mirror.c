#include "scripts/bench/mirror.h"

#include "tests/support/expect.h"
#include "tests/support/network.h"

#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <string.h>

/* The first header carries the promise that the checksum is yet to be made. */
struct __attribute__((packed)) frame {
    struct virtio_net_hdr offloads;
    struct ether_header link;
    struct iphdr ip;
    char rest[ETH_DATA_LEN];
};

void open_mirror(struct fixture *f)
{
    struct sockaddr_ll far = {AF_PACKET, htons(ETH_P_IP), (int)if_nametoindex("far"), 0, 0, 0, {0}};
    f->fd = MUST(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0));
    set_option(f->fd, SOL_PACKET, PACKET_VNET_HDR, 1);
    MUST(bind(f->fd, (struct sockaddr *)&far, sizeof far));
    f->peer = listen_on(NEAR_IP, 0);
    f->address = address_of(FAR_IP, local_port(f->peer));
}

/* Exchanging two addresses leaves every checksum as it was. */
void reflect_packets(struct fixture *f)
{
    struct frame in;
    for (ssize_t size; (size = read(f->fd, &in, sizeof in)) > 0;) {
        struct frame out = in;
        memcpy(out.link.ether_dhost, in.link.ether_shost, ETH_ALEN);
        memcpy(out.link.ether_shost, in.link.ether_dhost, ETH_ALEN);
        out.ip.daddr = in.ip.saddr;
        out.ip.saddr = in.ip.daddr;
        MUST(write(f->fd, &out, size));
    }
}
