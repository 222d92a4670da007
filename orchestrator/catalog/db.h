/* db.h - SQLite with cached statements, bound values and one error for each transaction.
 *
 * The first failure sticks: later statements do nothing and yield no rows, and stg_db_commit
 * reports it. So code between begin and commit checks nothing, but must end its loops when there
 * are no rows. SQL must be a string literal. A connection belongs to one thread at a time. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"
#include "shardstage/scope.h"

struct stg_db;

enum stg_db_mode {
    STG_DB_WRITE,
    STG_DB_READ,
    STG_DB_SCRATCH, /* no journal and no syncs; the file is unlinked at once */
};

int stg_db_open(const char *path, enum stg_db_mode mode, struct stg_db **out,
                struct stg_error *err);
void stg_db_close(struct stg_db *db); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_db *, stg_db_close)

/* Any commit survives kill -9. A durable one, and all before it, also survive a power cut. */
void stg_db_begin(struct stg_db *db, bool durable);
int stg_db_commit(struct stg_db *db, struct stg_error *err); /* rolls back on failure */
void stg_db_rollback(struct stg_db *db);
int stg_db_check(const struct stg_db *db, struct stg_error *err); /* the failure so far, if any */

void stg_db_script(struct stg_db *db, const char *sql); /* several statements, of any storage */

struct stg_db_value {
    enum { STG_DB_END, STG_DB_NUMBER, STG_DB_TEXT, STG_DB_ID } type;
    int64_t number;
    const void *data; /* borrowed until the statement ends; NULL is SQL's NULL */
};

struct stg_row {
    struct stg_db *db;
    struct sqlite3_stmt *statement;
    bool *in_use; /* NULL if the statement is not cached */
};

struct stg_row stg_db_start(struct stg_db *db, const char *sql, const struct stg_db_value *values);
bool stg_row_next(struct stg_row *row);
void stg_row_end(struct stg_row *row);
int64_t stg_row_int(const struct stg_row *row, int column);
const char *stg_row_text(const struct stg_row *row, int column); /* NULL for NULL */
char *stg_row_copy(const struct stg_row *row, int column);       /* likewise, to be freed */
struct stg_id stg_row_id(const struct stg_row *row, int column);

int64_t stg_row_changes(struct stg_row row);
int64_t stg_row_first(struct stg_row row);
int64_t stg_row_inserted(struct stg_row row);

/* Each takes SQL and up to 18 values for ?1, ?2...: numbers, strings and pointers to ids. */
#define stg_db_run(db, ...) stg_row_changes(STG_DB_QUERY(db, __VA_ARGS__))     /* rows changed */
#define stg_db_number(db, ...) stg_row_first(STG_DB_QUERY(db, __VA_ARGS__))    /* 0 if no row */
#define stg_db_insert(db, ...) stg_row_inserted(STG_DB_QUERY(db, __VA_ARGS__)) /* the rowid */
#define STG_EACH_ROW(db, ...)                                                                      \
    for (STG_AUTO(stg_row_end) struct stg_row row = STG_DB_QUERY(db, __VA_ARGS__);                 \
         stg_row_next(&row);)

/* Collects the first column, for a caller that will change the tables it came from. */
struct stg_numbers {
    int64_t *items;
    size_t count;
};

struct stg_numbers stg_row_numbers(struct stg_row row);
void stg_numbers_clear(struct stg_numbers *numbers);
#define STG_AUTO_NUMBERS STG_AUTO(stg_numbers_clear) struct stg_numbers
#define stg_db_numbers(db, ...) stg_row_numbers(STG_DB_QUERY(db, __VA_ARGS__))

static inline struct stg_db_value stg_db_of_number(int64_t number)
{
    return (struct stg_db_value){ .type = STG_DB_NUMBER, .number = number };
}

static inline struct stg_db_value stg_db_of_text(const char *text)
{
    return (struct stg_db_value){ .type = STG_DB_TEXT, .data = text };
}

static inline struct stg_db_value stg_db_of_id(const struct stg_id *id)
{
    return (struct stg_db_value){ .type = STG_DB_ID, .data = id };
}

/* clang-format off */
#define STG_DB_VALUE(x) _Generic((x), char *: stg_db_of_text, const char *: stg_db_of_text, \
    struct stg_id *: stg_db_of_id, const struct stg_id *: stg_db_of_id, \
    default: stg_db_of_number)(x),
#define STG_DB_1(x, ...) STG_DB_VALUE(x)
#define STG_DB_2(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_1(__VA_ARGS__))
#define STG_DB_3(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_2(__VA_ARGS__))
#define STG_DB_4(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_3(__VA_ARGS__))
#define STG_DB_5(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_4(__VA_ARGS__))
#define STG_DB_6(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_5(__VA_ARGS__))
#define STG_DB_7(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_6(__VA_ARGS__))
#define STG_DB_8(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_7(__VA_ARGS__))
#define STG_DB_9(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_8(__VA_ARGS__))
#define STG_DB_10(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_9(__VA_ARGS__))
#define STG_DB_11(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_10(__VA_ARGS__))
#define STG_DB_12(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_11(__VA_ARGS__))
#define STG_DB_13(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_12(__VA_ARGS__))
#define STG_DB_14(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_13(__VA_ARGS__))
#define STG_DB_15(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_14(__VA_ARGS__))
#define STG_DB_16(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_15(__VA_ARGS__))
#define STG_DB_17(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_16(__VA_ARGS__))
#define STG_DB_18(x, ...) STG_DB_VALUE(x) __VA_OPT__(STG_DB_17(__VA_ARGS__))
#define STG_DB_QUERY(db, sql, ...) stg_db_start(db, "" sql, (const struct stg_db_value[]){ \
    __VA_OPT__(STG_DB_18(__VA_ARGS__)) { .type = STG_DB_END } })
/* clang-format on */
