#include "catalog/claims.h"

#include "catalog/tallies.h"
#include "shardstage/system.h"

#include <errno.h>
#include <string.h>

#define FOLLOWING "follows AND version IN (SELECT id FROM versions WHERE dataset = ?1)"

void stg_pin_add(struct stg_catalog *catalog, const struct stg_version *version,
                 const struct stg_pin *pin)
{
    /* One that waits on an older version stays there until this one is staged. */
    catalog->changes |= pin->follows && pin->partial ? STG_CHANGED_ROOM : 0;
    if (pin->follows && stg_db_run(catalog->db,
                                   "UPDATE pins SET held = 0, partial = ?2, expires = nullif(?3, 0)"
                                   " WHERE user = ?4 AND " FOLLOWING,
                                   version->dataset, pin->partial, pin->expires_ms, pin->user) > 0)
        return;
    stg_db_run(catalog->db, "REPLACE INTO pins VALUES (?, ?, ?, ?, nullif(?, 0), 0)", version->id,
               pin->user, pin->follows, pin->partial, pin->expires_ms);
}

int64_t stg_pin_remove(struct stg_catalog *catalog, int64_t dataset, int64_t version, uid_t user)
{
    catalog->changes |= STG_CHANGED_ROOM;
    return stg_db_run(catalog->db,
                      "DELETE FROM pins WHERE user = ?1 AND version IN"
                      " (SELECT id FROM versions WHERE dataset = ?2 AND (?3 = 0 OR number = ?3))",
                      user, dataset, version);
}

bool stg_pins_all_partial(struct stg_catalog *catalog, int64_t version)
{
    return stg_db_number(catalog->db,
                         "SELECT min(partial) FROM pins JOIN versions v ON v.id = version"
                         " WHERE follows AND NOT held AND"
                         " dataset = (SELECT dataset FROM newest WHERE id = ?)",
                         version);
}

void stg_pins_move(struct stg_catalog *catalog, int64_t dataset, int64_t newest)
{
    stg_db_run(catalog->db, "UPDATE OR REPLACE pins SET version = ?2 WHERE NOT held AND " FOLLOWING,
               dataset, newest);
    catalog->changes |= STG_CHANGED_ROOM;
}

struct stg_numbers stg_pins_followers(struct stg_catalog *catalog, int64_t dataset, bool held)
{
    return stg_db_numbers(catalog->db,
                          "SELECT user FROM pins WHERE " FOLLOWING " AND held = ?2"
                          " ORDER BY partial, user",
                          dataset, held);
}

void stg_pins_hold(struct stg_catalog *catalog, int64_t dataset)
{
    stg_db_run(catalog->db, "UPDATE pins SET held = 1 WHERE " FOLLOWING, dataset);
}

void stg_pin_set_held(struct stg_catalog *catalog, int64_t dataset, uid_t user, bool held)
{
    stg_db_run(catalog->db, "UPDATE pins SET held = ?3 WHERE " FOLLOWING " AND user = ?2", dataset,
               user, held);
}

bool stg_version_in_demand(struct stg_catalog *catalog, int64_t version)
{
    return stg_db_number(catalog->db, "SELECT ? IN claimed", version);
}

bool stg_version_claimed_by(struct stg_catalog *catalog, int64_t version, uid_t user)
{
    return stg_db_number(catalog->db,
                         "SELECT 1 FROM pins WHERE version = ?1 AND user = ?2"
                         " UNION SELECT 1 FROM leases WHERE version = ?1 AND user = ?2",
                         version, user);
}

void stg_pins_follow(struct stg_catalog *catalog)
{
    STG_AUTO_NUMBERS targets = stg_db_numbers(
        catalog->db, "SELECT DISTINCT n.id FROM pins p CROSS JOIN versions v ON v.id = p.version"
                     " JOIN newest n ON n.dataset = v.dataset"
                     " WHERE p.follows AND NOT p.held"
                     " AND n.id != v.id AND n.kept = n.entries AND n.goal = n.kept");
    for (size_t i = 0; i < targets.count; i++) {
        struct stg_sums sums = stg_tallies_sum(catalog, targets.items[i]);
        struct stg_version version;
        if (sums.staged_bytes == sums.bytes && stg_standing_of(&sums).done &&
            stg_version_load(catalog, targets.items[i], &version))
            stg_pins_move(catalog, version.dataset, version.id);
    }
}

/* When the process started, which tells it from a later one with its number; 0 if it has ended or
 * cannot be seen. */
static int64_t start_of(pid_t pid)
{
    enum { STATE_FIELD = 3, START_FIELD = 22 }; /* of /proc/PID/stat */
    STG_AUTO_FREE char *path = stg_format("/proc/%d/stat", pid);
    STG_AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct stg_error err;
    if (pid <= 0 || stg_read_file(path, 4096, &text, &size, &err) < 0)
        return 0;
    const char *at = strrchr(text, ')');
    if (!at || strncmp(at, ") Z", 3) == 0)
        return 0;
    for (int field = STATE_FIELD; field <= START_FIELD && at; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

void stg_lease_take(struct stg_catalog *catalog, int64_t version, const char *job, uid_t user,
                    pid_t pid)
{
    int64_t started = start_of(pid);
    stg_db_run(catalog->db, "REPLACE INTO leases VALUES (?, ?, ?, ?, ?, ?)", version, job, user,
               stg_wall_ms() + STG_LEASE_MS, started ? pid : 0, started);
}

static int64_t end_orphaned_leases(struct stg_db *db)
{
    STG_AUTO_NUMBERS pids = stg_db_numbers(db, "SELECT DISTINCT pid FROM leases WHERE pid > 0");
    int64_t ended = 0;
    for (size_t i = 0; i < pids.count; i++)
        ended += stg_db_run(db, "DELETE FROM leases WHERE pid = ? AND pid_started != ?",
                            pids.items[i], start_of((pid_t)pids.items[i]));
    return ended;
}

void stg_claims_expire(struct stg_catalog *catalog, int64_t wall_ms)
{
    struct stg_db *db = catalog->db;
    int64_t ended = end_orphaned_leases(db);
    ended += stg_db_run(db, "DELETE FROM pins WHERE expires <= ?", wall_ms);
    ended += stg_db_run(db, "DELETE FROM leases WHERE pid = 0 AND expires <= ?", wall_ms);
    if (stg_db_run(db, "DELETE FROM views WHERE heard < ?", wall_ms - STG_VIEW_LAPSE_MS) > 0)
        ended += stg_db_run(db, "DELETE FROM opens WHERE view NOT IN (SELECT name FROM views)");
    if (ended > 0)
        catalog->changes |= STG_CHANGED_ROOM;
}

void stg_claims_extend(struct stg_catalog *catalog, int64_t wall_ms)
{
    stg_db_run(catalog->db, "UPDATE leases SET expires = ?", wall_ms + STG_LEASE_MS);
    stg_db_run(catalog->db, "INSERT OR IGNORE INTO views (name, heard) SELECT view, 0 FROM opens");
    stg_db_run(catalog->db, "UPDATE views SET heard = ?", wall_ms);
}
