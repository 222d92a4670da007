/* mountpoint.h - the folder that the view is mounted on. No call here waits for a FUSE daemon
 * without a deadline. */
#pragma once

#include "shardstage/error.h"

#include <sys/types.h>

/* Clears a dead mount and creates the folder. EBUSY for a live mount, ENODEV without FUSE. */
int stg_mountpoint_prepare(const char *path, struct stg_error *err);

/* The device of what is mounted there, or 0. */
dev_t stg_mountpoint_device(const char *path);

/* Raises the kernel's read-ahead, where that is allowed. The kernel resets it at INIT. */
void stg_mountpoint_raise_read_ahead(dev_t device);
