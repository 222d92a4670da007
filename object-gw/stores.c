/* stores.c - the configured stores by name, replaced as a whole on reload. */
#include "backend.h"

#include "shardstage/text.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

struct store_set {
    struct stg_gw_store **items;
    size_t count;
};

struct stg_stores {
    pthread_mutex_t lock;
    struct store_set set;
};

static const struct stg_gw_backend *backend_for(const struct stg_store_config *settings)
{
    if (settings->root)
        return &stg_directory_backend;
    return settings->signature == STG_SIGNATURE_V2 ? &stg_libs3_backend : &stg_s3_backend;
}

static struct stg_gw_store *store_new(const struct stg_config *config,
                                      const struct stg_store_config *settings)
{
    struct stg_gw_store *store = stg_alloc(1, sizeof *store);
    store->backend = backend_for(settings);
    store->config = stg_config_hold(config);
    store->settings = settings;
    store->references = 1;
    if (store->backend->open)
        store->state = store->backend->open(store);
    return store;
}

struct stg_gw_store *stg_gw_store_hold(const struct stg_gw_store *store)
{
    struct stg_gw_store *held = (struct stg_gw_store *)store;
    held->references++;
    return held;
}

void stg_gw_store_release(struct stg_gw_store *store)
{
    if (!store || --store->references > 0)
        return;
    if (store->state)
        store->backend->close(store->state);
    stg_config_release(store->config);
    free(store);
}

static void replace_set(struct stg_stores *stores, struct store_set set)
{
    pthread_mutex_lock(&stores->lock);
    struct store_set old = stores->set;
    stores->set = set;
    pthread_mutex_unlock(&stores->lock);
    for (size_t i = 0; i < old.count; i++)
        stg_gw_store_release(old.items[i]);
    free(old.items);
}

void stg_stores_reload(struct stg_stores *stores, const struct stg_config *config)
{
    struct store_set set = { .count = config->store_count };
    set.items = stg_alloc(set.count + 1, sizeof(struct stg_gw_store *));
    for (size_t i = 0; i < set.count; i++)
        set.items[i] = store_new(config, &config->stores[i]);
    replace_set(stores, set);
}

struct stg_stores *stg_stores_new(const struct stg_config *config)
{
    struct stg_stores *stores = stg_alloc(1, sizeof *stores);
    pthread_mutex_init(&stores->lock, NULL);
    stg_stores_reload(stores, config);
    return stores;
}

void stg_stores_free(struct stg_stores *stores)
{
    if (!stores)
        return;
    replace_set(stores, (struct store_set){ 0 });
    pthread_mutex_destroy(&stores->lock);
    free(stores);
}

int stg_store_describe(const struct stg_config *config, const struct stg_store_config *store,
                       char **text, struct stg_error *err)
{
    return backend_for(store)->describe(config, store, text, err);
}

static struct stg_gw_store *hold_by_name(struct stg_stores *stores, const char *name)
{
    struct stg_gw_store *found = NULL;
    pthread_mutex_lock(&stores->lock);
    for (size_t i = 0; i < stores->set.count && !found; i++)
        if (strcmp(stores->set.items[i]->settings->name, name) == 0)
            found = stores->set.items[i];
    if (found)
        found->references++;
    pthread_mutex_unlock(&stores->lock);
    return found;
}

int stg_gw_store_acquire(struct stg_stores *stores, const char *name, const char *url,
                         struct stg_gw_store **out, struct stg_error *err)
{
    STG_AUTO(stg_gw_store_releasep) struct stg_gw_store *store = hold_by_name(stores, name);
    if (!store)
        return stg_fail(err, EINVAL, "add a [store NAME] section to the configuration",
                        "store '%s' is not configured", name);
    if (!stg_starts_with(url, store->backend->scheme))
        return stg_fail(err, EINVAL, "choose another store with --store",
                        "store '%s' holds %s URLs, not %s", name, store->backend->scheme, url);
    *out = STG_TAKE(store);
    return 0;
}

int stg_gw_survey_check(const struct stg_gw_survey *survey, struct stg_error *err)
{
    const _Atomic bool *cancelled = survey->listing->cancelled;
    if (cancelled && *cancelled)
        return stg_fail(err, ECANCELED, NULL, "the listing was cancelled");
    return 0;
}
