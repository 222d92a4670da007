#include "shard/hash_set.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"

#include <string.h>

enum { FIRST_CAPACITY = 16, SCATTERED_CAPACITY = 256 };

/* FNV-1a, and then SplitMix64's finaliser, because hashes are added up. */
uint64_t stg_hash_of(const char *text, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)text[i]) * UINT64_C(0x100000001b3);
    hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
    return hash ? hash ^ hash >> 31 : 1;
}

static uint64_t *slot_for(const struct stg_hash_set *set, uint64_t hash)
{
    size_t at = (hash * (set->scatter | 1)) >> 40 & (set->capacity - 1);
    while (set->slots[at] && set->slots[at] != hash)
        at = (at + 1) & (set->capacity - 1);
    return &set->slots[at];
}

static void grow(struct stg_hash_set *set)
{
    struct stg_hash_set old = *set;
    set->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    set->slots = stg_alloc(set->capacity, sizeof *set->slots);
    if (set->capacity == SCATTERED_CAPACITY)
        stg_random(&set->scatter, sizeof set->scatter);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *slot_for(set, old.slots[i]) = old.slots[i];
    free(old.slots);
}

bool stg_hash_set_add(struct stg_hash_set *set, uint64_t hash)
{
    bool has_room = set->count < STG_HASH_SET_MAX;
    if (has_room && 2 * set->count >= set->capacity)
        grow(set);
    uint64_t *slot = slot_for(set, hash);
    if (*slot)
        return false;
    if (has_room) {
        *slot = hash;
        set->count++;
    }
    return true;
}

void stg_hash_set_empty(struct stg_hash_set *set)
{
    if (set->capacity == FIRST_CAPACITY)
        memset(set->slots, 0, FIRST_CAPACITY * sizeof *set->slots);
    else
        stg_hash_set_clear(set);
    set->count = 0;
}

void stg_hash_set_clear(struct stg_hash_set *set)
{
    free(set->slots);
    *set = (struct stg_hash_set){ 0 };
}
