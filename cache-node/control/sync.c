#include "control/sync.h"

#include "base/metrics.h"
#include "base/threads.h"
#include "control/calls.h"
#include "control/describe.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <string.h>

#define PROTOCOL 1
#define REPORTS_MAX 4096
#define ORDERS_MAX 4096
/* Enough to keep the fetches busy between two calls, and little enough that an urgent dataset
 * is not long behind what the node has already taken. */
#define BACKLOG_BYTES (4 * STG_GIB)
#define HOLD_MS 1000
#define BUSY_POLL_MS 200
#define CALL_TIMEOUT_MS 15000
#define ROOM_POLL_MS 20

enum inventory_phase { INVENTORY_NONE, INVENTORY_FIRST, INVENTORY_REST };

struct stg_sync {
    struct stg_sync_setup node;
    pthread_t thread;
    struct stg_caller caller;
    char host[64];
    int64_t started_ms;
    _Atomic int64_t reserve_percent;
    enum inventory_phase phase;
    struct stg_inventory inventory;
};

static void add_inventory(struct stg_sync *sync, json_t *body, size_t room)
{
    if (sync->phase == INVENTORY_FIRST)
        sync->inventory = (struct stg_inventory){ 0 };
    stg_describe_inventory(sync->node.shelf, &sync->inventory, room,
                           json_object_get(body, "reports"));
    const char *mark = "first";
    if (sync->phase == INVENTORY_REST)
        mark = sync->inventory.drive < sync->node.shelf->count ? "more" : "done";
    json_object_set_new(body, "inventory", json_string(mark));
    sync->phase = strcmp(mark, "done") == 0 ? INVENTORY_NONE : INVENTORY_REST;
}

static json_t *describe_users(struct stg_stager *stager)
{
    STG_AUTO_FREE struct stg_backlog *users = NULL;
    size_t count = stg_stager_users(stager, &users);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{s:I, s:I, s:I}", "user", (json_int_t)users[i].user,
                                              "orders", (json_int_t)users[i].objects, "bytes",
                                              (json_int_t)users[i].staging_bytes));
    return list;
}

static void add_room(const struct stg_sync *sync, json_t *body)
{
    struct stg_backlog backlog = stg_stager_backlog(sync->node.stager);
    size_t unsent = stg_reports_count(sync->node.reports);
    size_t taken = STG_MIN(backlog.objects + unsent, ORDERS_MAX);
    uint64_t room_bytes = BACKLOG_BYTES - STG_MIN(backlog.staging_bytes, BACKLOG_BYTES);
    /* A held call cannot carry a report, so only an idle node lets the orchestrator hold it. */
    bool idle = taken == 0 && sync->phase == INVENTORY_NONE;
    json_object_set_new(body, "room", json_integer(ORDERS_MAX - (json_int_t)taken));
    json_object_set_new(body, "room_bytes", json_integer((json_int_t)room_bytes));
    json_object_set_new(body, "users", describe_users(sync->node.stager));
    json_object_set_new(body, "wait_ms", json_integer(idle ? HOLD_MS : 0));
}

static json_t *describe_traffic(const struct stg_sync *sync)
{
    const struct stg_node_metrics *counts = &stg_node_metrics;
    return json_pack("{s:I, s:I, s:I, s:I}", "age_ms",
                     (json_int_t)(stg_now_ms() - sync->started_ms), "staged_bytes",
                     (json_int_t)(counts->fetched_bytes[STG_FETCH_PEER].value +
                                  counts->fetched_bytes[STG_FETCH_STORE].value),
                     "served_bytes",
                     (json_int_t)(counts->served_bytes[STG_FOR_READER].value +
                                  counts->served_bytes[STG_FOR_PEER].value),
                     "uploaded_bytes", (json_int_t)counts->uploaded_bytes.value);
}

static json_t *compose(struct stg_sync *sync, const struct stg_report_list *taken)
{
    const struct stg_sync_setup *node = &sync->node;
    json_t *reports = json_array();
    const struct stg_report *report;
    TAILQ_FOREACH (report, taken, link)
        json_array_append_new(reports, stg_describe_report(node->shelf, report));
    json_t *body = json_pack(
        "{s:i, s:I, s:I, s:o, s:o, s:o, s:s, s:o, s:o}", "protocol", PROTOCOL, "boot",
        (json_int_t)sync->caller.boot, "session", (json_int_t)sync->caller.session, "address",
        stg_json_from_text(node->address), "host", stg_json_from_text(sync->host), "rack",
        stg_json_from_text(node->config->cache.rack), "io",
        node->shelf->uring ? "io_uring" : "plain", "drives",
        stg_describe_drives(node->shelf, sync->reserve_percent), "reports", reports);
    if (sync->phase != INVENTORY_NONE)
        add_inventory(sync, body, REPORTS_MAX - json_array_size(reports));
    add_room(sync, body);
    json_object_set_new(body, "traffic", describe_traffic(sync));
    return body;
}

