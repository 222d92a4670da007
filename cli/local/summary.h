/* summary.h - what `up` tells its caller once the daemons are usable. */
#pragma once

#include "local/fleet.h"

/* nodes is the size of the trial cluster, or 0. */
int cli_summary_print(struct cli *cli, const struct cli_fleet *fleet, int nodes,
                      struct stg_error *err);
