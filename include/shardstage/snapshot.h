/* snapshot.h - copies of a catalog, which are consistent even while an orchestrator changes it.
 *
 * A file that is no catalog, or is damaged, is EBADMSG. These block on the disk. */
#pragma once

#include "shardstage/error.h"

/* In orchestrator.state_dir. */
#define STG_CATALOG_FILE "catalog.db"
#define STG_RESTORE_FILE "restore.db" /* takes the catalog's place at the next start */
#define STG_PREVIOUS_FILE "before-restore.db"

/* Replaces to, atomically and durably, with one checked file that only its owner can read. */
int stg_snapshot_write(const char *from, const char *to, struct stg_error *err);

/* Replaces the contents of the database into in one transaction, which a replicator that has it
 * open sees like any other. */
int stg_snapshot_pour(const char *from, const char *into, struct stg_error *err);
