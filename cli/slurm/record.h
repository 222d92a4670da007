/* record.h - what the prolog leaves on a node for a job's tasks, until the epilog.
 *
 * A record is a JSON object in FOLDER/JOB.NODE, which only the job's user can read. It may have
 * `variables`, a `warning` about the job, a `node_warning`, and a `refusal` that fails each task.
 * The job and the node are those of Slurm's variables. */
#pragma once

#include "shardstage/api.h"

/* The folder is created, and refused unless it is the caller's alone. */
int cli_record_write(const char *folder, const json_t *record, uid_t reader, struct stg_error *err);
json_t *cli_record_read(const char *folder); /* NULL if there is none */
bool cli_record_remove(const char *folder);  /* whether there was one */
