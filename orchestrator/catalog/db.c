#include "catalog/db.h"

#include <assert.h>
#include <errno.h>
#include <sqlite3.h>
#include <string.h>

#define STATEMENTS_MAX 2048 /* well above the number of queries in the program */
#define BUSY_TIMEOUT_MS 5000

struct stg_db {
    sqlite3 *handle;
    char *path;
    bool durable;
    struct stg_error failure;
    struct cached {
        const char *sql;
        sqlite3_stmt *statement;
        bool in_use;
    } cache[STATEMENTS_MAX];
};

static const char *const settings[] = {
    [STG_DB_WRITE] = "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536;"
                     "PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864",
    [STG_DB_READ] = "PRAGMA cache_size = -8192",
    [STG_DB_SCRATCH] = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                       "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -16384",
};

static void note(struct stg_db *db, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE || db->failure.code)
        return;
    /* SQLite keeps no errno when the log's index cannot grow. */
    bool full = result == SQLITE_FULL || sqlite3_system_errno(db->handle) == ENOSPC ||
                sqlite3_extended_errcode(db->handle) == SQLITE_IOERR_SHMSIZE;
    bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
    stg_error_set(&db->failure, full ? ENOSPC : EIO,
                  full      ? "free some space under orchestrator.state_dir"
                  : damaged ? "run `shardstage catalog restore`, or move it away to start with none"
                            : "check the disk and the permissions of orchestrator.state_dir",
                  "cannot use %s: %s", db->path, sqlite3_errmsg(db->handle));
}

int stg_db_check(const struct stg_db *db, struct stg_error *err)
{
    if (db->failure.code)
        *err = db->failure;
    return -db->failure.code;
}

void stg_db_script(struct stg_db *db, const char *sql)
{
    if (!db->failure.code)
        note(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

int stg_db_open(const char *path, enum stg_db_mode mode, struct stg_db **out, struct stg_error *err)
{
    STG_AUTO(stg_db_closep) struct stg_db *db = stg_alloc(1, sizeof *db);
    db->path = stg_copy(path);
    int flags =
        mode == STG_DB_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    note(db, sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL));
    if (!db->failure.code)
        sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    stg_db_script(db, settings[mode]);
    if (mode == STG_DB_SCRATCH)
        unlink(path);
    if (db->failure.code)
        return stg_db_check(db, err);
    *out = STG_TAKE(db);
    return 0;
}

void stg_db_close(struct stg_db *db)
{
    if (!db)
        return;
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(db->cache[i].statement);
    sqlite3_close(db->handle);
    free(db->path);
    free(db);
}

void stg_db_begin(struct stg_db *db, bool durable)
{
    if (durable != db->durable)
        stg_db_script(db, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    if (!db->failure.code)
        db->durable = durable;
    /* A replicator writes too, and only a transaction that has yet to read can wait for it. */
    stg_db_run(db, "BEGIN IMMEDIATE");
}

void stg_db_rollback(struct stg_db *db)
{
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    db->failure.code = 0;
}

int stg_db_commit(struct stg_db *db, struct stg_error *err)
{
    stg_db_run(db, "COMMIT");
    int rc = stg_db_check(db, err);
    if (rc < 0)
        stg_db_rollback(db);
    return rc;
}

static struct cached *find_cached(struct stg_db *db, const char *sql)
{
    size_t at = (uintptr_t)sql / 8 % STATEMENTS_MAX;
    while (db->cache[at].sql && db->cache[at].sql != sql)
        at = (at + 1) % STATEMENTS_MAX;
    db->cache[at].sql = sql;
    return &db->cache[at];
}

static int bind_value(sqlite3_stmt *statement, int index, const struct stg_db_value *value)
{
    if (value->type == STG_DB_NUMBER)
        return sqlite3_bind_int64(statement, index, value->number);
    if (value->type == STG_DB_TEXT)
        return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_STATIC);
    return sqlite3_bind_blob(statement, index, value->data, STG_ID_BYTES, SQLITE_STATIC);
}

struct stg_row stg_db_start(struct stg_db *db, const char *sql, const struct stg_db_value *values)
{
    struct stg_row row = { .db = db };
    if (db->failure.code)
        return row;
    struct cached *cached = find_cached(db, sql);
    sqlite3_stmt **statement = cached->in_use ? &row.statement : &cached->statement;
    if (!*statement)
        note(db, sqlite3_prepare_v2(db->handle, sql, -1, statement, NULL));
    if (!*statement)
        return row;
    if (!cached->in_use) {
        row.statement = cached->statement;
        row.in_use = &cached->in_use;
        cached->in_use = true;
    }
    int count = 0;
    for (; values[count].type != STG_DB_END; count++)
        note(db, bind_value(row.statement, count + 1, &values[count]));
    assert(count == sqlite3_bind_parameter_count(row.statement));
    return row;
}

bool stg_row_next(struct stg_row *row)
{
    if (!row->statement || row->db->failure.code)
        return false;
    int result = sqlite3_step(row->statement);
    if (result != SQLITE_ROW)
        note(row->db, result);
    return result == SQLITE_ROW;
}

void stg_row_end(struct stg_row *row)
{
    if (row->in_use) {
        sqlite3_reset(row->statement);
        *row->in_use = false;
    } else {
        sqlite3_finalize(row->statement);
    }
}

int64_t stg_row_int(const struct stg_row *row, int column)
{
    return sqlite3_column_int64(row->statement, column);
}

const char *stg_row_text(const struct stg_row *row, int column)
{
    return (const char *)sqlite3_column_text(row->statement, column);
}

char *stg_row_copy(const struct stg_row *row, int column)
{
    const char *text = stg_row_text(row, column);
    return text ? stg_copy(text) : NULL;
}

struct stg_id stg_row_id(const struct stg_row *row, int column)
{
    struct stg_id id = { 0 };
    const void *bytes = sqlite3_column_blob(row->statement, column);
    if (sqlite3_column_bytes(row->statement, column) == STG_ID_BYTES)
        memcpy(id.bytes, bytes, STG_ID_BYTES);
    return id;
}

int64_t stg_row_changes(struct stg_row row)
{
    stg_row_next(&row);
    stg_row_end(&row);
    return row.db->failure.code ? 0 : sqlite3_changes(row.db->handle);
}

int64_t stg_row_first(struct stg_row row)
{
    int64_t number = stg_row_next(&row) ? stg_row_int(&row, 0) : 0;
    stg_row_end(&row);
    return number;
}

int64_t stg_row_inserted(struct stg_row row)
{
    return stg_row_changes(row) > 0 ? sqlite3_last_insert_rowid(row.db->handle) : 0;
}

struct stg_numbers stg_row_numbers(struct stg_row row)
{
    struct stg_numbers numbers = { 0 };
    for (size_t room = 0; stg_row_next(&row);) {
        if (numbers.count == room) {
            room = 2 * room + 16;
            numbers.items = stg_resize(numbers.items, room, sizeof *numbers.items);
        }
        numbers.items[numbers.count++] = stg_row_int(&row, 0);
    }
    stg_row_end(&row);
    return numbers;
}

void stg_numbers_clear(struct stg_numbers *numbers)
{
    free(numbers->items);
    *numbers = (struct stg_numbers){ 0 };
}
