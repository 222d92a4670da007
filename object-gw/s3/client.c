#include "s3/client.h"

#include "s3/retry.h"
#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <pthread.h>
#include <string.h>

#define SETTINGS_FRESH_MS 1000
/* A tool that renews credentials in place leaves the file empty for a moment. */
#define SETTINGS_GRACE_MS 3000
#define BUCKETS_MAX 64

struct bucket {
    char *url; /* "s3://bucket/" */
    struct stg_s3_region region;
};

struct stg_s3_client {
    const struct stg_gw_store *store;
    struct stg_s3_keyring *keyring;
    _Atomic int64_t skew_s;
    pthread_mutex_t lock;
    struct stg_s3_budget budget;
    struct stg_s3_settings *settings;
    int64_t loaded_ms;
    struct bucket buckets[BUCKETS_MAX];
    size_t buckets_learnt;
};

void *stg_s3_client_new(const struct stg_gw_store *store)
{
    struct stg_s3_client *client = stg_alloc(1, sizeof *client);
    client->store = store;
    client->keyring = stg_s3_keyring_new(store);
    pthread_mutex_init(&client->lock, NULL);
    return client;
}

void stg_s3_client_free(void *state)
{
    struct stg_s3_client *client = state;
    stg_s3_keyring_free(client->keyring);
    for (size_t i = 0; i < BUCKETS_MAX; i++)
        free(client->buckets[i].url);
    stg_s3_settings_release(client->settings);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

static int refresh(struct stg_s3_client *client, bool fresh, struct stg_error *err)
{
    int64_t now_ms = stg_now_ms(), age_ms = now_ms - client->loaded_ms;
    if (client->settings && !fresh && age_ms < SETTINGS_FRESH_MS)
        return 0;
    struct stg_s3_settings *settings = NULL;
    int rc = stg_s3_settings_load(client->store->config, client->store->settings, &settings, err);
    if (rc < 0)
        return client->settings && age_ms < SETTINGS_GRACE_MS ? 0 : rc;
    stg_s3_settings_release(client->settings);
    client->settings = settings;
    client->loaded_ms = now_ms;
    return 0;
}

int stg_s3_client_settings(struct stg_s3_client *client, bool fresh, struct stg_s3_settings **out,
                           struct stg_error *err)
{
    pthread_mutex_lock(&client->lock);
    int rc = refresh(client, fresh, err);
    if (rc == 0)
        *out = stg_s3_settings_hold(client->settings);
    pthread_mutex_unlock(&client->lock);
    return rc;
}

struct stg_s3_keyring *stg_s3_client_keyring(const struct stg_s3_client *client)
{
    return client->keyring;
}

bool stg_s3_client_spend_retry(struct stg_s3_client *client)
{
    STG_HOLD(&client->lock);
    return stg_s3_budget_spend(&client->budget, stg_now_ms());
}

void stg_s3_client_note_success(struct stg_s3_client *client)
{
    STG_HOLD(&client->lock);
    stg_s3_budget_earn(&client->budget);
}

static struct bucket *find_bucket(struct stg_s3_client *client, const char *url)
{
    for (size_t i = 0; i < BUCKETS_MAX && client->buckets[i].url; i++)
        if (strncmp(url, client->buckets[i].url, strlen(client->buckets[i].url)) == 0)
            return &client->buckets[i];
    return NULL;
}

void stg_s3_client_region(struct stg_s3_client *client, const char *url,
                          struct stg_s3_region *region)
{
    pthread_mutex_lock(&client->lock);
    const struct bucket *bucket = find_bucket(client, url);
    if (bucket)
        *region = bucket->region;
    pthread_mutex_unlock(&client->lock);
}

void stg_s3_client_learn_region(struct stg_s3_client *client, const char *url,
                                const struct stg_s3_region *region)
{
    pthread_mutex_lock(&client->lock);
    struct bucket *bucket = find_bucket(client, url);
    if (!bucket) {
        bucket = &client->buckets[client->buckets_learnt++ % BUCKETS_MAX];
        free(bucket->url);
        bucket->url = stg_format("%.*s", (int)(stg_s3_key(url) - url), url);
    }
    bucket->region = *region;
    pthread_mutex_unlock(&client->lock);
}

int64_t stg_s3_client_time(const struct stg_s3_client *client)
{
    return stg_wall_ms() / 1000 + client->skew_s;
}

void stg_s3_client_learn_time(struct stg_s3_client *client, int64_t time_s)
{
    client->skew_s = time_s - stg_wall_ms() / 1000;
}
