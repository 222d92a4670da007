/* outcome.h - what the orchestrator's answer, or the lack of one, means for a job. No I/O. */
#pragma once

#include "shardstage/api.h"
#include "shardstage/directive.h"

/* The orchestrator will never give the job this data: a wrong word or name, or no access. */
bool cli_outcome_is_refusal(const struct stg_error *err);

/* Also for words that are wrong in some other place. */
bool cli_outcome_wants_hold(const char *words);

/* Returns 0 for a job that is ready, or fails with its error, or with EINPROGRESS and how far it
 * has come. */
int cli_outcome_of(const json_t *job, struct stg_error *err);

/* An array of "NAME@N" in the directive's order. The version is the one in job, which may be
 * NULL; else the one in earlier, a result of this function or NULL; else the directive's, if any.
 */
json_t *cli_outcome_datasets(const struct stg_directive *directive, const json_t *job,
                             const json_t *earlier);

#define CLI_OUTPUT_VARIABLE "SHARDSTAGE_OUTPUT"

/* The job variables for such an array and the directive's output, as an object. */
json_t *cli_outcome_variables(const char *mount, const struct stg_directive *directive,
                              const json_t *datasets);

/* Each of these returns one printable line, for the caller to free. */

char *cli_outcome_text(const struct stg_error *err);    /* the cause and the remedy */
char *cli_outcome_warning(const struct stg_error *err); /* for a job that runs all the same */
char *cli_outcome_progress(const json_t *job);          /* bytes, rate and time left */
