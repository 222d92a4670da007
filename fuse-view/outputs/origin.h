/* origin.h - fetching ranges of a file that is not on this host: from the nodes that the
 * orchestrator names, from those that it names when they fail, and last from the store.
 * Thread-safe. */
#pragma once

#include "outputs/call.h"

struct stg_origin;

/* reply is the orchestrator's answer to `open`, which describes content. */
struct stg_origin *stg_origin_new(const struct stg_blob_label *label,
                                  const struct stg_content *content, const json_t *reply);
void stg_origin_free(struct stg_origin *origin);

struct stg_range {
    struct stg_content content; /* as the file is now; it may have grown since the start */
    uint64_t offset;
    size_t length; /* not 0, and within the content */
    uint8_t *buffer;
};

/* Returns the bytes read, which are fewer only if the writer has since cut the file short; or EIO.
 * A patient call waits for a node to return. */
ssize_t stg_origin_fetch(struct stg_origin *origin, struct stg_call *call,
                         const struct stg_range *range, bool patient);
