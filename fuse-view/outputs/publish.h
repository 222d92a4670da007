/* publish.h - making what was written a generation: first on nodes, then in the catalog.
 *
 * Once a node has it, the node's own report brings it to the catalog even if this process dies. The
 * commit is the fast way, and the only one that a closing program can wait for. */
#pragma once

#include "outputs/call.h"

/* With sync it is on a drive, and on a second node if the output asks for that. Needs the turn. */
int stg_publish(struct stg_call *call, bool sync);

/* For when the last writer has gone: closes the writable descriptor. What fails here is finished
 * by the node, or from the spool. Needs the turn. */
int stg_publish_last(struct stg_call *call);

/* Sends the file's commit if one is due, with the flags of stg_ask. It stays due after EIO. One
 * that gives up the lease needs the turn. */
int stg_commit(struct stg_call *call, unsigned flags);

/* The body of a commit. */
json_t *stg_commit_body(const struct stg_call *call, const struct stg_commit *commit,
                        const struct stg_copy copies[static STG_COPIES_MAX], int64_t mtime_ns);
