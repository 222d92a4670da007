/* stage_out.h - keeping a job in STAGE_OUT until the store has what it wrote. */
#pragma once

#include "cli.h"

#include "shardstage/directive.h"

enum cli_job_phase {
    CLI_JOB_ENDING,   /* its processes may still be saving a checkpoint */
    CLI_JOB_REQUEUED, /* it reads its checkpoint from the cache, and must not wait for the store */
    CLI_JOB_OVER,
};

/* state is what squeue printed, or NULL. Pure. */
enum cli_job_phase cli_job_phase_of(const char *state);

/* Waits for at most slurm.upload_wait. If brief, it fails with EINPROGRESS after a second, and is
 * to be called again with the same note, in which it keeps `stage_out`. */
int cli_stage_out(struct cli *cli, int64_t id, const struct stg_directive *directive, bool brief,
                  json_t *note, struct stg_error *err);
