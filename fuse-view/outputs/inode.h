/* inode.h - keeping node ids in step with what the orchestrator says.
 *
 * The kernel caches no name inside an output, so every path is looked up afresh. That is where an
 * open file is found to be out of date, and it is why attributes may be cached for a moment. */
#pragma once

#include "outputs/call.h"

#define STG_ATTR_CACHE_MS 1000

/* Records an answer that has just come. Retires the inode if it is open with other content. */
void stg_inode_hear(struct stg_call *call, struct stg_inode *inode, const struct stg_attr *attr);
/* The same for an answer of ESTALE. Under the lock. */
void stg_inode_hear_gone(struct stg_outputs *outputs, struct stg_inode *inode);

/* Finds or makes the node id for an answer, and counts one lookup of it. NULL if there are too
 * many. */
struct stg_inode *stg_inode_look_up(struct stg_call *call, const struct stg_attr *attr);
void stg_inode_forget(struct stg_outputs *outputs, uint64_t id, uint64_t lookups);
void stg_inode_tidy(struct stg_outputs *outputs, struct stg_inode *inode); /* under the lock */

/* The inode as programs on this host see it, with what they have written and not yet closed. */
struct fuse_entry_param stg_inode_describe(struct stg_outputs *outputs,
                                           const struct stg_inode *inode);

/* These return STG_ANSWERED or an error. */
int stg_reply_entry(struct stg_call *call, const struct stg_attr *attr);
int stg_reply_attr(struct stg_call *call);
