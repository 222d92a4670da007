/* A blob that is written on this host: opening it, granting it room, and publishing it. */
#include "outputs/state.h"

static bool grant(struct stg_vault *vault, struct stg_blob *blob, uint64_t size)
{
    struct stg_depot *depot = blob->depot;
    uint64_t charge = stg_blob_charge(size);
    uint64_t more = charge - STG_MIN(charge, blob->charge_bytes);
    if (more > 0 && !stg_depot_make_room(vault, depot, more, false))
        return false;
    struct stg_space space = stg_depot_space(vault, depot);
    uint64_t room = stg_space_for_dirty(&space);
    uint64_t extra = stg_grant_extra(size, room - STG_MIN(room, more));
    if (extra > 0 && !stg_depot_make_room(vault, depot, more + extra, false))
        extra = 0;
    blob->waiting_ms = 0;
    blob->granted_bytes = STG_MAX(blob->granted_bytes, charge + extra);
    stg_blob_account(vault, blob);
    return true;
}

enum {
    STOCK_CHANGED = 1, /* whatever the file's time says */
    STOCK_PUBLISH = 2,
    STOCK_LAST = 4,    /* it has no writer left */
    STOCK_UNASKED = 8, /* no view is calling, so this host may have lost its lease long ago */
};

/* Another host may have gone on from the same generation while this node or drive was away, and
 * what it wrote must win. So the very next number is left for what a node finds by itself. */
static uint64_t generation_after(uint64_t last, unsigned how)
{
    return how & STOCK_UNASKED ? last + 1 : stg_blob_next_generation(last + 1);
}

/* Makes the file as it is now a generation, which is a new one if it may have changed. */
static int take_stock(struct stg_vault *vault, struct stg_blob *blob, int fd, unsigned how,
                      struct stg_error *err)
{
    struct stg_blob_record record = blob->record;
    int differs = record.writing ? stg_blob_stamp(fd, &record) : 0;
    if (differs < 0)
        return stg_drive_blame(blob->depot->drive, -differs, "stamp an output's file", err);
    bool changed = record.writing && (how & STOCK_CHANGED || differs || !blob->settled);
    if (changed) {
        record.generation = generation_after(record.generation, how);
        record.synced = record.clean = blob->settled = false;
    }
    record.published |= (how & STOCK_PUBLISH) != 0;
    if (how & STOCK_LAST) {
        record.writing = false;
        blob->granted_bytes = 0;
    }
    if (!changed && record.published == blob->record.published &&
        record.writing == blob->record.writing)
        return 0;
    return stg_blob_save(vault, blob, &record, NULL, err);
}

static int note_writer(struct stg_vault *vault, struct stg_blob *blob, int fd,
                       const struct stg_blob_label *label, struct stg_error *err)
{
    /* The new generation tells the caller that it may not be the only writer. */
    if (!blob->record.writing)
        blob->settled = stg_blob_times_tell(fd);
    else if (take_stock(vault, blob, fd, STOCK_CHANGED, err) < 0)
        return -err->code;
    struct stg_blob_record record = blob->record;
    record.writing = record.authored = true;
    record.used_ms = stg_wall_ms();
    blob->released = blob->seen_unused = false;
    return stg_blob_save(vault, blob, &record, label, err);
}

/* Sets *to_sync if the journal must be synced before the caller may write. */
static int open_write(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                      const struct stg_blob_label *label, struct stg_blob_state *out,
                      struct stg_depot **to_sync, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob;
    if (stg_blob_require(vault, id, generation, &blob, err) < 0)
        return -err->code;
    if (blob->growing)
        return stg_fail(err, ESTALE, NULL, "a later generation of blob %s is arriving",
                        stg_id_text(id).text);
    *to_sync = blob->record.clean || !blob->record.authored ? blob->depot : NULL;
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDWR, err);
    if (fd < 0 || note_writer(vault, blob, fd, label, err) < 0)
        return -err->code;
    grant(vault, blob, blob->record.size);
    *out = stg_blob_state(blob);
    return stg_take_fd(&fd);
}

