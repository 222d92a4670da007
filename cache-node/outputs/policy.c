#include "outputs/policy.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#define PAGE_BYTES 4096
#define EXTRA_MIN_BYTES (4 * STG_MIB)
#define EXTRA_MAX_BYTES (256 * STG_MIB)

static uint64_t less(uint64_t amount, uint64_t taken)
{
    return amount - STG_MIN(amount, taken);
}

uint64_t stg_blob_charge(uint64_t size)
{
    return (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static uint64_t unclaimed(const struct stg_space *space)
{
    return less(space->free_bytes, space->awaited_bytes);
}

uint64_t stg_space_for_clean(const struct stg_space *space)
{
    uint64_t on_paper = less(space->capacity_bytes, space->dataset_bytes + space->dirty_bytes);
    return STG_MIN(on_paper, less(space->free_bytes + space->clean_bytes, space->awaited_bytes));
}

uint64_t stg_space_for_dirty(const struct stg_space *space)
{
    return STG_MIN(stg_space_for_clean(space), less(space->share_bytes, space->dirty_bytes));
}

uint64_t stg_space_excess(const struct stg_space *space, uint64_t more_bytes)
{
    uint64_t taken = space->dataset_bytes + space->dirty_bytes + space->clean_bytes + more_bytes;
    uint64_t on_disk =
        less(more_bytes, unclaimed(space)) + less(space->awaited_bytes, space->free_bytes);
    return STG_MAX(less(taken, space->capacity_bytes), on_disk);
}

uint64_t stg_grant_extra(uint64_t size, uint64_t spare_bytes)
{
    uint64_t extra = STG_MIN(STG_MAX(size, EXTRA_MIN_BYTES), EXTRA_MAX_BYTES);
    return STG_MIN(extra, spare_bytes / (size ? 8 : 256)) / PAGE_BYTES * PAGE_BYTES;
}

uint64_t stg_space_wanted(const struct stg_space *space, uint64_t more_bytes)
{
    uint64_t in_share = less(space->share_bytes, space->dirty_bytes);
    uint64_t ample = more_bytes + STG_MIN(EXTRA_MAX_BYTES, space->capacity_bytes / 16);
    return more_bytes > in_share ? 0 : STG_MIN(ample, in_share);
}
