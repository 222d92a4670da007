/* A cache node's one call: its heartbeat, its reports and its orders. */
#include "routes/routes.h"

#include "catalog/roster.h"
#include "dashboard/history.h"
#include "shardstage/names.h"
#include "shardstage/system.h"
#include "tenure/tenure.h"
#include "work/orders.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define PROTOCOL 1
#define HOLD_MAX_MS 1000
#define PAUSE_MAX_MS 500 /* half of the least node_timeout */
#define DRIVES_MAX 256

/* Empty text is NULL. Returns whether it changed. */
static bool assign(char **field, const char *text)
{
    if (strcmp(*field ? *field : "", text) == 0)
        return false;
    free(*field);
    *field = *text ? stg_copy(text) : NULL;
    return true;
}

/* A drive that could not be opened has no id, and goes by its path. */
static const char *label_of(const json_t *drive)
{
    const char *id = stg_json_string(drive, "id");
    return *id ? id : stg_json_string(drive, "path");
}

static bool lists_drive(const json_t *drives, const char *label)
{
    for (size_t i = 0; i < json_array_size(drives); i++)
        if (strcmp(label_of(json_array_get(drives, i)), label) == 0)
            return true;
    return false;
}

static void update_drive(struct stg_catalog *catalog, struct stg_node *node, const json_t *json)
{
    struct stg_drive *drive = stg_roster_find_drive(node, label_of(json));
    if (!drive) {
        drive = stg_roster_add_drive(catalog, node, label_of(json));
        node->share = STG_PART_DUE;
    }
    uint64_t capacity_bytes = STG_MAX(stg_json_int(json, "capacity_bytes"), 0);
    uint64_t used_bytes = STG_MAX(stg_json_int(json, "used_bytes"), 0);
    uint64_t reserve_bytes = STG_MAX(stg_json_int(json, "reserve_bytes"), 0);
    if (capacity_bytes > drive->capacity_bytes || reserve_bytes < drive->outputs.reserve_bytes)
        catalog->changes |= STG_CHANGED_ROOM;
    node->dirty |= assign(&drive->path, stg_json_string(json, "path"));
    node->dirty |= capacity_bytes != drive->capacity_bytes || used_bytes != drive->used_bytes ||
                   reserve_bytes != drive->outputs.reserve_bytes;
    const json_t *scrub = json_object_get(json, "scrub");
    drive->scrub = (struct stg_scrubbing){ stg_json_bool(scrub, "running"),
                                           stg_json_int(scrub, "checked_bytes"),
                                           stg_json_int(scrub, "finished_ms"),
                                           stg_json_int(scrub, "damaged_stripes") };
    drive->capacity_bytes = capacity_bytes;
    drive->used_bytes = used_bytes;
    drive->outputs.reserve_bytes = reserve_bytes;
    if (!assign(&drive->error, stg_json_string(json, "error")))
        return;
    stg_log(drive->error ? STG_LOG_WARNING : STG_LOG_INFO, "drive %s of node %s %s%s",
            stg_json_string(json, "path"), node->name, drive->error ? "has failed: " : "works",
            drive->error ? drive->error : "");
    stg_roster_unsettle(catalog, node);
    catalog->changes |= STG_CHANGED_ROOM;
}

static void update_node(struct stg_catalog *catalog, struct stg_node *node, const json_t *body)
{
    bool changed = assign(&node->address, stg_json_string(body, "address"));
    changed |= assign(&node->host, stg_json_string(body, "host"));
    changed |= assign(&node->rack, stg_json_string(body, "rack"));
    changed |= assign(&node->io, stg_json_string(body, "io"));
    node->dirty |= changed;
    catalog->changes |= changed ? STG_CHANGED_NAMES : 0;
    const json_t *drives = json_object_get(body, "drives");
    for (size_t i = node->drive_count; i-- > 0;)
        if (!lists_drive(drives, node->drives[i].label))
            stg_roster_remove_drive(catalog, node, i);
    for (size_t i = 0; i < json_array_size(drives); i++)
        update_drive(catalog, node, json_array_get(drives, i));
}

/* Two hosts with one name would wipe each other's record at every call. */
static int check_identity(const struct stg_node *node, const json_t *body, struct stg_error *err)
{
    const struct stg_contact *contact = &node->contact;
    bool restarted = contact->boot != stg_json_int(body, "boot");
    if (node->removed == stg_json_int(body, "boot"))
        return stg_fail(err, EPERM, "stop it; or start it again to have it join as a new node",
                        "node %s was removed", node->name);
    bool alive = contact->boot != 0 && node->health == STG_UP && node->address &&
                 stg_now_ms() - contact->heard_ms < 2 * HOLD_MAX_MS;
    if (!restarted || !alive || strcmp(node->address, stg_json_string(body, "address")) == 0)
        return 0;
    for (size_t i = 0; i < node->drive_count; i++)
        if (lists_drive(json_object_get(body, "drives"), node->drives[i].label))
            return 0;
    return stg_fail(err, EEXIST, "give each cache node its own --name",
                    "another node is called %s, at %s", node->name, node->address);
}