int stg_vault_open_write(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                         const struct stg_blob_label *label, struct stg_blob_state *out,
                         struct stg_error *err)
{
    struct stg_depot *to_sync = NULL;
    STG_AUTO_CLOSE int fd = open_write(vault, id, generation, label, out, &to_sync, err);
    if (fd < 0 || (to_sync && stg_depot_sync_journal(to_sync, err) < 0))
        return -err->code;
    return stg_take_fd(&fd);
}

static int create(struct stg_vault *vault, const struct stg_id *id, uint64_t expected_bytes,
                  const struct stg_blob_label *label, struct stg_blob_state *out,
                  struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_depot *depot;
    if (stg_blob_find(vault, id))
        return stg_fail(err, EEXIST, NULL, "blob %s exists", stg_id_text(id).text);
    if (stg_vault_admit_blob(vault, err) < 0 ||
        stg_depot_choose(vault, expected_bytes, &depot, err) < 0)
        return -err->code;
    struct stg_blob_record record = { .id = *id,
                                      .generation = stg_blob_next_generation(0),
                                      .used_ms = stg_wall_ms(),
                                      .writing = true,
                                      .authored = true };
    STG_AUTO_CLOSE int fd = stg_depot_create_file(depot, &record, err);
    if (fd < 0)
        return fd;
    int rc = stg_blob_stamp(fd, &record);
    rc = rc < 0
             ? stg_drive_blame(depot->drive, -rc, "stamp an output's file", err)
             : stg_depot_check(depot, stg_journal_save(depot->journal, &record, label, err), err);
    if (rc < 0) {
        stg_depot_remove_file(vault, depot, &record);
        return rc;
    }
    struct stg_blob *blob = stg_blob_add(vault, depot, &record);
    grant(vault, blob, 0);
    *out = stg_blob_state(blob);
    return stg_take_fd(&fd);
}

int stg_vault_create(struct stg_vault *vault, const struct stg_id *id, uint64_t expected_bytes,
                     const struct stg_blob_label *label, struct stg_blob_state *out,
                     struct stg_error *err)
{
    int fd = create(vault, id, expected_bytes, label, out, err);
    /* Ids are random, so this is the same call again. */
    return fd == -EEXIST ? stg_vault_open_write(vault, id, 0, label, out, err) : fd;
}

int stg_vault_grant(struct stg_vault *vault, const struct stg_id *id, uint64_t size,
                    struct stg_blob_state *out, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    for (int64_t began_ms = stg_now_ms();;) {
        struct stg_blob *blob;
        if (stg_blob_require(vault, id, 0, &blob, err) < 0)
            return -err->code;
        if (!blob->record.writing)
            return stg_fail(err, EBADF, NULL, "blob %s is not open for writing",
                            stg_id_text(id).text);
        if (size <= blob->granted_bytes || grant(vault, blob, size)) {
            *out = stg_blob_state(blob);
            return 0;
        }
        uint64_t more = stg_blob_charge(size) - blob->charge_bytes;
        blob->waiting_ms = blob->waiting_ms ? blob->waiting_ms : began_ms;
        if (stg_depot_await_room(vault, blob->depot, size, more, began_ms, blob->waiting_ms, err) <
            0)
            return -err->code;
    }
}

static bool has_writers(const struct stg_blob *blob, int fd)
{
    enum stg_users writers = stg_blob_writers(fd);
    return writers == STG_USERS_UNKNOWN ? !blob->released : writers == STG_USERS_SOME;
}

static void watch(struct stg_vault *vault, struct stg_blob *blob)
{
    struct stg_error err;
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDONLY, &err);
    if (fd < 0 || has_writers(blob, fd))
        return;
    /* A view that has just closed its descriptor is about to say whether it wrote. */
    if (blob->released || blob->seen_unused)
        take_stock(vault, blob, fd,
                   STOCK_UNASKED | STOCK_LAST | (blob->released ? 0 : STOCK_CHANGED), &err);
    else
        blob->seen_unused = true;
}

