#include "work/admission.h"

#include "catalog/claims.h"
#include "catalog/space.h"
#include "catalog/tallies.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/tasks.h"

#include <errno.h>

struct admission {
    struct stg_task task;
    int64_t version;
    bool partial;
    bool begun;
    int64_t kept_before;
};

static int check_nodes(const struct stg_catalog *catalog, const struct stg_version *version,
                       int copies, struct stg_error *err)
{
    size_t nodes = 0;
    stg_cluster_usage(&catalog->cluster, &nodes);
    if (nodes == 0)
        return stg_fail(err, EHOSTUNREACH, "start or resume one; see `shardstage nodes`",
                        "cannot stage %s: no cache node is in service",
                        stg_version_title(version).text);
    if (nodes < (size_t)copies)
        return stg_fail(err, ENOSPC, "add nodes, or lower it with `shardstage set --copies`",
                        "%d copies of %s need as many cache nodes, and only %zu %s in service",
                        copies, stg_version_title(version).text, nodes, nodes == 1 ? "is" : "are");
    return 0;
}

static int check_room(struct stg_catalog *catalog, const struct stg_version *version,
                      uint64_t needed_bytes, int copies, struct stg_error *err)
{
    struct stg_usage usage = stg_cluster_usage(&catalog->cluster, NULL);
    if (needed_bytes <= usage.room_bytes)
        return 0;
    uint64_t room_bytes = usage.room_bytes + stg_space_evictable(catalog, version->id);
    room_bytes = STG_MIN(room_bytes, usage.capacity_bytes);
    if (needed_bytes <= room_bytes)
        return 0;
    STG_AUTO_FREE char *detail = copies > 1 ? stg_format(" for %d copies", copies) : stg_copy("");
    return stg_fail(
        err, ENOSPC,
        room_bytes < usage.capacity_bytes
            ? "unpin something, add cache space, or keep a part of it with --partial"
            : "add cache space, or keep a part of it with --partial",
        "%s needs %s%s%s, but the cache has room for %s: %s of its %s are pinned or in use",
        stg_version_title(version).text, stg_size_text(needed_bytes).text,
        needed_bytes < version->bytes * copies ? " more" : "", detail,
        stg_size_text(room_bytes).text, stg_size_text(usage.capacity_bytes - room_bytes).text,
        stg_size_text(usage.capacity_bytes).text);
}

int stg_admission_check(struct stg_catalog *catalog, const struct stg_version *version,
                        int64_t entries, int copies, struct stg_error *err)
{
    uint64_t needed_bytes = stg_space_needed(catalog, version->id, entries, copies);
    if (needed_bytes > 0 && check_nodes(catalog, version, copies, err) < 0)
        return -err->code;
    return check_room(catalog, version, needed_bytes, copies, err);
}

/* Asking again gives what has failed another try. */
static void forgive_failures(struct stg_batch *batch, int64_t version)
{
    STG_AUTO_NUMBERS objects = stg_db_numbers(
        batch->catalog->db,
        "SELECT DISTINCT object FROM holdings h INDEXED BY failures WHERE error IS NOT NULL AND"
        " EXISTS (SELECT 1 FROM files WHERE object = h.object AND version = ?) LIMIT ?",
        version, STG_BATCH);
    for (size_t i = 0; i < objects.count; i++, batch->done++) {
        struct stg_record *record = stg_ledger_load(batch->catalog, objects.items[i]);
        for (size_t j = 0; record && j < record->placement.count; j++)
            if (record->placement.holdings[j].failed)
                stg_holding_finish(&record->placement.holdings[j], 0, 0);
        stg_ledger_settle(batch->catalog, record);
    }
}

static int begin(struct stg_catalog *catalog, struct admission *admission,
                 const struct stg_version *version, struct stg_error *err)
{
    uint64_t needed_bytes =
        version->kept == version->entries
            ? 0
            : stg_space_needed(catalog, version->id, version->entries, version->copies);
    if (needed_bytes > 0 && check_nodes(catalog, version, version->copies, err) < 0)
        return -err->code;
    int64_t informed_ms = admission->task.call->arrived_ms + STG_OPEN_REPORT_MS;
    if (needed_bytes > stg_cluster_usage(&catalog->cluster, NULL).room_bytes &&
        admission->task.not_before_ms == 0) {
        admission->task.not_before_ms = informed_ms;
        return STG_TASK_GOES_ON;
    }
    if (!admission->partial && check_room(catalog, version, needed_bytes, version->copies, err) < 0)
        return -err->code;
    stg_db_run(catalog->db,
               "UPDATE versions SET goal = entries, used = ?1,"
               " priority = iif(kept = 0, ?1, priority) WHERE id = ?2",
               stg_wall_ms(), version->id);
    /* A partial pin has filled the cache, so it cannot wait for a second part to be staged beside
     * the first. It moves now, and what the two versions share stays. */
    if (admission->partial && stg_pins_all_partial(catalog, version->id))
        stg_pins_move(catalog, version->dataset, version->id);
    stg_turns_reset(&catalog->cluster);
    admission->begun = true;
    admission->kept_before = version->kept;
    return 0;
}

