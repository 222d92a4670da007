/* inspection.h - the part of a job that takes its object through a pass.
 *
 * An inspection follows the job's staging. It takes each run of bytes from the first of: a piece
 * that is still in memory, this node's drive, a peer. Bytes from the last two are verified against
 * the checksums made from the first, so a verdict is never about a damaged copy. Staging may take
 * the memory of a piece that it has yet to read. It asks the store only for its checksum.
 *
 * The stager's lock guards all of it, as in stage/state.h. */
#pragma once

#include "inspect/pass.h"
#include "stage/state.h"

enum stg_inspection_state {
    STG_INSPECTION_PARKED, /* until its next bytes are staged, or for good */
    STG_INSPECTION_QUEUED,
    STG_INSPECTION_BUSY, /* with a thread, so the job must keep its order */
};

struct stg_inspection {
    struct stg_stager *stager;
    struct stg_job *job;
    enum stg_inspection_state state;
    bool open;                             /* it may have a pass, which takes memory */
    uint64_t offset;                       /* of the next byte that it needs */
    json_t *verdict;                       /* NULL until it has ended */
    TAILQ_ENTRY(stg_inspection) link;      /* while it is queued */
    TAILQ_ENTRY(stg_inspection) open_link; /* while it is open */
    /* While it is busy, these belong to its thread. */
    struct stg_pass *pass;
    uint32_t read_bytes; /* the size of its next read from a drive or peer */
    unsigned bad_reads;
};

enum stg_source { STG_FROM_NOWHERE, STG_FROM_MEMORY, STG_FROM_DRIVE, STG_FROM_PEER };

/* inspection.c */

/* Gives the job an inspection if its order asks for one, keeping what an earlier order began. */
void stg_inspection_follow_order(struct stg_stager *stager, struct stg_job *job);
/* These accept NULL. */
void stg_inspection_free(struct stg_inspection *inspection);
void stg_inspection_wake(struct stg_inspection *inspection); /* bytes may have come */
bool stg_inspection_wants(const struct stg_inspection *inspection, struct stg_range range);
/* Whether the job has to wait for it. If so, it will advance the job. */
bool stg_inspection_holds_job(const struct stg_inspection *inspection);

/* Where its next bytes are. Nowhere, also while its job is failing or has a new order. */
enum stg_source stg_inspection_source(const struct stg_inspection *inspection);
struct stg_inspection *stg_inspections_take(struct stg_stager *stager); /* made busy; or NULL */
void stg_inspection_give_back(struct stg_inspection *inspection);       /* may free it */

/* inspectors.c */
void *stg_inspector_run(void *stager);
