#include "work/upkeep.h"

#include "catalog/claims.h"
#include "catalog/space.h"
#include "catalog/verdicts.h"
#include "policy/blobs.h"
#include "shardstage/system.h"
#include "timer.h"
#include "work/admission.h"
#include "work/listing.h"
#include "work/quotas.h"

#define RETRY_INTERVAL_MS 3000
#define PINS_PAUSE_MAX_MS 600000
#define STRAY_MS (INT64_C(365) * 24 * 3600 * 1000)

struct stg_upkeep {
    struct stg_service *service;
    struct event *timer;
    size_t next_chore;
    bool demoting;
    bool room_changed;
    int64_t retry_ms;
    bool pins_due;
    int64_t pins_ms;
    int64_t pins_pause_ms;
    int64_t rebalanced; /* the last object that a rebalancing has seen; -1 if none is running */
};

/* A chore does one batch, and returns whether it found anything to do. */

static bool release_evicted(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    (void)upkeep;
    struct stg_db *db = batch->catalog->db;
    int64_t version = stg_db_number(db, "SELECT id FROM versions WHERE goal < kept");
    int64_t left = stg_db_number(db, "SELECT kept - goal FROM versions WHERE id = ?", version);
    for (; left > 0 && !stg_batch_full(batch); left--)
        stg_space_release(batch, version);
    return version != 0;
}

static void settle_node(struct stg_batch *batch, struct stg_node *node)
{
    struct stg_catalog *catalog = batch->catalog;
    if (node->unsettled == 0)
        stg_turns_reset(&catalog->cluster);
    STG_AUTO_NUMBERS objects = stg_db_numbers(
        catalog->db,
        "SELECT object FROM holdings WHERE node = ? AND object > ? ORDER BY object LIMIT ?",
        node->id, node->unsettled, STG_BATCH);
    size_t settled = 0;
    while (settled < objects.count && stg_space_settle(batch, objects.items[settled]))
        node->unsettled = objects.items[settled++];
    node->dirty = true;
    if (settled == objects.count && settled < STG_BATCH) {
        node->unsettled = -1;
        catalog->changes |= STG_CHANGED_ORDERS | STG_CHANGED_PROGRESS;
    }
}

static bool settle_nodes(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    (void)upkeep;
    const struct stg_cluster *cluster = &batch->catalog->cluster;
    bool found = false;
    for (size_t i = 0; i < cluster->count && !stg_batch_full(batch); i++) {
        if (cluster->nodes[i]->unsettled >= 0) {
            settle_node(batch, cluster->nodes[i]);
            found = true;
        }
    }
    return found;
}

static bool settle_version(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    (void)upkeep;
    struct stg_db *db = batch->catalog->db;
    int64_t version =
        stg_db_number(db, "SELECT id FROM versions WHERE unsettled IS NOT NULL AND goal <= kept");
    if (!version)
        return false;
    int64_t first = stg_db_number(db, "SELECT unsettled FROM versions WHERE id = ?", version);
    int64_t next = first + STG_BATCH;
    if (first == 0)
        stg_turns_reset(&batch->catalog->cluster);
    STG_AUTO_NUMBERS entries =
        stg_db_numbers(db,
                       "SELECT entry FROM files f CROSS JOIN objects o ON o.id = f.object WHERE"
                       " version = ? AND entry >= ? AND entry < ? AND status != ? ORDER BY entry",
                       version, first, next, STG_IDLE);
    for (size_t i = 0; i < entries.count && entries.items[i] < next; i++)
        if (!stg_space_settle(batch, stg_space_object(batch->catalog, version, entries.items[i])))
            next = entries.items[i];
    stg_db_run(db, "UPDATE versions SET unsettled = iif(?1 < entries, ?1, NULL) WHERE id = ?2",
               next, version);
    batch->catalog->changes |= STG_CHANGED_PROGRESS;
    return true;
}