static void update_contact(struct stg_catalog *catalog, struct stg_node *node, const json_t *body)
{
    struct stg_contact *contact = &node->contact;
    int64_t boot = stg_json_int(body, "boot");
    int64_t session = stg_json_int(body, "session");
    if (boot != contact->boot)
        contact->inventory = STG_INVENTORY_DUE;
    if (boot != contact->boot || session != contact->session)
        stg_orders_resend(catalog, node);
    contact->boot = boot;
    contact->session = session;
    contact->heard_ms = stg_now_ms();
    node->dirty |= node->removed != 0;
    node->removed = 0;
}

static void take_reports(struct stg_catalog *catalog, struct stg_node *node, const json_t *body)
{
    const char *part = stg_json_string(body, "inventory");
    bool last = strcmp(part, "done") == 0;
    if (strcmp(part, "first") == 0)
        stg_inventory_begin(catalog, node);
    const json_t *reports = json_object_get(body, "reports");
    for (size_t i = 0; i < json_array_size(reports); i++)
        stg_report_take(catalog, node, json_array_get(reports, i));
    if (last && node->contact.inventory == STG_INVENTORY_OPEN)
        stg_inventory_end(catalog, node);
    node->contact.listed_ms = *part && !last ? stg_now_ms() : INT64_MIN / 2;
    if (node->health == STG_UP || node->contact.inventory != STG_INVENTORY_DONE)
        return;
    stg_log(STG_LOG_INFO, "node %s is up at %s", node->name, stg_json_string(body, "address"));
    if (node->health == STG_LOST)
        node->share = STG_PART_DUE;
    node->health = STG_UP;
    stg_roster_unsettle(catalog, node);
    catalog->changes |= STG_CHANGED_ROOM;
}

/* call->mark is the node. A call that was held while the node began a new session has no reader. */
static int give_orders(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_node *node = stg_cluster_node(&service->catalog->cluster, call->mark);
    if (!node || node->contact.session != stg_json_int(call->body, "session") ||
        node->contact.boot != stg_json_int(call->body, "boot"))
        return stg_fail(err, ESTALE, NULL, "the node has called again since");
    bool listed = node->contact.inventory == STG_INVENTORY_DONE;
    STG_AUTO_JSON json_t *orders =
        listed && node->unsettled < 0 && !stg_tenure_gathering(service->tenure)
            ? stg_orders_take(service->catalog, node, call->body)
            : json_array();
    int64_t hold_ms = STG_MIN(HOLD_MAX_MS, service->config->orchestrator.node_timeout_ms / 2);
    int64_t deadline_ms = call->arrived_ms + STG_MIN(stg_json_int(call->body, "wait_ms"), hold_ms);
    if (listed && json_array_size(orders) == 0 && stg_now_ms() < deadline_ms)
        return stg_call_wait(call, STG_TOPIC_ORDERS, deadline_ms, give_orders);
    /* A millisecond for each node keeps all busy nodes together to about 1,000 calls a second. */
    int pause_ms = (int)STG_MIN(service->catalog->cluster.count, PAUSE_MAX_MS);
    call->reply =
        json_pack("{s:b, s:i, s:O}", "inventory", node->contact.inventory == STG_INVENTORY_DUE,
                  "pause_ms", pause_ms, "orders", orders);
    return 0;
}

static int check_call(const struct stg_call *call, struct stg_error *err)
{
    const json_t *body = call->body;
    if (stg_json_int(body, "protocol") != PROTOCOL)
        return stg_fail(err, EPROTONOSUPPORT, "run the same release of Shardstage on every host",
                        "the node speaks protocol %" PRId64 ", and the orchestrator %d",
                        stg_json_int(body, "protocol"), PROTOCOL);
    if (!stg_label_valid(call->parts[0]))
        return stg_fail(err, EINVAL, "give --name letters, digits, '.', '_' and '-'",
                        "'%s' cannot be a node's name", call->parts[0]);
    if (stg_json_int(body, "boot") <= 0 ||
        json_array_size(json_object_get(body, "drives")) > DRIVES_MAX ||
        json_array_size(json_object_get(body, "reports")) > STG_ORDERS_MAX)
        return stg_fail(err, EINVAL, NULL,
                        "a node needs a boot number, and has at most %d drives"
                        " and %d reports a call",
                        DRIVES_MAX, STG_ORDERS_MAX);
    return 0;
}

int stg_route_sync(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    struct stg_node *node = stg_roster_find(catalog, call->parts[0]);
    if (check_call(call, err) < 0 || (node && check_identity(node, call->body, err) < 0))
        return -err->code;
    if (!node)
        node = stg_roster_add(catalog, call->parts[0]);
    update_contact(catalog, node, call->body);
    node->contact.clock_ahead_s = call->caller.clock_ahead_s;
    update_node(catalog, node, call->body);
    take_reports(catalog, node, call->body);
    stg_history_note(service->history, "node", node->name, json_object_get(call->body, "traffic"),
                     stg_now_ms());
    json_object_del(call->body, "reports");
    call->mark = node->id;
    return give_orders(service, call, err);
}
