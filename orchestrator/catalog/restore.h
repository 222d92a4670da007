/* restore.h - putting a backup in the place of the catalog.
 *
 * 1. STG_RESTORE_FILE is brought to the present format, and marked as having moved.
 * 2. The catalog is copied to STG_PREVIOUS_FILE, or renamed to it if it is damaged.
 * 3. The backup is renamed, so that a start after a crash does not repeat step 2 on it.
 * 4. It is poured into the catalog in one transaction, and deleted.
 *
 * So a crash leaves the old catalog or the backup, and the next start goes on. */
#pragma once

#include "shardstage/error.h"

/* Step 1 alone, for any thread. ENOENT if no backup waits. */
int stg_restore_check(const char *state_dir, struct stg_error *err);

/* Makes sure of a catalog file, from the backup if one waits. Nothing may be using the catalog. */
int stg_restore_take(const char *state_dir, struct stg_error *err);
