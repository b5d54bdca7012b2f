/*
 * A peer that answers only when told to, so that connect returns with its handshake in flight.
 * calls.sh makes the link. What is sent to its far address comes back as if from there, and so
 * reaches a listener on the near one.
 */
#pragma once

#include "scripts/bench/workload.h"

action open_mirror, reflect_packets;
