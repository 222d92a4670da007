#include "work/admission.h"

#include "catalog/claims.h"
#include "catalog/space.h"
#include "catalog/tallies.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/quotas.h"
#include "work/tasks.h"

#include <errno.h>

struct admission {
    struct stg_task task;
    struct stg_admission request;
    int64_t asked_ms;
    bool begun;
    int64_t kept_before;
    int64_t entries; /* all of the version's, unless a quota allows only some */
};

static int check_nodes(const struct stg_catalog *catalog, const struct stg_version *version,
                       struct stg_error *err)
{
    int copies = version->copies;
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
                      uint64_t needed_bytes, int64_t rank, struct stg_error *err)
{
    int copies = version->copies;
    struct stg_usage usage = stg_cluster_usage(&catalog->cluster, NULL);
    if (needed_bytes <= usage.room_bytes)
        return 0;
    uint64_t room_bytes = usage.room_bytes + stg_space_evictable(catalog, version->id, rank);
    room_bytes = STG_MIN(room_bytes, usage.capacity_bytes);
    if (needed_bytes <= room_bytes)
        return 0;
    if (usage.unknown_bytes > 0)
        return stg_fail(err, ENOSPC, "an administrator frees that with `shardstage catalog prune`",
                        "%s needs %s, but the cache has room for %s: it holds %s that the catalog "
                        "does not know",
                        stg_version_title(version).text, stg_size_text(needed_bytes).text,
                        stg_size_text(room_bytes).text, stg_size_text(usage.unknown_bytes).text);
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

static int check_largest(struct stg_catalog *catalog, const struct stg_version *version,
                         int64_t entries, struct stg_error *err)
{
    STG_EACH_ROW (catalog->db,
                  "SELECT path, max(size) FROM files f CROSS JOIN objects o ON o.id = f.object"
                  " WHERE version = ? AND entry < ?",
                  version->id, entries) {
        uint64_t size = stg_row_int(&row, 1);
        if (size > 0 && !stg_could_fit(&catalog->cluster, size, version->layout, version->copies))
            return stg_fail(
                err, ENOSPC,
                version->layout == STG_STRIPED ? "add nodes or larger drives"
                                               : "use --layout striped, or larger drives",
                "%s of %s is too large (%s) for the cache's drives%s: a node keeps its "
                "part of a file on one drive",
                stg_row_text(&row, 0), stg_version_title(version).text, stg_size_text(size).text,
                version->copies > 1 ? ", with its copies" : "");
    }
    return 0;
}

int stg_admission_check(struct stg_catalog *catalog, const struct stg_version *version,
                        struct stg_error *err)
{
    uint64_t needed_bytes = stg_space_needed(catalog, version->id, version->kept, version->copies);
    if (check_nodes(catalog, version, err) < 0 ||
        check_room(catalog, version, needed_bytes, 0, err) < 0)
        return -err->code;
    return check_largest(catalog, version, version->kept, err);
}

/* Asking again gives what has failed another try. */
static void forgive_failures(struct stg_batch *batch, int64_t version)
{
    if (!stg_tallies_failing(batch->catalog, version))
        return;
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

static uid_t user_of(struct stg_catalog *catalog, const struct stg_admission *request,
                     const struct stg_version *version)
{
    if (!request->for_pins)
        return request->user;
    STG_AUTO_NUMBERS users = stg_pins_followers(catalog, version->dataset, false);
    return users.count > 0 ? (uid_t)users.items[0] : request->user;
}

static void note_purpose(struct stg_catalog *catalog, const struct stg_admission *request,
                         const struct stg_version *version, int64_t entries)
{
    int64_t wall_ms = stg_wall_ms();
    stg_version_prioritise(catalog, version->id, request->rank ? request->rank : wall_ms, false);
    stg_version_assign(catalog, version->id, user_of(catalog, request, version));
    stg_quota_promise(catalog, request, entries);
    catalog->changes |= entries < version->kept ? STG_CHANGED_WORK : 0;
    stg_db_run(catalog->db, "UPDATE versions SET goal = ?, used = ? WHERE id = ?", entries, wall_ms,
               version->id);
    if (stg_db_run(catalog->db,
                   "UPDATE versions SET for_jobs = ?1 WHERE id = ?2 AND for_jobs != ?1"
                   " AND (kept = 0 OR NOT ?1)",
                   request->rank > 0, version->id) > 0 &&
        version->layout == STG_MIRRORED)
        stg_version_unsettle(catalog, version->id);
}

static int begin(struct stg_catalog *catalog, struct admission *admission,
                 const struct stg_version *version, struct stg_error *err)
{
    uint64_t needed_bytes =
        version->kept >= admission->entries
            ? 0
            : stg_space_needed(catalog, version->id, admission->entries, version->copies);
    if (needed_bytes > 0 && check_nodes(catalog, version, err) < 0)
        return -err->code;
    int64_t informed_ms = admission->asked_ms + STG_OPEN_REPORT_MS;
    if (needed_bytes > stg_cluster_usage(&catalog->cluster, NULL).room_bytes &&
        admission->task.not_before_ms == 0) {
        admission->task.not_before_ms = informed_ms;
        return STG_TASK_GOES_ON;
    }
    if (!admission->request.partial && needed_bytes > 0 &&
        (check_room(catalog, version, needed_bytes, admission->request.rank, err) < 0 ||
         check_largest(catalog, version, version->entries, err) < 0))
        return -err->code;
    note_purpose(catalog, &admission->request, version, admission->entries);
    /* A partial pin has filled the cache, so it cannot wait for a second part to be staged beside
     * the first. It moves now, and what the two versions share stays. */
    if (admission->request.partial && stg_pins_all_partial(catalog, version->id))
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

/* A partial admission that is out of room gives up the last file that it was keeping for itself,
 * so that a new file early in the list does not cut off all that follow. */
static bool give_up_last(struct stg_batch *batch, int64_t version, int64_t entry, int64_t *goal)
{
    struct stg_db *db = batch->catalog->db;
    int64_t last = stg_db_number(db,
                                 "SELECT entry FROM files f CROSS JOIN objects o ON o.id = f.object"
                                 " WHERE version = ? AND entry > ? AND entry < ? AND status != ?"
                                 " ORDER BY entry DESC",
                                 version, entry, *goal, STG_IDLE);
    if (!last)
        return false;
    *goal = last;
    stg_db_run(db, "UPDATE versions SET goal = ? WHERE id = ?", last, version);
    stg_ledger_settle(batch->catalog,
                      stg_batch_load(batch, stg_space_object(batch->catalog, version, last)));
    return true;
}

static int reserve_batch(struct stg_batch *batch, const struct admission *admission,
                         const struct stg_version *version, struct stg_error *err)
{
    bool partial = admission->request.partial;
    int64_t goal = version->goal;
    for (int64_t entry = version->kept; entry < goal;) {
        if (stg_batch_full(batch))
            return STG_TASK_GOES_ON;
        enum stg_fit fit = stg_space_reserve(batch, version->id, entry);
        entry += fit == STG_FITS;
        if (fit == STG_FITS || (fit == STG_NO_ROOM && stg_space_trim(batch)) ||
            (fit == STG_NO_ROOM && partial && give_up_last(batch, version->id, entry, &goal)))
            continue;
        if (check_nodes(batch->catalog, version, err) < 0)
            return -err->code;
        if (!partial || stg_tallies_sum(batch->catalog, version->id).reserved_bytes == 0)
            return refuse_entry(batch->catalog, version, entry, err);
        stop_at(batch->catalog, version->id, entry);
        break;
    }
    batch->catalog->changes |= STG_CHANGED_NAMES;
    return 0;
}

static int advance(struct stg_batch *batch, struct admission *admission,
                   struct stg_version *version, struct stg_error *err)
{
    if (!admission->begun) {
        forgive_failures(batch, version->id);
        int rc = stg_batch_full(batch) ? STG_TASK_GOES_ON
                                       : begin(batch->catalog, admission, version, err);
        if (rc != 0)
            return rc;
        version->goal = admission->entries;
    }
    return reserve_batch(batch, admission, version, err);
}

static int step(struct stg_service *service, struct stg_task *task, struct stg_error *err)
{
    struct admission *admission = (struct admission *)task;
    struct stg_batch batch = { .catalog = service->catalog, .rank = admission->request.rank };
    struct stg_version version;
    if (!stg_version_load(batch.catalog, admission->request.version, &version))
        return stg_fail(err, ENOENT, NULL, "the dataset was removed meanwhile");
    if (!admission->begun && stg_quota_check_admission(service, &admission->request, &version,
                                                       &admission->entries, err) < 0)
        return -err->code;
    int rc = advance(&batch, admission, &version, err);
    if (rc == 0)
        stg_quota_settle(batch.catalog);
    if (rc == -ENOSPC && admission->request.for_pins)
        stg_error_advise(err, "pins stay on the older version, and move once there is room");
    return rc;
}

static void undo(struct stg_service *service, struct stg_task *task)
{
    const struct admission *admission = (struct admission *)task;
    stg_quota_settle(service->catalog);
    if (admission->begun)
        stop_at(service->catalog, admission->request.version, admission->kept_before);
}

static void tell(struct stg_service *service, struct stg_task *task, const struct stg_error *error)
{
    const struct stg_admission *request = &((struct admission *)task)->request;
    request->ended(service, request, error);
}

int stg_admit(struct stg_service *service, struct stg_call *call,
              const struct stg_admission *request, stg_handler *then)
{
    struct admission *admission = stg_alloc(1, sizeof *admission);
    admission->task = (struct stg_task){ .step = step, .undo = undo, .call = call, .then = then };
    admission->task.ended = request->ended ? tell : NULL;
    admission->request = *request;
    admission->asked_ms = call ? call->arrived_ms : stg_now_ms();
    if (call)
        call->mark = request->version;
    return stg_tasks_add(service->tasks, STG_LANE_ADMISSION, &admission->task);
}
