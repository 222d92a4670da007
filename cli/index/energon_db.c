#include "index/energon_db.h"

#include <errno.h>
#include <sqlite3.h>

/* A draft needs no durability, but a damaged shard's rows must roll back. */
static const char schema[] =
    "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -65536;"
    "CREATE TABLE samples (tar_file_id INTEGER, sample_key TEXT, sample_index INTEGER,"
    " byte_offset INTEGER, byte_size INTEGER);"
    "CREATE TABLE sample_parts (tar_file_id INTEGER, sample_index INTEGER, part_name TEXT,"
    " content_byte_offset INTEGER, content_byte_size INTEGER);"
    "CREATE UNIQUE INDEX idx_samples_sample_key ON samples (sample_key);"
    "BEGIN";

static const char indexes[] =
    "CREATE INDEX idx_samples_by_tar_and_idx ON samples (tar_file_id, sample_index);"
    "CREATE INDEX idx_sample_parts_seq ON sample_parts"
    " (tar_file_id, sample_index, content_byte_offset);"
    "CREATE INDEX idx_sample_parts_full ON sample_parts"
    " (tar_file_id, sample_index, part_name, content_byte_offset, content_byte_size);"
    "COMMIT";

struct cli_energon_db {
    sqlite3 *handle;
    sqlite3_stmt *add_sample, *add_part;
    int64_t shard;
    int failure;
};

static void note(struct cli_energon_db *db, int code)
{
    if (db->failure == SQLITE_OK && code != SQLITE_DONE)
        db->failure = code;
}

static int report(const struct cli_energon_db *db, struct stg_error *err)
{
    if (db->failure == SQLITE_OK)
        return 0;
    return stg_fail(err, db->failure == SQLITE_FULL ? ENOSPC : EIO, NULL,
                    "cannot write index.sqlite: %s", sqlite3_errstr(db->failure));
}

static void execute(struct cli_energon_db *db, const char *sql)
{
    note(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

int cli_energon_db_open(const char *path, struct cli_energon_db **out, struct stg_error *err)
{
    struct cli_energon_db *db = *out = stg_alloc(1, sizeof *db);
    note(db, sqlite3_open(path, &db->handle));
    execute(db, schema);
    note(db, sqlite3_prepare_v2(db->handle, "INSERT INTO samples VALUES (?1, ?3, ?2, ?4, ?5)", -1,
                                &db->add_sample, NULL));
    note(db, sqlite3_prepare_v2(db->handle, "INSERT INTO sample_parts VALUES (?1, ?2, ?3, ?4, ?5)",
                                -1, &db->add_part, NULL));
    return report(db, err);
}

void cli_energon_db_close(struct cli_energon_db *db)
{
    if (!db)
        return;
    sqlite3_finalize(db->add_sample);
    sqlite3_finalize(db->add_part);
    sqlite3_close(db->handle);
    free(db);
}

static int insert(struct cli_energon_db *db, sqlite3_stmt *statement, uint64_t sample,
                  const char *text, uint64_t offset, uint64_t size_bytes)
{
    sqlite3_bind_int64(statement, 1, db->shard);
    sqlite3_bind_int64(statement, 2, (int64_t)sample);
    sqlite3_bind_text(statement, 3, text, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 4, (int64_t)offset);
    sqlite3_bind_int64(statement, 5, (int64_t)size_bytes);
    int code = sqlite3_step(statement);
    sqlite3_reset(statement);
    return code;
}

bool cli_energon_db_add_sample(struct cli_energon_db *db, uint64_t sample, const char *key,
                               uint64_t offset, uint64_t size_bytes)
{
    int code = insert(db, db->add_sample, sample, key, offset, size_bytes);
    if (code != SQLITE_CONSTRAINT)
        note(db, code);
    return code != SQLITE_CONSTRAINT;
}

void cli_energon_db_add_part(struct cli_energon_db *db, uint64_t sample,
                             const struct stg_shard_member *member)
{
    note(db, insert(db, db->add_part, sample, member->name + member->key_length + 1,
                    member->data_offset, member->size_bytes));
}

int cli_energon_db_keep_shard(struct cli_energon_db *db, struct stg_error *err)
{
    execute(db, "COMMIT; BEGIN");
    db->shard++;
    return report(db, err);
}

void cli_energon_db_forget_shard(struct cli_energon_db *db)
{
    execute(db, "ROLLBACK; BEGIN");
}

int cli_energon_db_finish(struct cli_energon_db *db, struct stg_error *err)
{
    execute(db, indexes);
    return report(db, err);
}
