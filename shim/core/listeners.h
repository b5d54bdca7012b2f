/* Finds out whether servers listen, without their ever accepting a connection. Needs no lock. */
#pragma once

#include "policy/stand_ins.h"

enum {
    MAX_PROBES = 16
};

struct listener_probe {
    struct address address;
    uint16_t port;
    enum probe_answer answer;
};

/* Waits three milliseconds at most, so a server beyond the local network seems silent. */
void listeners_probe(struct listener_probe *probes, size_t count);
