#include "policy/flow.h"

/* Bytes pass in slices of this length, paid for afterwards. */
#define SLICE_NS (10 * MILLISECOND)

/* A program that comes this late for its slice may catch up. One that is later was idle. */
#define CATCH_UP_NS (50 * MILLISECOND)

struct draw flow_take_draw(struct flow *flow)
{
    bool is_kept = flow->keeps_draw && atomic_exchange(&flow->keeps_draw, false);
    return is_kept ? flow->kept : (struct draw){0};
}

void flow_keep_draw(struct flow *flow, const struct draw *draw)
{
    flow->kept = *draw;
    flow->keeps_draw = true;
}

static int64_t unpaid_since_ns(const struct flow *flow, int64_t now_ns)
{
    int64_t paid_until_ns = flow->paid_until_ns;
    return paid_until_ns < now_ns - CATCH_UP_NS ? now_ns : paid_until_ns;
}

/* Half a slice of slack lets a record's header and its body through without a wait between. */
int64_t flow_held_until_ns(const struct flow *flow, int64_t now_ns)
{
    int64_t paid_until_ns = flow->paid_until_ns;
    return paid_until_ns > now_ns + SLICE_NS / 2 ? paid_until_ns : 0;
}

int64_t flow_allowance(const struct flow *flow, int64_t bandwidth, int64_t now_ns)
{
    int64_t span_ns = larger(now_ns + SLICE_NS - unpaid_since_ns(flow, now_ns), 0);
    return larger(capped_product(span_ns / MICROSECOND, bandwidth) / (SECOND / MICROSECOND), 1);
}

void flow_pay(struct flow *flow, int64_t bandwidth, int64_t bytes, int64_t now_ns)
{
    flow->paid_until_ns =
        capped_sum(unpaid_since_ns(flow, now_ns), capped_product(bytes, SECOND) / bandwidth);
}
