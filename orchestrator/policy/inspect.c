/* Which node checks an object that has no verdict yet. */
#include "policy/placement.h"

/* It must come by every slot, and not hold up a drop, which frees space that others wait for. */
static bool can_inspect(const struct stg_holding *holding, uint64_t not_at_peers)
{
    return holding->node->health == STG_UP && holding->asked && !(not_at_peers & ~holding->asked) &&
           !(holding->have & ~holding->asked);
}

/* One whose orders succeed, and of those the one with the least to read from others. */
static int merit(const struct stg_holding *holding)
{
    return (holding->attempts == 0) * STG_SLOTS + __builtin_popcountll(holding->asked);
}

void stg_choose_inspector(struct stg_placement *placement)
{
    uint64_t not_at_peers = stg_slots_all(placement->size, placement->stripe_size);
    for (size_t i = 0; i < placement->count; i++)
        not_at_peers &= ~(stg_holding_sure(&placement->holdings[i]) & placement->holdings[i].asked);
    struct stg_holding *best = NULL;
    bool chosen = false;
    for (size_t i = 0; i < placement->count; i++) {
        struct stg_holding *holding =
            &placement->holdings[(i + placement->seed) % placement->count];
        bool able = placement->needs_verdict && can_inspect(holding, not_at_peers);
        holding->inspect &= able;
        chosen |= holding->inspect;
        if (able && holding->phase != STG_SENT && (!best || merit(holding) > merit(best)))
            best = holding;
    }
    if (chosen || !best)
        return;
    best->inspect = true;
    best->serial = 0;
}
