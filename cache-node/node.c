#include "node.h"

#include "control/sync.h"
#include "exposition.h"
#include "health/health.h"
#include "outputs/orders/liaison.h"
#include "serve/server.h"
#include "shardstage/log.h"
#include "shardstage/term.h"

struct stg_node {
    struct stg_reports *reports;
    struct stg_shelf shelf;
    struct stg_vault *vault;
    struct stg_server *server;
    struct stg_stager *stager;
    struct stg_sync *sync;
    struct stg_health *health;
    struct stg_agenda *agenda;
    struct stg_liaison *liaison;
    struct stg_metrics_server *metrics;
};

STG_DEFINE_AUTO(struct stg_node *, stg_node_stop)

static void on_damage(void *reports, const struct stg_id *id, uint64_t stripes)
{
    stg_reports_add(reports, id, stripes);
}

static void on_drive_failure(void *reports)
{
    stg_reports_want_inventory(reports);
}

static void keep_term(const struct stg_shelf *shelf, const struct stg_key *key)
{
    STG_AUTO(stg_strings_clear) struct stg_strings paths = { 0 };
    for (size_t i = 0; i < shelf->count; i++) {
        STG_AUTO_FREE char *path = stg_format("%s/shardstage-drive.term", shelf->drives[i].path);
        if (!shelf->drives[i].failed)
            stg_strings_add(&paths, path);
    }
    stg_witness_keep_in(&paths, key);
}

static bool collect(void *context, struct stg_exposition *out)
{
    const struct stg_node *node = context;
    stg_node_expose(out, &node->shelf, node->stager, node->vault);
    return true;
}

int stg_node_start(const struct stg_config *config, const struct stg_key *key,
                   struct stg_node **out, struct stg_error *err)
{
    STG_AUTO(stg_node_stopp) struct stg_node *node = stg_alloc(1, sizeof *node);
    node->reports = stg_reports_new();
    struct stg_drive_watcher watcher = { on_damage, on_drive_failure, node->reports };
    if (stg_shelf_open(&node->shelf, &config->cache, &watcher, err) < 0 ||
        stg_vault_open(config, &node->shelf, &node->vault, err) < 0 ||
        stg_server_new(config, key, &node->server, err) < 0 ||
        stg_stager_start(config, key, &node->shelf, node->reports, &node->stager, err) < 0)
        return -err->code;
    keep_term(&node->shelf, key);
    stg_server_start(node->server, &node->shelf, node->stager, node->vault);
    const struct stg_metrics_setup metrics = { .config = config,
                                               .daemon = "cache",
                                               .address = config->cache.metrics_listen,
                                               .collect = collect,
                                               .context = node };
    if (stg_metrics_serve(&metrics, &node->metrics, err) < 0)
        return -err->code;
    node->health = stg_health_start(&config->cache, &node->shelf, node->stager);
    node->sync = stg_sync_start(&(struct stg_sync_setup){
        config, key, stg_server_address(node->server), &node->shelf, node->stager, node->reports });
    node->agenda = stg_agenda_start(config, key, node->vault, node->stager);
    node->liaison = stg_liaison_start(config, key, node->vault, node->agenda);
    stg_log(STG_LOG_INFO, "serving at %s with %s", stg_server_address(node->server),
            node->shelf.uring ? "io_uring" : "plain I/O");
    *out = STG_TAKE(node);
    return 0;
}

void stg_node_reload(struct stg_node *node, const struct stg_config *config)
{
    stg_stager_reload(node->stager, config);
    stg_health_reload(node->health, &config->cache);
    stg_vault_reload(node->vault, config);
    stg_sync_reload(node->sync, &config->cache);
    stg_agenda_reload(node->agenda, config);
    stg_server_reload(node->server, config);
}

void stg_node_stop(struct stg_node *node)
{
    /* First, so that the orchestrator does not hear of orders that fail only because we stop. */
    stg_liaison_interrupt(node->liaison);
    stg_sync_stop(node->sync);
    stg_metrics_stop(node->metrics);
    stg_health_stop(node->health);
    stg_liaison_stop(node->liaison);
    stg_agenda_stop(node->agenda);
    if (node->stager) {
        stg_server_stop(node->server);
        stg_stager_stop(node->stager);
        stg_vault_stop(node->vault);
    }
    stg_server_free(node->server);
    if (node->stager)
        stg_stager_free(node->stager);
    stg_vault_close(node->vault);
    stg_shelf_close(&node->shelf);
    stg_reports_free(node->reports);
    free(node);
}