void stg_depot_watch(struct stg_vault *vault, struct stg_depot *depot, size_t most)
{
    struct stg_blob_queue *writing = &depot->lists[STG_WRITING];
    for (size_t left = STG_MIN(depot->writers, most); left > 0; left--) {
        struct stg_blob *blob = TAILQ_FIRST(writing);
        TAILQ_REMOVE(writing, blob, link);
        TAILQ_INSERT_TAIL(writing, blob, link);
        watch(vault, blob);
    }
}

static int sync_unlocked(struct stg_vault *vault, struct stg_depot *depot, int fd, bool name,
                         struct stg_error *err)
{
    pthread_mutex_unlock(&vault->lock);
    int rc = stg_depot_sync_file(depot, fd, name, err);
    pthread_mutex_lock(&vault->lock);
    return rc;
}

int stg_blob_sync(struct stg_vault *vault, struct stg_blob *blob, int fd, struct stg_error *err)
{
    struct stg_blob_record before = blob->record;
    if (sync_unlocked(vault, blob->depot, fd, !blob->name_synced, err) < 0 ||
        stg_blob_require(vault, &before.id, 0, &blob, err) < 0)
        return -err->code;
    struct stg_blob_record record = blob->record;
    blob->name_synced |= record.serial == before.serial;
    if (record.generation != before.generation || record.synced)
        return 0;
    /* The sync made every mapped page read-only, so the next store changes the file's time. */
    blob->settled = stg_blob_times_tell(fd);
    record.synced = true;
    return stg_blob_save(vault, blob, &record, NULL, err);
}

static int publish(struct stg_vault *vault, const struct stg_id *id, uint32_t flags,
                   struct stg_blob_state *out, struct stg_depot **depot, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob;
    if (stg_blob_require(vault, id, 0, &blob, err) < 0)
        return -err->code;
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDONLY, err);
    if (fd < 0)
        return fd;
    blob->released |= (flags & STG_BLOB_RELEASE) != 0;
    bool last = (flags & STG_BLOB_RELEASE) && !has_writers(blob, fd);
    unsigned how = (flags & STG_BLOB_CHANGED ? STOCK_CHANGED : 0) | (last ? STOCK_LAST : 0);
    if (take_stock(vault, blob, fd, how | STOCK_PUBLISH, err) < 0)
        return -err->code;
    *out = stg_blob_state(blob);
    *depot = blob->depot;
    if (!(flags & STG_BLOB_SYNC) || out->synced)
        return 0;
    out->synced = true;
    return stg_blob_sync(vault, blob, fd, err);
}

int stg_vault_publish(struct stg_vault *vault, const struct stg_id *id, uint32_t flags,
                      struct stg_blob_state *out, struct stg_error *err)
{
    struct stg_depot *depot = NULL;
    int rc = publish(vault, id, flags, out, &depot, err);
    return rc == 0 && (flags & STG_BLOB_SYNC) ? stg_depot_sync_journal(depot, err) : rc;
}

int stg_vault_discard(struct stg_vault *vault, const struct stg_id *id, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob = stg_blob_find(vault, id);
    if (blob && blob->record.published)
        return stg_fail(err, EBUSY, NULL, "blob %s has been published", stg_id_text(id).text);
    return blob ? stg_blob_delete(vault, blob, err) : 0;
}

int stg_vault_note_move(struct stg_vault *vault, const struct stg_blob_move *move,
                        struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    int rc = 0;
    for (struct stg_depot *depot = vault->depots; depot < vault->depots + vault->depot_count;
         depot++) {
        if (!depot->journal || depot->drive->failed)
            continue;
        depot->unsynced = true;
        if (stg_depot_check(depot, stg_journal_add_move(depot->journal, move, err), err) < 0)
            rc = -err->code;
    }
    return rc;
}
