#include "catalog/terms.h"

struct stg_term stg_term_load(struct stg_db *db)
{
    STG_EACH_ROW (db,
                  "SELECT number, max(floor, coalesce((SELECT max(last_version) FROM names), 0))"
                  " FROM term")
        return (struct stg_term){ stg_row_int(&row, 0), stg_row_int(&row, 1) };
    return (struct stg_term){ 0 };
}

bool stg_term_settle(struct stg_db *db, const char *home, int64_t known, int64_t wall_ms)
{
    struct stg_term last = stg_term_load(db);
    if (!stg_db_run(db, "UPDATE term SET number = ?1, home = ?2 WHERE home != ?2",
                    STG_MAX(STG_MAX(last.number, known) + 1, wall_ms), home) ||
        last.number == 0)
        return false;
    stg_term_raise_floor(db, last.last_version);
    stg_db_run(db, "DELETE FROM rejoined");
    return true;
}

void stg_term_uproot(struct stg_db *db, struct stg_term after)
{
    stg_db_run(db, "UPDATE term SET number = max(number, ?, 1), home = ''", after.number);
    stg_term_raise_floor(db, after.last_version);
}

void stg_term_raise_floor(struct stg_db *db, int64_t last_version)
{
    stg_db_run(db, "UPDATE term SET floor = ?1 WHERE floor < ?1", last_version);
}
