/* Keeps what programs have been seen to do, for their forked relatives and the state file too. */
#pragma once

#include "policy/config/rule.h"
#include "policy/stand_ins.h"

/* What sets this program's habits apart from those of others. Makes system calls. */
uint64_t habits_owner(const struct program *program);

/* Takes over what the state file knows. */
void habits_fetch(uint64_t owner, uint64_t endpoint);

struct habits habits_of(uint64_t owner, uint64_t endpoint);
void habits_set_trial(uint64_t owner, uint64_t endpoint, uint64_t tried_against);

/* As habits_adjust. */
void habits_adjust_link(uint64_t owner, uint64_t endpoint, uint64_t stand_in, int change);
