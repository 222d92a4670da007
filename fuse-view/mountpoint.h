/* mountpoint.h - the folder that the view is mounted on. No call here waits for a FUSE daemon
 * without a deadline. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Clears a dead mount and creates the folder. EBUSY for a live mount, ENODEV without FUSE. */
int stg_mountpoint_prepare(const char *path, struct stg_error *err);

/* The device of what is mounted there, or 0. */
dev_t stg_mountpoint_device(const char *path);

/* These leave path alone unless it still has that device: after a detach from outside, what is
 * there belongs to someone else. abort fails every request; call it only while holding the
 * connection. Without root it needs /sys/fs/fuse/connections. */
void stg_mountpoint_detach(const char *path, dev_t device);
void stg_mountpoint_clear_dead(const char *path, dev_t device);
void stg_mountpoint_abort(const char *path, dev_t device);

/* Switches the file system, and so all of its bind mounts, if it is still the one at path. Needs
 * root. Returns 0 or a negative errno. */
int stg_mountpoint_set_read_only(const char *path, dev_t device, bool read_only);

/* Raises the kernel's read-ahead, where that is allowed. The kernel resets it at INIT. */
void stg_mountpoint_raise_read_ahead(dev_t device);
