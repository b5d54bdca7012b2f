#include "tests/support/leave_out.h"

#include "tests/support/expect.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    USEFUL_DESCRIPTORS = 200000
};

bool running_under(const char *tool)
{
    const char *prefix = getenv("SCENARIO_PREFIX");
    return prefix && strstr(prefix, tool);
}

void leave_out_if(bool condition, const char *reason)
{
    if (condition)
        end_left_out_test(reason);
}

void require_parking(void)
{
    leave_out_if(running_under("qemu"), "qemu-user lacks IP_MINTTL, so no socket can be parked");
}

int require_descriptors(int count)
{
    struct rlimit limit;
    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    leave_out_if(limit.rlim_max < (rlim_t)count,
                 text("the hard limit on open files is below %d", count));
    limit.rlim_cur = limit.rlim_max < USEFUL_DESCRIPTORS ? limit.rlim_max : USEFUL_DESCRIPTORS;
    MUST(setrlimit(RLIMIT_NOFILE, &limit));
    return (int)limit.rlim_cur;
}