/* Objects beyond entry may have been kept only because this admission was coming to them. */
static void stop_at(struct stg_catalog *catalog, int64_t version, int64_t entry)
{
    stg_db_run(catalog->db,
               "UPDATE versions SET goal = min(goal, ?1),"
               " unsettled = min(coalesce(unsettled, ?1), ?1) WHERE id = ?2",
               entry, version);
    catalog->changes |= STG_CHANGED_WORK | STG_CHANGED_ROOM;
}

void stg_admissions_abandon(struct stg_catalog *catalog)
{
    stg_db_run(catalog->db, "UPDATE versions SET goal = kept,"
                            " unsettled = min(coalesce(unsettled, kept), kept) WHERE goal > kept");
}

static int refuse_entry(struct stg_catalog *catalog, const struct stg_version *version,
                        int64_t entry, struct stg_error *err)
{
    struct stg_usage usage = stg_cluster_usage(&catalog->cluster, NULL);
    const char *remedy = "unpin something, add cache space, or use a smaller --stripe-size";
    STG_EACH_ROW (catalog->db,
                  "SELECT path, size FROM files f JOIN objects o ON o.id = f.object"
                  " WHERE version = ? AND entry = ?",
                  version->id, entry)
        return stg_fail(err, ENOSPC, remedy,
                        "%s (%s) does not fit in the cache (%s): the %s that would be left are on "
                        "too few nodes or drives for %s%s (%s)",
                        stg_version_title(version).text, stg_size_text(version->bytes).text,
                        stg_size_text(usage.capacity_bytes).text,
                        stg_size_text(usage.room_bytes).text,
                        version->copies > 1 ? "the copies of " : "", stg_row_text(&row, 0),
                        stg_size_text(stg_row_int(&row, 1)).text);
    return stg_fail(err, ENOSPC, remedy, "%s does not fit", stg_version_title(version).text);
}

static int reserve_batch(struct stg_batch *batch, const struct admission *admission,
                         const struct stg_version *version, struct stg_error *err)
{
    for (int64_t entry = version->kept; entry < version->entries;) {
        if (stg_batch_full(batch))
            return STG_TASK_GOES_ON;
        enum stg_fit fit = stg_space_reserve(batch, version->id, entry);
        entry += fit == STG_FITS;
        if (fit == STG_FITS || (fit == STG_NO_ROOM && stg_space_trim(batch)))
            continue;
        if (check_nodes(batch->catalog, version, version->copies, err) < 0)
            return -err->code;
        if (!admission->partial || stg_tallies_sum(batch->catalog, version->id).reserved_bytes == 0)
            return refuse_entry(batch->catalog, version, entry, err);
        stop_at(batch->catalog, version->id, entry);
        break;
    }
    batch->catalog->changes |= STG_CHANGED_NAMES;
    return 0;
}

static int step(struct stg_service *service, struct stg_task *task, struct stg_error *err)
{
    struct admission *admission = (struct admission *)task;
    struct stg_batch batch = { .catalog = service->catalog };
    struct stg_version version;
    if (!stg_version_load(batch.catalog, admission->version, &version))
        return stg_fail(err, ENOENT, NULL, "the dataset was removed meanwhile");
    if (!admission->begun) {
        forgive_failures(&batch, version.id);
        int rc = stg_batch_full(&batch) ? STG_TASK_GOES_ON
                                        : begin(batch.catalog, admission, &version, err);
        if (rc != 0)
            return rc;
    }
    return reserve_batch(&batch, admission, &version, err);
}

static void undo(struct stg_service *service, struct stg_task *task)
{
    const struct admission *admission = (struct admission *)task;
    if (admission->begun)
        stop_at(service->catalog, admission->version, admission->kept_before);
}

int stg_admit(struct stg_service *service, struct stg_call *call, int64_t version, bool partial,
              stg_handler *then)
{
    struct admission *admission = stg_alloc(1, sizeof *admission);
    admission->task = (struct stg_task){ .step = step, .undo = undo, .call = call, .then = then };
    admission->version = call->mark = version;
    admission->partial = partial;
    return stg_tasks_add(service->tasks, STG_LANE_ADMISSION, &admission->task);
}
