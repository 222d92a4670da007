/* tree.h - helpers for glibc's balanced trees (tsearch). The caller supplies the lock. */
#pragma once

#include "shardstage/object.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef int stg_compare_fn(const void *a, const void *b);

/* For items that begin with a struct stg_id. */
static inline int stg_compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, STG_ID_BYTES);
}

static inline void *stg_tree_find(void *const *root, const void *key, stg_compare_fn *compare)
{
    void **found = tfind(key, root, compare);
    return found ? *found : NULL;
}

static inline void stg_tree_add(void **root, const void *item, stg_compare_fn *compare)
{
    if (!tsearch(item, root, compare))
        abort(); /* as stg_alloc does */
}
