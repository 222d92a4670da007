/* Starting and stopping a reader. */
#include "read/engine.h"

#include <string.h>

/* What leaves time, within STG_DELAY_MAX_MS, to notice the failure and try elsewhere. */
#define NODE_TIMEOUT_MAX_MS 3900

int stg_worker_start(struct stg_worker *worker, const char *name, void *(*run)(void *),
                     void *argument, struct stg_error *err)
{
    if (worker->running)
        return 0;
    /* The last thread cleared running as the last thing that it did under the lock. */
    stg_worker_join(worker);
    int rc = stg_spawn(&worker->thread, name, run, argument, err);
    worker->running = worker->joinable = rc == 0;
    return rc;
}

void stg_worker_join(struct stg_worker *worker)
{
    if (worker->joinable)
        pthread_join(worker->thread, NULL);
    worker->joinable = false;
}

static int start(struct stg_reader *reader, struct stg_error *err)
{
    const char *node = reader->config->view.node;
    STG_HOLD(&reader->lock);
    if (strcmp(node, "none") != 0) {
        reader->local_socket = stg_config_node_socket(reader->config, node);
        reader->local = stg_peer_named(reader, node);
    }
    stg_peers_refresh(reader);
    int rc = stg_fetcher_new(reader->stores, &reader->direct.fetcher, err);
    if (rc == 0)
        rc = stg_worker_start(&reader->direct.worker, "store", stg_direct_run, reader, err);
    return rc < 0 ? rc : stg_worker_start(&reader->watch, "watch", stg_watch_run, reader, err);
}

int stg_reader_new(const struct stg_config *config, const struct stg_key *key,
                   struct stg_mirror *mirror, struct stg_reader **out, struct stg_error *err)
{
    struct stg_reader *reader = stg_alloc(1, sizeof *reader);
    reader->config = config;
    reader->key = key;
    reader->mirror = mirror;
    reader->stores = stg_stores_new(config);
    reader->host_key = stg_name_key(config->name);
    reader->node_timeout_ms = (int)STG_MIN(config->view.node_timeout_ms, NODE_TIMEOUT_MAX_MS);
    reader->buffers.budget_bytes = config->view.memory_bytes;
    pthread_mutex_init(&reader->lock, NULL);
    pthread_cond_init(&reader->watch_wake, NULL);
    TAILQ_INIT(&reader->starved);
    TAILQ_INIT(&reader->finished);
    TAILQ_INIT(&reader->direct.running);
    stg_queue_init(&reader->direct.queue);
    int rc = start(reader, err);
    if (rc < 0)
        stg_reader_free(reader);
    else
        *out = reader;
    return rc;
}

void stg_reader_reload(struct stg_reader *reader, const struct stg_config *config)
{
    stg_stores_reload(reader->stores, config);
}

static void join_peer(struct stg_peer *peer)
{
    stg_worker_join(&peer->prober);
    for (int kind = 0; kind < STG_LANES; kind++) {
        for (size_t i = 0; i < STG_LANE_WORKERS; i++)
            stg_worker_join(&peer->lanes[kind].workers[i].worker);
    }
}

void stg_reader_stop(struct stg_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    reader->stopping = true;
    struct stg_peer *peers = reader->peers;
    for (struct stg_peer *peer = peers; peer; peer = peer->next) {
        peer->has_suspect = false;
        for (int kind = 0; kind < STG_LANES; kind++)
            stg_lane_recall(&peer->lanes[kind]);
    }
    pthread_cond_signal(&reader->watch_wake);
    if (reader->direct.fetcher)
        stg_fetcher_wake(reader->direct.fetcher);
    stg_reader_deliver(reader);
    pthread_mutex_unlock(&reader->lock);
    stg_worker_join(&reader->watch);
    stg_worker_join(&reader->direct.worker);
    for (struct stg_peer *peer = peers; peer; peer = peer->next)
        join_peer(peer);
}

static void forget_unopened(struct stg_streams *bucket)
{
    for (struct stg_stream *stream = LIST_FIRST(bucket), *next; stream; stream = next) {
        next = LIST_NEXT(stream, in_bucket);
        stg_stream_forget_ahead(stream);
    }
}

void stg_reader_free(struct stg_reader *reader)
{
    if (!reader)
        return;
    stg_reader_stop(reader);
    for (size_t i = 0; i < STG_STREAM_BUCKETS; i++)
        forget_unopened(&reader->streams[i]);
    while (reader->idle_link_count > 0)
        stg_link_close(reader->idle_links[--reader->idle_link_count]);
    stg_fetcher_free(reader->direct.fetcher);
    stg_stores_free(reader->stores);
    stg_peers_free(reader);
    stg_buffers_trim(&reader->buffers, 0);
    free(reader->local_socket);
    free(reader);
}
