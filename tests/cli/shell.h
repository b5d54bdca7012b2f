/* Command lines, and the servers and networks that they run against. */
#pragma once

#include "tests/cli/command_line.h"
#include "tests/support/clock.h"
#include "tests/support/network.h"
#include "tests/support/report.h"
#include "tests/support/server.h"
#include "tests/support/sockets.h"
