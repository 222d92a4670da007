/* Finding room for blobs: evicting clean ones, and making writers wait. */
#include "base/metrics.h"
#include "outputs/state.h"
#include "shardstage/text.h"

#define AWAIT_MS 1000
#define FORGET_MS 3000 /* a writer that has not asked again by then has stopped waiting */
#define ROUND_MS 15000 /* unless it is asking up to eight nodes in turn, for AWAIT_MS each */
#define ROOM_REMEDY                                                                                \
    "see `shardstage status` for what holds up the uploads, or raise cache.output_share"

struct stg_space stg_depot_space(const struct stg_vault *vault, const struct stg_depot *depot)
{
    const struct stg_drive *drive = depot->drive;
    uint64_t used = stg_drive_used(drive);
    uint64_t free = STG_MIN(stg_drive_free_bytes(drive), INT64_MAX / 2) + depot->dying_bytes;
    uint64_t share = STG_MAX(vault->share_percent, vault->reserve_percent);
    return (struct stg_space){
        .capacity_bytes = drive->capacity_bytes,
        .share_bytes = drive->capacity_bytes * share / 100,
        .dataset_bytes = STG_MAX(used, depot->reserved_bytes) + depot->restoring_bytes,
        .dirty_bytes = depot->dirty_bytes,
        .clean_bytes = depot->clean_bytes,
        .free_bytes = free - STG_MIN(free, depot->unwritten_bytes),
        .awaited_bytes = depot->reserved_bytes - STG_MIN(used, depot->reserved_bytes),
    };
}

int stg_depot_choose(struct stg_vault *vault, uint64_t size, struct stg_depot **out,
                     struct stg_error *err)
{
    struct stg_depot *best = NULL;
    uint64_t best_score = 0;
    for (size_t i = 0; i < vault->depot_count; i++) {
        struct stg_depot *depot = &vault->depots[i];
        if (depot->drive->failed)
            continue;
        struct stg_space space = stg_depot_space(vault, depot);
        uint64_t room = stg_space_for_dirty(&space);
        uint64_t score = room < size ? room : size + room / (depot->writers + 1);
        if (!best || score > best_score) {
            best = depot;
            best_score = score;
        }
    }
    if (!best)
        return stg_fail(err, EIO, "see `shardstage nodes`", "the cache node has no working drive");
    *out = best;
    return stg_depot_prepare(best, err);
}

static bool evict(struct stg_vault *vault, struct stg_blob *blob)
{
    struct stg_error err;
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDONLY, &err);
    if (fd < 0 || stg_blob_users(fd) == STG_USERS_SOME)
        return fd == -ENOENT;
    close(stg_take_fd(&fd));
    stg_count(&stg_node_metrics.evicted_bytes[STG_OF_OUTPUTS], blob->record.size);
    stg_blob_delete(vault, blob, &err);
    return true;
}

/* Evicts at least one blob, unless all are open, and returns the bytes that are still to go. */
static uint64_t evict_oldest(struct stg_vault *vault, struct stg_depot *depot, uint64_t bytes)
{
    for (struct stg_blob *blob = TAILQ_FIRST(&depot->lists[STG_CLEAN]), *next; blob; blob = next) {
        next = TAILQ_NEXT(blob, link);
        uint64_t charge = blob->charge_bytes;
        if (evict(vault, blob) && (bytes -= STG_MIN(bytes, charge)) == 0)
            break;
    }
    return bytes;
}

bool stg_depot_make_room(struct stg_vault *vault, struct stg_depot *depot, uint64_t more_bytes,
                         bool clean)
{
    struct stg_space space = stg_depot_space(vault, depot);
    if (more_bytes > (clean ? stg_space_for_clean(&space) : stg_space_for_dirty(&space)))
        return false;
    uint64_t excess = stg_space_excess(&space, more_bytes);
    if (excess > 0 && evict_oldest(vault, depot, excess) > 0)
        return false;
    if (!clean && more_bytes > 0) /* whoever still waits says so again within AWAIT_MS */
        depot->wanted_bytes = 0;
    return true;
}

int stg_vault_admit_blob(struct stg_vault *vault, struct stg_error *err)
{
    for (size_t i = 0; i < vault->depot_count && vault->blob_count >= STG_BLOBS_MAX; i++)
        evict_oldest(vault, &vault->depots[i], 0);
    if (vault->blob_count >= STG_BLOBS_MAX)
        return stg_fail(err, ENOSPC, "see `shardstage status` for what holds up the uploads",
                        "the cache node holds %d files that wait for upload, which is its limit",
                        STG_BLOBS_MAX);
    return 0;
}

