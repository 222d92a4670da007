#include "policy/turns.h"

#include "shardstage/scope.h"

#include <stdbool.h>

/* A node takes 4,096 orders or 4 GiB. */
#define WINDOW_BYTES (INT64_C(4) << 30)
#define ORDER_BYTES (WINDOW_BYTES / 4096)
#define SHARES_MIN 8

static int64_t weight_of(struct stg_load load)
{
    return STG_MAX(load.bytes, load.orders * ORDER_BYTES);
}

static bool goes_before(const struct stg_sender *one, const struct stg_sender *other)
{
    int64_t lead_bytes = weight_of(one->load) - weight_of(other->load);
    return lead_bytes ? lead_bytes < 0 : one->priority < other->priority;
}

struct stg_sender *stg_sender_pick(struct stg_sender *senders, size_t count, struct stg_load room)
{
    struct stg_sender *best = NULL;
    size_t busy = 0;
    for (size_t i = 0; i < count; i++) {
        struct stg_sender *sender = &senders[i];
        busy += sender->load.orders > 0;
        if (sender->object && (!best || goes_before(sender, best)))
            best = sender;
    }
    if (!best || (room.orders > 0 && room.bytes > 0))
        return best;
    bool has_company = busy > (best->load.orders > 0 ? 1 : 0);
    int64_t share_bytes = WINDOW_BYTES / (int64_t)STG_MAX(count, SHARES_MIN);
    return has_company && weight_of(best->load) < share_bytes ? best : NULL;
}
