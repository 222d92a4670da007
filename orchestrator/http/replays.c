#include "http/replays.h"

#include "shardstage/scope.h"

struct set {
    uint64_t *slots; /* 0 is free */
    size_t size;     /* 0 or a power of two */
    size_t count;
};

struct stg_replays {
    int64_t remember_ms;
    int64_t turned_ms;
    struct set recent;
    struct set older;
};

struct stg_replays *stg_replays_new(int64_t remember_ms)
{
    struct stg_replays *replays = stg_alloc(1, sizeof *replays);
    replays->remember_ms = remember_ms;
    return replays;
}

void stg_replays_free(struct stg_replays *replays)
{
    if (!replays)
        return;
    free(replays->recent.slots);
    free(replays->older.slots);
    free(replays);
}

static uint64_t *find_slot(const struct set *set, uint64_t nonce)
{
    size_t at = nonce & (set->size - 1);
    while (set->slots[at] && set->slots[at] != nonce)
        at = (at + 1) & (set->size - 1);
    return &set->slots[at];
}

static void grow(struct set *set)
{
    struct set larger = { .size = set->size ? 2 * set->size : 1024, .count = set->count };
    larger.slots = stg_alloc(larger.size, sizeof *larger.slots);
    for (size_t i = 0; i < set->size; i++)
        if (set->slots[i])
            *find_slot(&larger, set->slots[i]) = set->slots[i];
    free(set->slots);
    *set = larger;
}

bool stg_replays_admit(struct stg_replays *replays, uint64_t nonce, int64_t now_ms)
{
    if (now_ms - replays->turned_ms > replays->remember_ms) {
        free(replays->older.slots);
        replays->older = replays->recent;
        replays->recent = (struct set){ 0 };
        replays->turned_ms = now_ms;
    }
    if (2 * replays->recent.count >= replays->recent.size)
        grow(&replays->recent);
    nonce += nonce == 0;
    uint64_t *slot = find_slot(&replays->recent, nonce);
    if (*slot || (replays->older.size > 0 && *find_slot(&replays->older, nonce)))
        return false;
    *slot = nonce;
    replays->recent.count++;
    return true;
}
