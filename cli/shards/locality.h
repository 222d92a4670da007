/* locality.h - which of a job's hosts hold a shard. Pure.
 *
 * A cache node is on the host that has its name, or else on the one that it reports. Whether the
 * node is up plays no part, since that could differ from one rank's call to the next. */
#pragma once

#include "shardstage/config.h"
#include "shardstage/hints.h"

#include <jansson.h>

/* The fields down to host_count are for the caller to read. */
struct cli_locality {
    uint32_t *host_of_rank;
    uint32_t *homes; /* the result of cli_locality_find */
    uint32_t host_count;
    struct cli_node_host *nodes; /* sorted by id */
    size_t node_count;
    uint64_t *slots; /* of each host; 0 between calls */
};

/* Ranks fill names in blocks. A name may repeat; with none, all ranks are on one unknown host. */
void cli_locality_init(struct cli_locality *locality, const struct stg_strings *names,
                       uint32_t world, const json_t *nodes);
void cli_locality_clear(struct cli_locality *locality);

/* Puts the hosts that hold the most of an object in homes, in rising order. Returns how many they
 * are, and in *percent how much each holds. */
uint32_t cli_locality_find(struct cli_locality *locality, const struct stg_hints *hints,
                           uint64_t entry, const struct stg_object *object, uint32_t *percent);
