/* describe.h - drives and objects as the JSON of a call to the orchestrator. */
#pragma once

#include "control/reports.h"
#include "disk/shelf.h"

#include <jansson.h>

json_t *stg_describe_drives(const struct stg_shelf *shelf, int64_t reserve_percent);

/* Adds what the node now holds of the report's object. */
json_t *stg_describe_report(const struct stg_shelf *shelf, const struct stg_report *report);

/* How far a walk over all records has come. Start it zeroed. */
struct stg_inventory {
    size_t drive; /* the shelf's count once it is done */
    bool has_last;
    struct stg_id last;
};

/* Appends up to max reports. */
void stg_describe_inventory(const struct stg_shelf *shelf, struct stg_inventory *inventory,
                            size_t max, json_t *reports);