static void refuse(struct stg_sync *sync, const json_t *order, const struct stg_error *error)
{
    struct stg_id id;
    stg_log_limited(&sync->caller.log, "%s", error->cause);
    if (stg_id_parse(stg_json_string(order, "id"), &id))
        stg_reports_end_order(sync->node.reports, &id, stg_json_int(order, "order"), error, NULL);
}

static void take_orders(struct stg_sync *sync, const json_t *list)
{
    STG_AUTO_FREE struct stg_order **orders = stg_alloc(json_array_size(list) + 1, sizeof *orders);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct stg_error error;
        if (stg_order_parse(json_array_get(list, i), &orders[count], &error) < 0)
            refuse(sync, json_array_get(list, i), &error);
        else
            count++;
    }
    stg_stager_submit(sync->node.stager, orders, count);
}

/* Whether the next call should follow at once. */
static bool call(struct stg_sync *sync)
{
    struct stg_reports *reports = sync->node.reports;
    if (stg_reports_take_inventory_wish(reports))
        sync->phase = INVENTORY_FIRST;
    bool lists_inventory = sync->phase != INVENTORY_NONE;
    struct stg_report_list taken;
    stg_reports_take(reports, REPORTS_MAX, &taken);
    STG_AUTO_JSON json_t *body = compose(sync, &taken);
    STG_AUTO_JSON json_t *reply = NULL;
    bool answered = stg_caller_post(&sync->caller, body, CALL_TIMEOUT_MS, &reply);
    stg_reports_settle(reports, &taken, answered);
    if (answered ? stg_json_bool(reply, "inventory") && !lists_inventory : lists_inventory)
        sync->phase = INVENTORY_FIRST;
    if (!answered)
        return true;
    const json_t *orders = json_object_get(reply, "orders");
    take_orders(sync, orders);
    if (sync->phase == INVENTORY_NONE && stg_stager_backlog(sync->node.stager).objects > 0)
        stg_sleep_ms(STG_MIN(STG_MAX(stg_json_int(reply, "pause_ms"), 0), HOLD_MS / 2));
    return sync->phase != INVENTORY_NONE || json_array_size(orders) > 0 ||
           stg_json_int(body, "wait_ms") > 0;
}

/* Orders that only drop ignore `room`, so it is for the node not to ask for more of them. */
static void await_room(struct stg_sync *sync)
{
    int64_t deadline_ms = stg_now_ms() + HOLD_MS / 2;
    while (stg_stager_backlog(sync->node.stager).objects > 2 * ORDERS_MAX &&
           stg_now_ms() < deadline_ms)
        stg_sleep_ms(ROOM_POLL_MS);
}

static void *run(void *argument)
{
    struct stg_sync *sync = argument;
    while (!sync->caller.stopping) {
        if (!call(sync))
            stg_reports_wait(sync->node.reports, stg_now_ms() + BUSY_POLL_MS);
        await_room(sync);
    }
    return NULL;
}

struct stg_sync *stg_sync_start(const struct stg_sync_setup *setup)
{
    struct stg_sync *sync = stg_alloc(1, sizeof *sync);
    sync->node = *setup;
    stg_host_name(sync->host);
    sync->started_ms = stg_now_ms();
    stg_sync_reload(sync, &setup->config->cache);
    sync->phase = INVENTORY_FIRST;
    stg_caller_init(&sync->caller, setup->config, setup->key, "sync");
    sync->thread = stg_thread_start("sync", run, sync);
    return sync;
}

void stg_sync_reload(struct stg_sync *sync, const struct stg_cache_config *config)
{
    sync->reserve_percent = config->output_reserve;
}

void stg_sync_stop(struct stg_sync *sync)
{
    if (!sync)
        return;
    sync->caller.stopping = true;
    pthread_join(sync->thread, NULL);
    stg_caller_clear(&sync->caller);
    free(sync);
}
