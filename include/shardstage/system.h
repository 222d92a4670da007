/* system.h - clocks, randomness and files. Every descriptor is opened close-on-exec. */
#pragma once

#include "shardstage/error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

int64_t stg_now_ms(void);  /* monotonic */
int64_t stg_wall_ms(void); /* since the epoch */
void stg_sleep_ms(int64_t duration_ms);
void stg_random(void *out, size_t size);

/* This host's name up to the first dot. */
void stg_host_name(char out[static 64]);

/* Creates path with mode, and its missing parents with 0755. An existing folder is left alone. */
int stg_make_dirs(const char *path, mode_t mode, struct stg_error *err);

/* Removes path and all below it, following no link and crossing no mount. Absent is fine. */
int stg_remove_tree(const char *path, struct stg_error *err);

/* Reads a whole file or pipe and adds a NUL. E2BIG past max_bytes. The caller frees *data. */
int stg_read_file(const char *path, size_t max_bytes, char **data, size_t *size,
                  struct stg_error *err);

/* Replaces path atomically and durably. */
int stg_write_file(const char *path, const void *data, size_t size, mode_t mode,
                   struct stg_error *err);

/* These two have changed the folder on disk when they return. The names share that folder. */
int stg_rename_durably(const char *from, const char *to, struct stg_error *err);
int stg_unlink_durably(const char *path, struct stg_error *err);

/* These go on after short transfers and EINTR, and return a negative errno on failure.
 * stg_pread_all returns the bytes read, which are fewer than size only at the end of the file. */
int stg_write_all(int fd, const void *data, size_t size);
int stg_pwrite_all(int fd, const void *data, size_t size, uint64_t offset);
ssize_t stg_pread_all(int fd, void *data, size_t size, uint64_t offset);
