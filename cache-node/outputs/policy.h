/* policy.h - how much of a drive blobs may take. Pure functions. */
#pragma once

#include <stdint.h>

struct stg_space {
    uint64_t capacity_bytes;
    uint64_t share_bytes;   /* the most that may be dirty */
    uint64_t dataset_bytes; /* held or reserved; blobs that are being restored count here too */
    uint64_t dirty_bytes;   /* of blobs that may not be evicted, grants included */
    uint64_t clean_bytes;
    uint64_t free_bytes;    /* on the file system, less what is granted and unwritten */
    uint64_t awaited_bytes; /* reserved for datasets and unwritten */
};

/* What a file of that size counts for. */
uint64_t stg_blob_charge(uint64_t size);

/* How many more bytes may be dirty, or clean, if every clean blob were evicted. */
uint64_t stg_space_for_dirty(const struct stg_space *space);
uint64_t stg_space_for_clean(const struct stg_space *space);

/* The bytes of clean blobs to evict before more_bytes are added; with 0, for datasets' sake. */
uint64_t stg_space_excess(const struct stg_space *space, uint64_t more_bytes);

/* What to grant beyond size, given the room that is left once size is granted. Grants double, so
 * that a writer seldom asks, yet leave most of the room to other writers. */
uint64_t stg_grant_extra(uint64_t size, uint64_t spare_bytes);

/* For a writer that found no room for more_bytes: what to ask datasets to give up. */
uint64_t stg_space_wanted(const struct stg_space *space, uint64_t more_bytes);
