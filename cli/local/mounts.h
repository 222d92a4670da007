/* mounts.h - looking at a FUSE mount without hanging on it, and clearing a dead one. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>

enum cli_mount_state {
    CLI_MOUNT_ABSENT,
    CLI_MOUNT_ANSWERS,
    CLI_MOUNT_DEAD,   /* its daemon is gone */
    CLI_MOUNT_SILENT, /* no answer within a few seconds */
};

/* Whether the kernel lists a FUSE file system at path. */
bool cli_mount_present(const char *path);
enum cli_mount_state cli_mount_probe(const char *path);

/* Detaches a dead mount, busy or not. One that has a daemon is someone else's, and stays. */
int cli_mount_clear(const char *path, struct stg_error *err);
