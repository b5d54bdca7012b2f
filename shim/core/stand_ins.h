/* Whether a program whose connect has failed has somewhere else to go. Needs no lock. */
#pragma once

#include "policy/names.h"

/* For every TCP connect, as it begins. It takes no lock and makes no system call. */
void stand_ins_note_connect(const struct destination *destination, uintptr_t thread,
                            int64_t stopwatch);

/* Whether the host has a route to any of them. Nothing is sent. */
bool failover_has_route(const struct later_addresses *later);

/*
 * Whether a server listens on this port of the other loopback address. Programs such as curl
 * expand localhost without a lookup that we could see.
 */
bool failover_twin_listens(const struct destination *destination);