/* After a change of nodes or space: mirrors, what is short of copies, and draining nodes. */
static bool retry_unplaced(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    struct stg_catalog *catalog = batch->catalog;
    if (!upkeep->room_changed || stg_now_ms() < upkeep->retry_ms)
        return false;
    upkeep->room_changed = false;
    int64_t due = stg_db_run(
        catalog->db,
        "UPDATE versions SET unsettled = 0 WHERE kept > 0 AND unsettled IS NULL AND (layout = ? OR"
        " id IN (SELECT version FROM tallies WHERE reserved AND files > 0 AND status IN (?, ?)))",
        STG_MIRRORED, STG_STALLED, STG_DEGRADED);
    for (size_t i = 0; i < catalog->cluster.count; i++) {
        struct stg_node *node = catalog->cluster.nodes[i];
        if (node->draining && node->unsettled < 0 && stg_node_usage(node).reserved_bytes > 0) {
            node->unsettled = 0;
            node->dirty = true;
            due++;
        }
    }
    if (due > 0)
        upkeep->retry_ms = stg_now_ms() + RETRY_INTERVAL_MS;
    return due > 0;
}

static bool demote(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    const struct stg_orchestrator_config *config = &upkeep->service->config->orchestrator;
    const struct stg_cluster *cluster = &batch->catalog->cluster;
    upkeep->demoting |= stg_cluster_excess(cluster, config->high_watermark) > 0;
    batch->spare_staging = true;
    while (upkeep->demoting && !stg_batch_full(batch))
        upkeep->demoting =
            stg_cluster_excess(cluster, config->low_watermark) > 0 && stg_space_trim(batch);
    while (!stg_batch_full(batch) && stg_writers_need_room(cluster) && stg_space_trim(batch))
        continue;
    return batch->done > 0;
}

static void advance_shares(const struct stg_cluster *cluster, enum stg_node_share from,
                           enum stg_node_share to)
{
    for (size_t i = 0; i < cluster->count; i++) {
        if (cluster->nodes[i]->share == from) {
            cluster->nodes[i]->share = to;
            cluster->nodes[i]->dirty = true;
        }
    }
}

/* It waits until every node is accounted for, or it would move data that is about to return. */
static bool begin_rebalancing(struct stg_upkeep *upkeep, const struct stg_cluster *cluster)
{
    bool due = false;
    for (size_t i = 0; i < cluster->count; i++) {
        const struct stg_node *node = cluster->nodes[i];
        if (node->unsettled >= 0 || (node->health == STG_DOWN && !node->draining))
            return false;
        due |= node->share != STG_PART_GIVEN;
    }
    bool moving =
        due && upkeep->service->config->orchestrator.rebalance && stg_rebalance_begin(cluster);
    advance_shares(cluster, STG_PART_DUE, STG_PART_MOVING);
    if (!moving)
        advance_shares(cluster, STG_PART_MOVING, STG_PART_GIVEN);
    return moving;
}

static bool rebalance(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    struct stg_catalog *catalog = batch->catalog;
    if (upkeep->rebalanced < 0 && !begin_rebalancing(upkeep, &catalog->cluster))
        return false;
    STG_AUTO_NUMBERS objects = stg_db_numbers(
        catalog->db,
        "SELECT DISTINCT object FROM holdings WHERE object > ? ORDER BY object LIMIT ?",
        upkeep->rebalanced, STG_BATCH);
    for (size_t i = 0; i < objects.count && !stg_batch_full(batch); i++) {
        upkeep->rebalanced = objects.items[i];
        struct stg_record *record = stg_batch_load(batch, objects.items[i]);
        if (!record)
            continue;
        stg_ledger_place(catalog, record);
        stg_rebalance(&catalog->cluster, &record->placement);
        stg_ledger_save(catalog, record);
    }
    if (objects.count == 0) {
        upkeep->rebalanced = -1;
        advance_shares(&catalog->cluster, STG_PART_MOVING, STG_PART_GIVEN);
    }
    return true;
}

static void sweep_version(struct stg_catalog *catalog, int64_t version)
{
    struct stg_db *db = catalog->db;
    STG_AUTO_NUMBERS objects =
        stg_db_numbers(db,
                       "DELETE FROM files WHERE version = ?1 AND entry <"
                       " (SELECT min(entry) FROM files WHERE version = ?1) + ?2 RETURNING object",
                       version, STG_BATCH);
    for (size_t i = 0; i < objects.count; i++)
        stg_ledger_forget(catalog, objects.items[i]);
    if (objects.count > 0)
        return;
    stg_verdicts_forget_version(catalog, version);
    stg_db_run(db, "DELETE FROM skipped WHERE version = ?", version);
    stg_db_run(db, "DELETE FROM tallies WHERE version = ?", version);
    stg_db_run(db, "DELETE FROM mirrors WHERE version = ?", version);
    stg_db_run(db, "DELETE FROM overlaps WHERE version = ?1 OR other = ?1", version);
    stg_db_run(db, "DELETE FROM opens WHERE version = ?", version);
    stg_db_run(db, "DELETE FROM versions WHERE id = ?", version);
}

