#include "policy/flow.h"
#include "tests/unit/fixture.h"

/* How long a program takes to move the bytes, in reads of a size, if each wake-up is this late. */
static int64_t time_taken_ns(int64_t bandwidth, int64_t bytes, int64_t read_size, int64_t late_ns)
{
    struct flow flow = {0};
    int64_t now_ns = HOUR;
    while (bytes > 0) {
        int64_t held_until_ns = flow_held_until_ns(&flow, now_ns);
        now_ns = held_until_ns != 0 ? held_until_ns + late_ns : now_ns;
        int64_t moved =
            smaller(smaller(bytes, read_size), flow_allowance(&flow, bandwidth, now_ns));
        flow_pay(&flow, bandwidth, moved, now_ns);
        bytes -= moved;
    }
    return now_ns - HOUR;
}

TEST(two_seconds_of_bytes_take_two_seconds)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < 200; i++) {
        int64_t bandwidth = random_between(&random, 100, INT64_C(1000) << i % 17);
        int64_t read_size = random_between(&random, 1000, 1 << 20);
        int64_t late_ns = random_between(&random, 0, 30 * MILLISECOND);
        EXPECT_BETWEEN(time_taken_ns(bandwidth, 2 * bandwidth, read_size, late_ns),
                       1980 * MILLISECOND, 2 * SECOND + late_ns);
    }
}

TEST(idle_time_earns_no_burst)
{
    struct flow flow = {0};
    flow_pay(&flow, 1000000, 10000, HOUR);
    EXPECT_EQ(flow_allowance(&flow, 1000000, HOUR + SECOND), 10000);
}

TEST(thinnest_link_moves_a_byte_at_a_time)
{
    EXPECT_EQ(time_taken_ns(1, 4, 100, 0), 3 * SECOND);
}
