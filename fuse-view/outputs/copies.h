/* copies.h - sending a file to other nodes, with no help from the orchestrator. */
#pragma once

#include "outputs/call.h"

#define STG_TRIES_MAX 8

struct stg_shipment {
    int fd;
    struct stg_content content;
    int64_t mtime_ns;
    struct stg_blob_label label;
    struct stg_copy *copies; /* STG_COPIES_MAX of them, under the lock; updated as they are made */
    bool whole;              /* it may have changed unseen, so no part of an old copy is trusted */
};

/* Returns once `wanted` nodes have that generation on a drive; at_home counts this host's node as
 * one. ENOSPC if the only copy found no room, else EIO. A patient call waits for a node to return.
 */
int stg_copies_make(struct stg_call *call, const struct stg_shipment *shipment, bool at_home,
                    uint32_t wanted, bool patient);

/* The decision. Nodes are named, and the names borrowed. */
struct stg_choice {
    struct stg_id blob;
    const char *holder;                  /* of the first copy, or NULL */
    const char *earlier[STG_COPIES_MAX]; /* nodes with an earlier generation, or NULLs */
    const char *tried[STG_TRIES_MAX + STG_COPIES_MAX + 1];
    size_t tried_count;
};

/* Of the untried nodes: one that is up, then one that needs only the changes, then one in another
 * rack than the holder, and beyond that at random by the blob. NULL if none is left. */
const struct stg_known_node *stg_copies_choose(const struct stg_namespace *names,
                                               const struct stg_choice *choice);
