/* Opening and closing a vault. */
#include "outputs/state.h"

#define RESTORERS_MAX 16

STG_DEFINE_AUTO(struct stg_vault *, stg_vault_close)

static void take_limits(struct stg_vault *vault, const struct stg_cache_config *config)
{
    STG_LOCKED(&vault->lock);
    vault->share_percent = config->output_share;
    vault->reserve_percent = config->output_reserve;
    vault->wait_ms = config->output_wait_ms;
    if (!vault->stopping)
        vault->restorers.limit = STG_MIN((config->fetches + 1) / 2, RESTORERS_MAX);
    pthread_cond_broadcast(&vault->room_freed);
}

static struct stg_vault *make(const struct stg_config *config, struct stg_shelf *shelf)
{
    struct stg_vault *vault = stg_alloc(1, sizeof *vault);
    *vault = (struct stg_vault){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stores = stg_stores_new(config),
        .depots = stg_alloc(shelf->count, sizeof *vault->depots),
        .depot_count = shelf->count,
        .news = STAILQ_HEAD_INITIALIZER(vault->news),
        .restores = TAILQ_HEAD_INITIALIZER(vault->restores),
        .keeper = { "blob-keeper", stg_vault_keeper_run, vault, 1 },
        .syncer = { "blob-syncer", stg_vault_syncer_run, vault, 1 },
        .restorers = { "restorer", stg_restorer_run, vault, 1 },
    };
    for (size_t i = 0; i < shelf->count; i++) {
        vault->depots[i] = (struct stg_depot){ .drive = &shelf->drives[i], .dir_fd = -1 };
        for (int list = 0; list < STG_BLOB_LISTS; list++)
            TAILQ_INIT(&vault->depots[i].lists[list]);
    }
    take_limits(vault, &config->cache);
    return vault;
}

/* Any failure but a newer format costs only that drive. */
static int load(struct stg_vault *vault, const struct stg_drive_list *drives, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    for (size_t i = 0; i < vault->depot_count; i++) {
        struct stg_depot *depot = &vault->depots[i];
        if (stg_depot_load(vault, depot, err) == -EPROTONOSUPPORT)
            return -EPROTONOSUPPORT;
        if (drives->items[i].size_bytes == 0) /* half of what would be free with no cache */
            depot->drive->capacity_bytes += (depot->dirty_bytes + depot->clean_bytes) / 2;
    }
    /* Only now, or a new generation would let a stale blob win over its twin on a later drive. */
    for (size_t i = 0; i < vault->depot_count; i++) {
        if (!vault->depots[i].drive->failed)
            stg_depot_watch(vault, &vault->depots[i], SIZE_MAX);
    }
    return 0;
}

int stg_vault_open(const struct stg_config *config, struct stg_shelf *shelf, struct stg_vault **out,
                   struct stg_error *err)
{
    STG_AUTO(stg_vault_closep) struct stg_vault *vault = make(config, shelf);
    int rc = load(vault, &config->cache.drives, err);
    if (rc == 0)
        *out = STG_TAKE(vault);
    return rc;
}

void stg_vault_reload(struct stg_vault *vault, const struct stg_config *config)
{
    stg_stores_reload(vault->stores, config);
    take_limits(vault, &config->cache);
}

struct stg_stores *stg_vault_stores(struct stg_vault *vault)
{
    return vault->stores;
}

void stg_vault_stop(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    vault->stopping = true;
    stg_crew_dismiss(&vault->keeper);
    stg_crew_dismiss(&vault->syncer);
    stg_crew_dismiss(&vault->restorers);
    pthread_cond_broadcast(&vault->room_freed);
    pthread_cond_broadcast(&vault->restored);
    stg_news_nudge(vault);
}

void stg_vault_close(struct stg_vault *vault)
{
    if (!vault)
        return;
    stg_vault_stop(vault);
    stg_crew_join(&vault->restorers);
    stg_crew_join(&vault->syncer);
    stg_crew_join(&vault->keeper);
    for (size_t i = 0; i < vault->dying_count; i++)
        close(vault->dying_fds[i]);
    for (size_t i = 0; i < vault->depot_count; i++)
        stg_depot_close(&vault->depots[i]);
    tdestroy(vault->blobs, free);
    stg_news_clear(vault);
    stg_stores_free(vault->stores);
    free(vault->depots);
    free(vault);
}
