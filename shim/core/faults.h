/* Asks every fault rule in force what it does to an attempt. */
#pragma once

#include "policy/config/rule.h"

struct fault faults_draw(const struct destination *destination, const struct program *program,
                         int64_t now_ns);
