/* leaving.h - what `down` and `up` do about data that is not uploaded yet. */
#pragma once

#include "cli.h"

/* Waits up to timeout_ms for the outputs of the daemons in dir, but not for uploads that are
 * failing. Sets *left to the status's `outputs` afterwards, or to NULL if nobody answers. Fails
 * only with ECANCELED, on Ctrl-C. */
int cli_outputs_leave(struct cli *cli, const char *dir, int64_t timeout_ms, json_t **left,
                      struct stg_error *err);

/* Fails with EBUSY if the daemons in dir have data waiting, which may be in that cache folder. */
int cli_outputs_check_parting(struct cli *cli, const char *dir, const char *folder,
                              struct stg_error *err);

void cli_outputs_warn_left(const json_t *left);
