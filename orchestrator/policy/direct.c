/* From where slots should be to what each node is told, and what came of it. */
#include "policy/placement.h"

#include "shardstage/scope.h"

#include <errno.h>

#define RETRY_MIN_MS INT64_C(500)
#define RETRY_MAX_MS INT64_C(300000)

static bool is_up(const struct stg_holding *holding)
{
    return holding->node->health == STG_UP;
}

uint64_t stg_holding_sure(const struct stg_holding *holding)
{
    return is_up(holding) ? holding->have : 0;
}

/* The slots of which there are enough copies, among those that stay or among all. */
static uint64_t covered(const struct stg_placement *placement, bool staying)
{
    uint64_t at_least[STG_SLOTS + 1] = { UINT64_MAX };
    int copies = STG_MIN(placement->copies, STG_SLOTS);
    for (size_t i = 0; i < placement->count; i++) {
        const struct stg_holding *holding = &placement->holdings[i];
        uint64_t slots = stg_holding_sure(holding) & (staying ? holding->want : holding->asked);
        for (int n = copies; n > 0; n--)
            at_least[n] |= at_least[n - 1] & slots;
    }
    return at_least[copies];
}

static void ask(struct stg_holding *holding, uint64_t slots)
{
    if (slots == holding->asked)
        return;
    holding->asked = slots;
    holding->serial = 0;
    if (holding->phase != STG_SETTLED)
        holding->phase = STG_TO_SEND;
}

static bool can_be_asked_for_more(const struct stg_holding *holding)
{
    return is_up(holding) && holding->phase != STG_SENT;
}

static void choose_fetcher(struct stg_placement *placement, uint64_t slot)
{
    struct stg_holding *best = NULL;
    for (size_t i = 0; i < placement->count; i++) {
        struct stg_holding *holding =
            &placement->holdings[(i + placement->seed) % placement->count];
        if ((holding->want & ~holding->asked & slot) && can_be_asked_for_more(holding) &&
            (!best || __builtin_popcountll(holding->asked) < __builtin_popcountll(best->asked)))
            best = holding;
    }
    if (best)
        ask(best, best->asked | slot);
}

static void update_phase(const struct stg_placement *placement, struct stg_holding *holding)
{
    bool differs = holding->have != holding->asked || (!holding->asked && holding->bytes > 0) ||
                   holding->inspect;
    if (holding->phase == STG_TO_RETRY && !differs)
        stg_holding_finish(holding, 0, 0);
    if (holding->phase == STG_SETTLED && (differs || holding->verify)) {
        holding->phase = STG_TO_SEND;
        holding->serial = 0;
    }
    /* Sent again, the order leaves the queue of a user who may have much to stage before it. */
    if (holding->phase == STG_SENT && placement->copies > 0 && !placement->completed &&
        holding->user != placement->user)
        holding->phase = STG_TO_SEND;
    if (holding->phase != STG_TO_SEND)
        return;
    holding->user = placement->user;
    bool awaited = holding->verify || holding->inspect;
    if (!(holding->asked & ~holding->have) && !awaited)
        holding->priority = STG_PRIORITY_DROP;
    else if (placement->completed && !awaited)
        holding->priority = placement->priority + STG_PRIORITY_BACKGROUND;
    else
        holding->priority = placement->priority;
}

/* A node that is fetching a slot may have been given any holder as its source. */
static uint64_t safe_to_drop(const struct stg_placement *placement)
{
    uint64_t safe = covered(placement, true);
    for (size_t i = 0; i < placement->count && placement->copies > 0; i++) {
        const struct stg_holding *holding = &placement->holdings[i];
        if (is_up(holding) && (holding->phase == STG_SENT || holding->phase == STG_TO_SEND))
            safe &= ~(holding->asked & ~holding->have);
    }
    return safe;
}

