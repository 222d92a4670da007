/* calls.h - the hooks' calls to the orchestrator and to Slurm, each with a firm deadline. */
#pragma once

#include "cli.h"

#include "shardstage/directive.h"

/* How long the orchestrator may be silent. It leaves a hook a second for all else. */
#define CLI_SLURM_PATIENCE_MS 2000

/* A release of Slurm, for comparisons. */
#define CLI_SLURM_RELEASE(year, month, patch) ((year)*10000 + (month)*100 + (patch))

/* The id that text spells, or -1, as for NULL or the "-" that stands for one that is unknown. */
int64_t cli_slurm_id(const char *text);

/* The body of a check or a PUT, less the ids that are negative. */
json_t *cli_slurm_body(const char *words, int64_t user, int64_t group, int64_t array);

/* As cli_call. A fault in the hook's own configuration or rights is EIO, as it is not the job's. */
int cli_slurm_call(struct cli *cli, const struct cli_request *request, json_t **reply,
                   struct stg_error *err);

/* These replace *job, which may be NULL, with each answer. */

int cli_slurm_put(struct cli *cli, int64_t id, json_t *body, bool running, json_t **job,
                  struct stg_error *err);
/* Waits while *job is staging. Returns as cli_outcome_of does, or the failure of a call. */
int cli_slurm_wait(struct cli *cli, int64_t id, int64_t wait_ms, json_t **job,
                   struct stg_error *err);

/* node may be NULL. */
int cli_slurm_end(struct cli *cli, int64_t id, const char *node, struct stg_error *err);

/* What `squeue --Format=FIELDS` prints for the job, for the caller to free; NULL if it fails. */
char *cli_slurm_job_fields(const struct stg_config *config, int64_t id, const char *fields);

/* The release of slurm.squeue, which is never newer than the controller's; 0 if it won't say. */
int cli_slurm_release(const struct stg_config *config);
int cli_slurm_release_parse(const char *text);