static void note_refusal(struct stg_vault *vault, struct stg_depot *depot, uint64_t wanted_bytes)
{
    int64_t now_ms = stg_now_ms();
    if (now_ms - depot->refused_ms > ROUND_MS)
        depot->starved_since_ms = now_ms;
    if (now_ms - depot->refused_ms > FORGET_MS)
        depot->wanted_bytes = 0;
    depot->refused_ms = now_ms;
    if (wanted_bytes > depot->wanted_bytes) {
        depot->wanted_bytes = wanted_bytes;
        stg_news_nudge(vault);
    }
}

int stg_depot_await_room(struct stg_vault *vault, struct stg_depot *depot, uint64_t size,
                         uint64_t more_bytes, int64_t began_ms, int64_t waiting_ms,
                         struct stg_error *err)
{
    struct stg_space space = stg_depot_space(vault, depot);
    const char *path = depot->drive->path;
    if (stg_blob_charge(size) > space.share_bytes)
        return stg_fail(err, ENOSPC, "raise cache.output_share or the size in cache.path",
                        "a file of %s cannot fit in the %s that cache %s gives to outputs",
                        stg_size_text(size).text, stg_size_text(space.share_bytes).text, path);
    note_refusal(vault, depot, stg_space_wanted(&space, more_bytes));
    int64_t since_ms = STG_MAX(depot->starved_since_ms, waiting_ms);
    int64_t hopeless_ms = STG_MAX(since_ms, vault->progress_ms) + vault->wait_ms;
    if (stg_now_ms() >= hopeless_ms)
        return stg_fail(
            err, ENOSPC, ROOM_REMEDY,
            "cache %s has had no room for outputs for %s: %s waits for upload, and "
            "datasets have %s of its %s",
            path, stg_duration_text(vault->wait_ms).text, stg_size_text(space.dirty_bytes).text,
            stg_size_text(space.dataset_bytes).text, stg_size_text(space.capacity_bytes).text);
    if (vault->stopping || stg_now_ms() >= began_ms + AWAIT_MS)
        return stg_fail(err, EAGAIN, ROOM_REMEDY, "cache %s has no room for outputs yet", path);
    stg_wait_until(&vault->room_freed, &vault->lock, STG_MIN(began_ms + AWAIT_MS, hopeless_ms));
    return 0;
}

static json_t *describe(const struct stg_vault *vault, const struct stg_depot *depot)
{
    struct stg_space space = stg_depot_space(vault, depot);
    bool starved = stg_now_ms() - depot->refused_ms <= FORGET_MS;
    return json_pack("{s:s, s:I, s:I, s:I, s:I}", "id", depot->drive->id.text, "dirty_bytes",
                     (json_int_t)space.dirty_bytes, "clean_bytes", (json_int_t)space.clean_bytes,
                     "wanted_bytes", (json_int_t)(starved ? depot->wanted_bytes : 0), "share_bytes",
                     (json_int_t)space.share_bytes);
}

json_t *stg_vault_describe_drives(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    json_t *drives = json_array();
    for (size_t i = 0; i < vault->depot_count; i++) {
        if (!vault->depots[i].drive->failed)
            json_array_append_new(drives, describe(vault, &vault->depots[i]));
    }
    return drives;
}

uint64_t stg_vault_dirty_bytes(const struct stg_vault *vault)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < vault->depot_count; i++)
        bytes += vault->depots[i].dirty_bytes;
    return bytes;
}

void stg_vault_reserve(struct stg_vault *vault, const char *drive, uint64_t bytes)
{
    STG_LOCKED(&vault->lock);
    for (struct stg_depot *depot = vault->depots; depot < vault->depots + vault->depot_count;
         depot++) {
        if (strcmp(depot->drive->id.text, drive) != 0 || bytes == depot->reserved_bytes)
            continue;
        if (bytes < depot->reserved_bytes) {
            vault->progress_ms = stg_now_ms();
            pthread_cond_broadcast(&vault->room_freed);
        }
        depot->reserved_bytes = bytes;
        if (depot->clean_bytes > 0)
            stg_crew_call(&vault->keeper);
    }
}

void stg_vault_note_progress(struct stg_vault *vault)
{
    vault->progress_ms = stg_now_ms();
}
