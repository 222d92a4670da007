/* hash_set.h - remembers a bounded number of names by their 64-bit hashes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STG_HASH_SET_MAX 65536 /* which takes 1 MiB */

/* Start it zeroed. */
struct stg_hash_set {
    uint64_t *slots;
    size_t capacity;
    size_t count;
    uint64_t scatter; /* random once the set is large, so that no choice of names makes it slow */
};

uint64_t stg_hash_of(const char *text, size_t length); /* never 0 */

/* False if hash was there already. A full set learns nothing more. */
bool stg_hash_set_add(struct stg_hash_set *set, uint64_t hash);
void stg_hash_set_empty(struct stg_hash_set *set); /* keeps a small table for reuse */
void stg_hash_set_clear(struct stg_hash_set *set);