/* Deletes the rows of versions that were removed, or whose import never ended. */
static bool sweep(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    STG_AUTO_NUMBERS versions =
        stg_db_numbers(batch->catalog->db, "SELECT id FROM versions WHERE dataset IS NULL"
                                           " AND kept = 0 AND unsettled IS NULL");
    for (size_t i = 0; i < versions.count; i++) {
        if (!stg_listings_import(upkeep->service->listings, versions.items[i])) {
            sweep_version(batch->catalog, versions.items[i]);
            return true;
        }
    }
    return false;
}

static bool forget_strays(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    (void)upkeep;
    STG_AUTO_NUMBERS objects =
        stg_db_numbers(batch->catalog->db,
                       "UPDATE objects SET strayed = NULL WHERE id IN"
                       " (SELECT id FROM objects WHERE strayed < ? LIMIT ?) RETURNING id",
                       stg_wall_ms() - STRAY_MS, STG_BATCH);
    for (size_t i = 0; i < objects.count; i++)
        stg_ledger_forget(batch->catalog, objects.items[i]);
    return objects.count > 0;
}

/* For a refresh that found no room or quota, or that a restart cut short. */
static bool admit_for_pins(struct stg_upkeep *upkeep, struct stg_batch *batch)
{
    if (!upkeep->pins_due || stg_now_ms() < upkeep->pins_ms)
        return false;
    upkeep->pins_due = false;
    stg_quota_release_pins(upkeep->service);
    STG_AUTO_NUMBERS versions =
        stg_db_numbers(batch->catalog->db,
                       "SELECT DISTINCT n.id FROM pins p CROSS JOIN versions v ON v.id = p.version"
                       " JOIN newest n ON n.dataset = v.dataset"
                       " WHERE p.follows AND NOT p.held"
                       " AND n.id != v.id AND n.kept < n.entries AND n.goal <= n.kept");
    for (size_t i = 0; i < versions.count; i++) {
        const struct stg_admission request = {
            .version = versions.items[i],
            .partial = stg_pins_all_partial(batch->catalog, versions.items[i]),
            .for_pins = true,
        };
        stg_admit(upkeep->service, NULL, &request, NULL);
    }
    upkeep->pins_pause_ms =
        versions.count > 0 ? STG_MIN(2 * upkeep->pins_pause_ms + 1000, PINS_PAUSE_MAX_MS) : 0;
    upkeep->pins_ms = stg_now_ms() + upkeep->pins_pause_ms;
    return versions.count > 0;
}

static bool (*const chores[])(struct stg_upkeep *upkeep, struct stg_batch *batch) = {
    release_evicted, settle_nodes, settle_version, retry_unplaced, demote,
    rebalance,       sweep,        forget_strays,  admit_for_pins,
};

/* Chores take turns, so that a long one holds up no other. After a failure the clock wakes it. */
static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_upkeep *upkeep = context;
    struct stg_catalog *catalog = upkeep->service->catalog;
    stg_catalog_begin(catalog, false);
    for (size_t i = 0; i < STG_COUNT(chores); i++) {
        struct stg_batch batch = { .catalog = catalog };
        if (chores[upkeep->next_chore++ % STG_COUNT(chores)](upkeep, &batch)) {
            catalog->changes |= STG_CHANGED_WORK;
            break;
        }
    }
    struct stg_error logged;
    stg_service_finish(upkeep->service, 0, &logged);
}

struct stg_upkeep *stg_upkeep_new(struct stg_service *service)
{
    struct stg_upkeep *upkeep = stg_alloc(1, sizeof *upkeep);
    upkeep->service = service;
    upkeep->timer = stg_timer_new(service->base, on_turn, upkeep);
    upkeep->rebalanced = -1;
    return upkeep;
}

void stg_upkeep_free(struct stg_upkeep *upkeep)
{
    if (upkeep)
        event_free(upkeep->timer);
    free(upkeep);
}

void stg_upkeep_wake(struct stg_upkeep *upkeep)
{
    if (!evtimer_pending(upkeep->timer, NULL))
        stg_timer_set(upkeep->timer, 0);
}

void stg_upkeep_room_changed(struct stg_upkeep *upkeep)
{
    upkeep->room_changed = upkeep->pins_due = true;
}
