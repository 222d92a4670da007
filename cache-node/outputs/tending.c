/* What the orchestrator's orders do to a vault. */
#include "outputs/state.h"

#include <inttypes.h>
#include <string.h>

#define CROSSING_MS 10000 /* longer than an order can be on its way */

static int other_generation(const struct stg_blob *blob, struct stg_error *err)
{
    return stg_fail(err, EAGAIN, NULL, "blob %s is at generation %" PRIu64 " now",
                    stg_id_text(&blob->record.id).text, blob->record.generation);
}

int stg_vault_set_clean(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                        bool clean, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob;
    if (stg_blob_require(vault, id, 0, &blob, err) < 0)
        return -err->code;
    struct stg_blob_record record = blob->record;
    if (record.generation != generation)
        return other_generation(blob, err);
    record.clean = clean;
    return stg_blob_save(vault, blob, &record, NULL, err);
}

int stg_vault_drop(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                   struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob = stg_blob_find(vault, id);
    if (!blob) {
        stg_news_add(vault, id);
        return 0;
    }
    if (generation && blob->record.generation > generation)
        return other_generation(blob, err);
    if (blob->record.writing)
        return stg_fail(err, EBUSY, NULL, "blob %s is being written", stg_id_text(id).text);
    return stg_blob_delete(vault, blob, err);
}

/* An order that crossed a rename on this host still has the old path. */
static bool may_be_stale(struct stg_blob *blob, const struct stg_blob_label *label)
{
    STG_AUTO_FREE struct stg_blob_label *held = stg_alloc(1, sizeof *held);
    struct stg_error err;
    return stg_journal_label(blob->depot->journal, &blob->record.id, held, &err) == 0 &&
           held->moved_ms > stg_wall_ms() - CROSSING_MS && strcmp(held->path, label->path) != 0;
}

void stg_vault_relabel(struct stg_vault *vault, const struct stg_id *id,
                       const struct stg_blob_label *label)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob;
    struct stg_error err;
    if (stg_blob_require(vault, id, 0, &blob, &err) < 0 || may_be_stale(blob, label))
        return;
    struct stg_depot *depot = blob->depot;
    depot->unsynced = true;
    stg_depot_check(depot, stg_journal_save(depot->journal, &blob->record, label, &err), &err);
}

static bool has_journal(struct stg_vault *vault, const struct stg_depot *depot)
{
    STG_LOCKED(&vault->lock);
    return depot->journal && !depot->drive->failed;
}

static bool swap_unsynced(struct stg_vault *vault, struct stg_depot *depot, bool value)
{
    STG_LOCKED(&vault->lock);
    bool unsynced = depot->unsynced;
    depot->unsynced = value;
    return unsynced;
}

int stg_vault_sync(struct stg_vault *vault, struct stg_error *err)
{
    STG_LOCKED(&vault->sync_lock); /* so that no caller returns before another's sync has */
    int rc = 0;
    for (size_t i = 0; i < vault->depot_count; i++) {
        struct stg_depot *depot = &vault->depots[i];
        if (has_journal(vault, depot) && swap_unsynced(vault, depot, false) &&
            stg_depot_sync_journal(depot, err) < 0) {
            swap_unsynced(vault, depot, true);
            rc = -err->code;
        }
    }
    return rc;
}

/* It goes in the journal of every working drive that has one, so that it outlives any of them. */
static int save_upload(struct stg_vault *vault, const struct stg_upload_record *upload,
                       struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_depot *any;
    int rc = stg_depot_choose(vault, 0, &any, err);
    bool saved = false;
    for (struct stg_depot *depot = vault->depots; depot < vault->depots + vault->depot_count;
         depot++) {
        if (!depot->journal || depot->drive->failed)
            continue;
        rc = stg_depot_check(depot, stg_journal_save_upload(depot->journal, upload, err), err);
        saved |= rc == 0;
        depot->unsynced = true;
    }
    return saved ? 0 : rc;
}

int stg_vault_save_upload(struct stg_vault *vault, const struct stg_upload_record *upload,
                          struct stg_error *err)
{
    int rc = save_upload(vault, upload, err);
    return rc == 0 && upload->upload_id ? stg_vault_sync(vault, err) : rc;
}

void stg_vault_scan_uploads(struct stg_vault *vault,
                            void (*visit)(void *context, const struct stg_upload_record *upload),
                            void *context)
{
    STG_LOCKED(&vault->lock);
    struct stg_error err;
    for (struct stg_depot *depot = vault->depots; depot < vault->depots + vault->depot_count;
         depot++) {
        if (depot->journal && !depot->drive->failed)
            stg_depot_check(depot, stg_journal_scan_uploads(depot->journal, visit, context, &err),
                            &err);
    }
}
