/* energon_db.h - Energon's index.sqlite, which finds a sample or a part of one by its key.
 *
 * Rows belong to the current shard until it is kept or forgotten. The first failure is
 * remembered, and reported by keep or finish. */
#pragma once

#include "shardstage/shard.h"

struct cli_energon_db;

/* The caller closes *out, whether or not this succeeds. */
int cli_energon_db_open(const char *path, struct cli_energon_db **out, struct stg_error *err);
void cli_energon_db_close(struct cli_energon_db *db); /* accepts NULL */

/* False if the dataset has that key already. */
bool cli_energon_db_add_sample(struct cli_energon_db *db, uint64_t sample, const char *key,
                               uint64_t offset, uint64_t size_bytes);
void cli_energon_db_add_part(struct cli_energon_db *db, uint64_t sample,
                             const struct stg_shard_member *member);

int cli_energon_db_keep_shard(struct cli_energon_db *db, struct stg_error *err);
void cli_energon_db_forget_shard(struct cli_energon_db *db);
int cli_energon_db_finish(struct cli_energon_db *db, struct stg_error *err);
