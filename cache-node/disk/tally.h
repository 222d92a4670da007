/* tally.h - how a drive's scrub stands, as its node keeps it and tells the orchestrator. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct stg_scrub_tally {
    _Atomic bool running;
    _Atomic uint64_t checked_bytes;   /* by the pass that is running, or else by the last */
    _Atomic int64_t finished_ms;      /* when a pass last ended, or 0 */
    _Atomic uint64_t damaged_stripes; /* in the drive's life, whoever found them */
};

static inline json_t *stg_scrub_tally_to_json(const struct stg_scrub_tally *tally)
{
    return json_pack("{s:b, s:I, s:I, s:I}", "running", (int)tally->running, "checked_bytes",
                     (json_int_t)tally->checked_bytes, "finished_ms",
                     (json_int_t)tally->finished_ms, "damaged_stripes",
                     (json_int_t)tally->damaged_stripes);
}