void stg_direct(struct stg_placement *placement)
{
    uint64_t safe = safe_to_drop(placement);
    uint64_t at_peers = 0;
    for (size_t i = 0; i < placement->count; i++)
        at_peers |= stg_holding_sure(&placement->holdings[i]);

    uint64_t wanted = 0;
    uint64_t under_way = 0;
    for (size_t i = 0; i < placement->count; i++) {
        struct stg_holding *holding = &placement->holdings[i];
        holding->keep = holding->want | (holding->have & ~safe);
        uint64_t more = holding->have | (can_be_asked_for_more(holding) ? at_peers : 0);
        ask(holding, holding->keep & (holding->asked | more));
        holding->verify &= holding->asked != 0;
        wanted |= holding->want;
        if (is_up(holding) && holding->attempts == 0)
            under_way |= holding->asked;
    }
    for (uint64_t slots = wanted & ~at_peers & ~under_way; slots; slots &= slots - 1)
        choose_fetcher(placement, slots & -slots);
    stg_choose_inspector(placement);
    for (size_t i = 0; i < placement->count; i++)
        update_phase(placement, &placement->holdings[i]);
}

/* The node has already retried for the store's timeout. What may pass gets one more round before
 * anyone is told, and space two, since a drop may still be freeing it. A peer that an
 * inspection cannot read from gets the time to be found down. */
static int attempts_allowed(int code)
{
    if (code == EAGAIN)
        return 7;
    if (code == ENOSPC)
        return 3;
    return code == ESTALE || code == EACCES || code == ENOENT || code == EINVAL ? 1 : 2;
}

void stg_holding_finish(struct stg_holding *holding, int code, int64_t now_ms)
{
    holding->verify = false;
    holding->attempts = code ? holding->attempts + 1 : 0;
    holding->failed = code && holding->attempts >= attempts_allowed(code);
    holding->phase = code ? STG_TO_RETRY : STG_SETTLED;
    int64_t delay_ms = STG_MIN(RETRY_MIN_MS << STG_MIN(holding->attempts, 16) >> 1, RETRY_MAX_MS);
    holding->retry_ms = !code ? 0 : code == ESTALE ? INT64_MAX : now_ms + delay_ms;
}

/* Counts the stripes of unfinished slots too, or a large object would show no progress. */
static uint64_t count_cached(const struct stg_placement *placement)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < placement->count; i++)
        slots |= stg_holding_sure(&placement->holdings[i]) & placement->holdings[i].asked;
    uint64_t bytes = stg_slots_bytes(placement->size, placement->stripe_size, slots);
    if (bytes == placement->size)
        return bytes;
    for (size_t i = 0; i < placement->count; i++) {
        const struct stg_holding *holding = &placement->holdings[i];
        uint64_t whole = stg_slots_bytes(placement->size, placement->stripe_size, holding->have);
        if (is_up(holding) && (holding->asked & ~slots) && holding->bytes > whole)
            bytes += holding->bytes - whole;
    }
    return STG_MIN(bytes, placement->size - 1);
}

void stg_assess(struct stg_placement *placement)
{
    bool checking = false;
    bool failed = false;
    bool active = false;
    bool inspection_failed = false;
    for (size_t i = 0; i < placement->count; i++) {
        const struct stg_holding *holding = &placement->holdings[i];
        checking |= is_up(holding) && holding->verify;
        failed |= is_up(holding) && holding->failed;
        inspection_failed |= holding->inspect && holding->failed;
        active |= is_up(holding) && holding->phase != STG_SETTLED;
    }
    uint64_t all = stg_slots_all(placement->size, placement->stripe_size);
    bool complete = (covered(placement, false) & all) == all;
    placement->cached_bytes = count_cached(placement);
    placement->completed = placement->copies > 0 && (placement->completed || complete);
    if (placement->copies == 0)
        placement->status = STG_IDLE;
    else if (placement->needs_verdict && placement->completed &&
             placement->cached_bytes == placement->size)
        placement->status = inspection_failed ? STG_UNINSPECTED : STG_INSPECTING;
    else if (complete)
        placement->status = checking ? STG_CHECKING : STG_GOOD;
    else if (placement->completed)
        placement->status = failed ? STG_UNREPAIRED : active ? STG_REPAIRING : STG_DEGRADED;
    else
        placement->status = failed ? STG_FAILED : active ? STG_FILLING : STG_STALLED;
}
