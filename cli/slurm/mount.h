/* mount.h - whether this node's mount can serve a job, found out within half a second. */
#pragma once

#include "shardstage/api.h"

/* The values of variables are paths in mount. Those that are the link MOUNT/NAME become the
 * version that it leads to, where the mount knows it. Fails with EIO unless the mount answers. */
int cli_slurm_check_mount(const char *mount, json_t *variables, struct stg_error *err);
