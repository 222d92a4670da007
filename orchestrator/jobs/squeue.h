/* squeue.h - runs Slurm's squeue. Linking its library would tie us to one release of Slurm. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>

/* Blocks, for at most 30 s. Fails unless the program exits with 0. The caller frees *output. */
int stg_squeue_run(const char *program, const char *slurm_conf, const char *format,
                   const _Atomic bool *cancelled, char **output, struct stg_error *err);
