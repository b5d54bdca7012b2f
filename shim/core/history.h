/* What this process's earlier connects have shown of a destination. The tables may forget. */
#pragma once

#include "policy/base/destination.h"

void history_note_failure(const struct destination *destination);
/* It is ready; or a call has used up its retries, and the program now meets its failures itself. */
void history_forget_failure(const struct destination *destination);
/* Needs no lock. */
bool history_has_lately_failed(const struct destination *destination);

void history_note_handshake(const struct destination *destination, int64_t now_ns);
/* Whether a connect has had a handshake since then, and not been turned away. */
bool history_saw_handshake(const struct destination *destination, int64_t since_ns);

/* A change of the rules forgets it. */
enum protocol {
    PROTOCOL_UNKNOWN,
    PROTOCOL_NOT_REPLAYED,   /* so that watching it would only cost system calls */
    PROTOCOL_POSTGRES_ON_TLS /* which may log each probe, and a client that leaves after its "S" */
};

void history_note_protocol(const struct destination *destination, enum protocol protocol);
/* Needs no lock. */
bool history_says_protocol(const struct destination *destination, enum protocol protocol);

void history_note_probe(const struct destination *destination, int64_t now_ns);
bool history_was_lately_probed(const struct destination *destination, int64_t now_ns);
