#include "catalog/tallies.h"

#include "shardstage/system.h"

#define CHANGES_MAX 4096
#define MOVED STG_STATUSES /* in place of a status */

struct stg_tallies {
    struct change {
        int64_t version;
        bool reserved;
        enum stg_status status;
        size_t slot; /* in index */
        int64_t files;
        int64_t bytes;
        int64_t cached_bytes;
    } changes[CHANGES_MAX];
    size_t count;
    uint16_t index[2 * CHANGES_MAX]; /* a hash table of positions in changes, from 1 */
};

struct stg_tallies *stg_tallies_new(void)
{
    return stg_alloc(1, sizeof(struct stg_tallies));
}

static struct change *find_change(struct stg_catalog *catalog, int64_t version, bool reserved,
                                  enum stg_status status)
{
    struct stg_tallies *tallies = catalog->tallies;
    if (tallies->count == CHANGES_MAX)
        stg_tallies_flush(catalog);
    size_t slot = ((size_t)version * 2 + reserved) * 31 + status;
    for (; tallies->index[slot %= STG_COUNT(tallies->index)]; slot++) {
        struct change *change = &tallies->changes[tallies->index[slot] - 1];
        if (change->version == version && change->reserved == reserved && change->status == status)
            return change;
    }
    tallies->changes[tallies->count] =
        (struct change){ .version = version, .reserved = reserved, .status = status, .slot = slot };
    tallies->index[slot] = ++tallies->count;
    return &tallies->changes[tallies->count - 1];
}

void stg_tallies_add(struct stg_catalog *catalog, const struct stg_tally *tally, int files)
{
    if (tally->bytes == 0)
        return;
    struct change *change = find_change(catalog, tally->version, tally->reserved, tally->status);
    change->files += files;
    change->bytes += files * (int64_t)tally->bytes;
    change->cached_bytes += files * (int64_t)tally->cached_bytes;
    catalog->changes |= STG_CHANGED_PROGRESS;
}

void stg_tallies_moved(struct stg_catalog *catalog, int64_t version)
{
    find_change(catalog, version, false, MOVED);
    catalog->changes |= STG_CHANGED_PLACEMENT;
}

void stg_tallies_flush(struct stg_catalog *catalog)
{
    for (size_t i = 0; i < catalog->tallies->count; i++) {
        const struct change *change = &catalog->tallies->changes[i];
        if (change->status == MOVED)
            /* By the clock, so that a restored catalog gives no epoch a second meaning. */
            stg_db_run(catalog->db, "UPDATE versions SET epoch = max(epoch + 1, ?) WHERE id = ?",
                       stg_wall_ms(), change->version);
        else
            stg_db_run(catalog->db,
                       "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE"
                       " SET files = files + ?4, bytes = bytes + ?5, cached = cached + ?6",
                       change->version, change->reserved, change->status, change->files,
                       change->bytes, change->cached_bytes);
    }
    stg_tallies_discard(catalog);
}

void stg_tallies_discard(struct stg_catalog *catalog)
{
    struct stg_tallies *tallies = catalog->tallies;
    while (tallies->count > 0)
        tallies->index[tallies->changes[--tallies->count].slot] = 0;
}

bool stg_tallies_failing(struct stg_catalog *catalog, int64_t version)
{
    stg_tallies_flush(catalog);
    return stg_db_number(catalog->db,
                         "SELECT 1 FROM tallies t JOIN versions v ON v.id = version WHERE"
                         " version = ? AND (status IN (?, ?) OR (checked AND status = ?))"
                         " AND t.files > 0",
                         version, STG_FAILED, STG_UNREPAIRED, STG_UNINSPECTED);
}

/* Returns whether the version's shards are checked. */
static bool sum_verdicts(struct stg_db *db, int64_t version, struct stg_sums *sums)
{
    STG_EACH_ROW (db,
                  "SELECT v.files - total(s.files), total(damaged) FROM versions v"
                  " LEFT JOIN stocks s ON version = v.id WHERE v.id = ? AND checked GROUP BY v.id",
                  version) {
        sums->unjudged_files = stg_row_int(&row, 0);
        sums->damaged_files = stg_row_int(&row, 1);
        return true;
    }
    return false;
}

struct stg_sums stg_tallies_sum(struct stg_catalog *catalog, int64_t version)
{
    stg_tallies_flush(catalog);
    struct stg_sums sums = { 0 };
    bool checked = sum_verdicts(catalog->db, version, &sums);
    STG_EACH_ROW (catalog->db,
                  "SELECT reserved, status, files, bytes, cached FROM tallies WHERE version = ?",
                  version) {
        enum stg_status status = stg_row_int(&row, 1) % STG_STATUSES;
        if (!checked && (status == STG_INSPECTING || status == STG_UNINSPECTED))
            status = STG_GOOD;
        sums.bytes += stg_row_int(&row, 3);
        sums.cached_bytes += stg_row_int(&row, 4);
        sums.unchecked_bytes += status == STG_CHECKING ? stg_row_int(&row, 4) : 0;
        bool reserved = stg_row_int(&row, 0);
        if (reserved || status == STG_UNINSPECTED) /* which it would wait for in vain */
            sums.files[status] += stg_row_int(&row, 2);
        if (!reserved)
            continue;
        sums.reserved_bytes += stg_row_int(&row, 3);
        sums.staged_bytes += stg_row_int(&row, 4);
    }
    sums.settling = stg_db_number(
        catalog->db, "SELECT unsettled IS NOT NULL OR goal != kept FROM versions WHERE id = ?",
        version);
    sums.behind = sums.staged_bytes < sums.reserved_bytes &&
                  stg_db_number(catalog->db,
                                "SELECT 1 FROM tallies t JOIN versions v ON v.id = t.version WHERE"
                                " t.reserved AND t.status = ? AND t.files > 0 AND"
                                " EXISTS (SELECT 1 FROM versions w WHERE w.id = ? AND"
                                " v.asker = w.asker AND v.priority < w.priority)",
                                STG_FILLING, version);
    return sums;
}
