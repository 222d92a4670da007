/* What a vault does unasked: it notices writers that have gone, evicts for datasets, and syncs. */
#include "outputs/state.h"

#define LOOK_MS 200
#define IDLE_MS 3600000
#define WATCHED_MAX 512 /* in one look */
#define SYNC_DELAY_MS 1000

static void forget_all(struct stg_vault *vault, struct stg_depot *depot)
{
    for (int list = 0; list < STG_BLOB_LISTS; list++) {
        while (!TAILQ_EMPTY(&depot->lists[list]))
            stg_blob_forget(vault, TAILQ_FIRST(&depot->lists[list]));
    }
}

static void look_after(struct stg_vault *vault, struct stg_depot *depot, bool watch)
{
    struct stg_error err;
    if (depot->drive->failed)
        forget_all(vault, depot);
    if (depot->drive->failed || !depot->journal)
        return;
    if (watch)
        stg_depot_watch(vault, depot, WATCHED_MAX);
    if (depot->clean_bytes > 0)
        stg_depot_make_room(vault, depot, 0, true);
    stg_depot_check(depot, stg_journal_fold(depot->journal, &err), &err);
    if (depot->unsynced && vault->syncer.count == 0)
        stg_crew_call(&vault->syncer);
}

static void bury(struct stg_vault *vault)
{
    while (vault->dying_count > 0) {
        int fd = vault->dying_fds[--vault->dying_count];
        pthread_mutex_unlock(&vault->lock);
        close(fd);
        pthread_mutex_lock(&vault->lock);
    }
    for (size_t i = 0; i < vault->depot_count; i++)
        vault->depots[i].dying_bytes = 0;
}

void *stg_vault_keeper_run(void *argument)
{
    struct stg_vault *vault = argument;
    STG_LOCKED(&vault->lock);
    for (int64_t watched_ms = stg_now_ms(); !vault->stopping;) {
        bool watch = stg_now_ms() - watched_ms >= LOOK_MS;
        watched_ms = watch ? stg_now_ms() : watched_ms;
        for (size_t i = 0; i < vault->depot_count; i++)
            look_after(vault, &vault->depots[i], watch);
        bury(vault);
        if (!vault->stopping)
            stg_crew_rest(&vault->keeper, &vault->lock,
                          watched_ms + (vault->blob_count > 0 ? LOOK_MS : IDLE_MS));
    }
    return NULL;
}

/* Syncs the blob that has waited longest, and returns whether that worked. */
static bool sync_oldest(struct stg_vault *vault, struct stg_depot *depot)
{
    struct stg_blob_queue *unsynced = &depot->lists[STG_UNSYNCED];
    struct stg_blob *blob = TAILQ_FIRST(unsynced);
    struct stg_error err;
    if (!blob || depot->drive->failed)
        return false;
    TAILQ_REMOVE(unsynced, blob, link);
    TAILQ_INSERT_TAIL(unsynced, blob, link);
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDONLY, &err);
    return (fd >= 0 && stg_blob_sync(vault, blob, fd, &err) == 0) || err.code == ENOENT;
}

void *stg_vault_syncer_run(void *argument)
{
    struct stg_vault *vault = argument;
    STG_LOCKED(&vault->lock);
    for (int64_t due_ms = stg_now_ms() + SYNC_DELAY_MS; !vault->stopping;) {
        bool worked = false;
        for (size_t i = 0; i < vault->depot_count; i++)
            worked |= sync_oldest(vault, &vault->depots[i]);
        if (stg_now_ms() >= due_ms) {
            struct stg_error err;
            pthread_mutex_unlock(&vault->lock);
            stg_vault_sync(vault, &err);
            pthread_mutex_lock(&vault->lock);
            due_ms = stg_now_ms() + SYNC_DELAY_MS;
        } else if (!worked && !vault->stopping) {
            stg_crew_rest(&vault->syncer, &vault->lock, due_ms);
        }
    }
    return NULL;
}
