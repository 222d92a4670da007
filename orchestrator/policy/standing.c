#include "policy/standing.h"

/* Another version may have cached all its files, and none of them need be reserved for this one. */
static bool awaits_verdicts(const struct stg_sums *sums)
{
    return sums->files[STG_INSPECTING] > 0 ||
           (sums->unjudged_files > 0 && sums->cached_bytes == sums->bytes);
}

static const char *state_of(const struct stg_sums *sums)
{
    const int64_t *files = sums->files;
    if (files[STG_FAILED] + files[STG_UNINSPECTED] > 0)
        return "failed";
    if (files[STG_FILLING] + files[STG_STALLED] > 0 || awaits_verdicts(sums))
        return sums->behind && sums->staged_bytes == 0 ? "queued" : "staging";
    if (sums->damaged_files > 0)
        return "damaged";
    if (files[STG_REPAIRING] + files[STG_DEGRADED] + files[STG_UNREPAIRED] > 0)
        return "degraded";
    if (sums->cached_bytes == sums->bytes)
        return "ready";
    return sums->cached_bytes > 0 ? "partial" : "cold";
}

struct stg_standing stg_standing_of(const struct stg_sums *sums)
{
    const int64_t *files = sums->files;
    bool readable = sums->staged_bytes == sums->reserved_bytes;
    bool moving = files[STG_FILLING] + files[STG_REPAIRING] > 0 || awaits_verdicts(sums);
    bool stuck = files[STG_STALLED] > 0 || (files[STG_DEGRADED] > 0 && !readable);
    bool failed =
        files[STG_FAILED] + files[STG_UNINSPECTED] > 0 || (files[STG_UNREPAIRED] > 0 && !readable);
    bool busy = sums->settling || sums->unchecked_bytes > 0;
    return (struct stg_standing){
        .state = state_of(sums),
        .done = !busy && (failed || (!moving && !stuck)),
        .failed = failed,
        .stalled = stuck && !moving && !failed,
    };
}

bool stg_evicts_before(const struct stg_candidate *one, const struct stg_candidate *other)
{
    if (one->rank != other->rank)
        return one->rank == 0 || (other->rank != 0 && one->rank > other->rank);
    if (one->staging != other->staging)
        return other->staging;
    if (one->superseded != other->superseded)
        return one->superseded;
    return one->used_ms < other->used_ms;
}
