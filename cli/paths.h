/* paths.h - making paths absolute. Each function returns a string for the caller to free. */
#pragma once

#include "shardstage/error.h"

/* The current folder, or NULL with err filled. */
char *cli_current_dir(struct stg_error *err);

/* path as seen from the folder base, without ".", ".." or empty components. Symbolic links stay,
 * except where ".." leads out of one. A final slash is kept. */
char *cli_path_join(const char *base, const char *path);

/* The absolute path with the links of its existing part resolved, as the kernel names it. It asks
 * nothing of a file system that is mounted at path. NULL with err filled on failure. */
char *cli_path_resolve(const char *path, struct stg_error *err);

/* All before the last component of an absolute path. */
char *cli_path_parent(const char *path);
