/* files.h - opening and identifying the files of a directory store. */
#pragma once

#include "backend.h"

#include <sys/stat.h>

/* Of a file that is being written, which is never listed. */
#define STG_DIR_DRAFT_PREFIX ".shardstage-upload-"

struct stg_dir_etag {
    char text[64];
};

/* Size and mtime in nanoseconds. */
struct stg_dir_etag stg_dir_etag(const struct stat *status);

/* Whether path is folder or below it. Both are absolute, without "." or ".." components. */
bool stg_dir_within(const char *folder, const char *path);

/* Opens an absolute path if no part of it is a symbolic link or "..", so that nobody can redirect
 * the daemon after a path was checked. Returns a descriptor or a negative errno. */
int stg_dir_open(const char *path, int flags);
/* The same, one component at a time, for kernels before 5.6 and sandboxes that lack openat2. */
int stg_dir_open_stepwise(const char *path, int flags);

/* The rows of the backend's table. */
void stg_dir_fetch(struct stg_gw_job *job, const struct stg_gw_store *store);
int stg_dir_list(struct stg_gw_survey *survey, const char *prefix, unsigned depth,
                 stg_gw_visit *visit, void *context, struct stg_error *err);
int stg_dir_stat(struct stg_gw_survey *survey, char *const *urls, size_t count, stg_gw_visit *visit,
                 void *context, struct stg_error *err);
