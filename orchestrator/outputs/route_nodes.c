/* A cache node's call about outputs: its reports and results, and its orders. */
#include "outputs/routes.h"

#include "catalog/roster.h"
#include "outputs/care.h"
#include "outputs/orders.h"
#include "outputs/reports.h"
#include "outputs/results.h"
#include "shardstage/system.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define PROTOCOL 1
#define DIRTY_STEPS 128 /* of a drive; saving each smaller change would cost the catalog a sync */
#define HOLD_MAX_MS 10000
#define RECHECK_MS 250 /* for a change of reservations, while the node has clean blobs to evict */
#define ITEMS_MAX 8192

static uint64_t bytes_of(const json_t *drive, const char *field)
{
    return STG_MIN((uint64_t)STG_MAX(stg_json_int(drive, field), 0), UINT64_C(1) << 60);
}

/* Returns whether the node has anything that reservations bear on. */
static bool take_drives(struct stg_catalog *catalog, struct stg_node *node, const json_t *drives)
{
    bool concerned = false;
    for (size_t i = 0; i < json_array_size(drives); i++) {
        const json_t *json = json_array_get(drives, i);
        struct stg_drive *drive = stg_roster_find_drive(node, stg_json_string(json, "id"));
        if (!drive)
            continue;
        const struct stg_drive_outputs now = {
            .dirty_bytes = bytes_of(json, "dirty_bytes"),
            .reserve_bytes = drive->outputs.reserve_bytes,
            .share_bytes = bytes_of(json, "share_bytes"),
            .wanted_bytes = bytes_of(json, "wanted_bytes"),
        };
        if (now.dirty_bytes < drive->outputs.dirty_bytes)
            catalog->changes |= STG_CHANGED_ROOM;
        if (now.wanted_bytes > drive->outputs.wanted_bytes)
            catalog->changes |= STG_CHANGED_WORK;
        uint64_t step_bytes = drive->capacity_bytes / DIRTY_STEPS + 1;
        node->dirty |= now.dirty_bytes / step_bytes != drive->outputs.dirty_bytes / step_bytes;
        drive->outputs = now;
        concerned |= now.dirty_bytes || now.wanted_bytes || bytes_of(json, "clean_bytes");
    }
    return concerned;
}

static void take_results(struct stg_outputs *outputs, struct stg_node *node, const json_t *results)
{
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        const json_t *failure = json_object_get(result, "error");
        struct stg_error error;
        if (json_is_object(failure))
            stg_json_to_error(failure, &error);
        stg_result_take(outputs, node->id, stg_json_int(result, "order"),
                        stg_json_string(result, "etag"), json_is_object(failure) ? &error : NULL);
        node->contact.blobs.has_orders = true; /* there is room for more */
    }
}

static void take_progress(struct stg_blob_contact *contact, const json_t *sending)
{
    for (size_t i = 0; i < STG_COUNT(contact->sending); i++) {
        const json_t *upload = json_array_get(sending, i);
        contact->sending[i] = (struct stg_sending){ stg_json_int(upload, "order"),
                                                    (int64_t)bytes_of(upload, "bytes") };
    }
}

static void take_reports(struct stg_outputs *outputs, struct stg_node *node, const json_t *body)
{
    struct stg_blob_contact *contact = &node->contact.blobs;
    const char *part = stg_json_string(body, "inventory");
    if (strcmp(part, "first") == 0) {
        contact->inventory = STG_INVENTORY_OPEN;
        contact->listing = stg_outputs_stamp(outputs);
    }
    const json_t *blobs = json_object_get(body, "blobs");
    for (size_t i = 0; i < json_array_size(blobs); i++)
        stg_blob_report_take(outputs, node, json_array_get(blobs, i));
    if (strcmp(part, "done") == 0 && contact->inventory == STG_INVENTORY_OPEN) {
        contact->inventory = STG_INVENTORY_DONE;
        stg_outputs_changed(outputs);
    }
    if (contact->inventory == STG_INVENTORY_DONE)
        contact->reported_ms = outputs->now_ms;
}

static json_t *describe_drives(const struct stg_node *node)
{
    json_t *drives = json_array();
    for (size_t i = 0; i < node->drive_count; i++)
        json_array_append_new(drives,
                              json_pack("{s:s, s:I}", "id", node->drives[i].label, "reserved_bytes",
                                        (json_int_t)node->drives[i].reserved_bytes));
    return drives;
}

/* call->mark is the node. It is answered early if it has not been told its reservations. */
static int give_orders(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_node *node = stg_cluster_node(&service->catalog->cluster, call->mark);
    struct stg_blob_contact *contact = node ? &node->contact.blobs : NULL;
    if (!contact || contact->session != stg_json_int(call->body, "session") ||
        contact->boot != stg_json_int(call->body, "boot"))
        return stg_fail(err, ESTALE, NULL, "the node has called again since");
    bool listed = contact->inventory == STG_INVENTORY_DONE;
    STG_AUTO_JSON json_t *orders =
        listed ? stg_blob_orders_take(stg_outputs_of(service), node) : json_array();
    uint64_t reserved_bytes = stg_node_usage(node).reserved_bytes;
    int64_t now_ms = stg_now_ms();
    int64_t deadline_ms =
        call->arrived_ms + STG_MIN(stg_json_int(call->body, "wait_ms"), HOLD_MAX_MS);
    if (listed && json_array_size(orders) == 0 && now_ms < deadline_ms &&
        reserved_bytes == contact->reserved_bytes)
        return stg_call_wait(call, STG_TOPIC_BLOB_ORDERS,
                             STG_MIN(deadline_ms, now_ms + RECHECK_MS * (contact->holding ? 1 : 4)),
                             give_orders);
    contact->reserved_bytes = reserved_bytes;
    const struct stg_orchestrator_config *config = &service->config->orchestrator;
    int64_t lost_ms = node->contact.heard_ms + config->node_timeout_ms + config->rebuild_delay_ms;
    call->reply =
        json_pack("{s:b, s:o, s:O, s:I}", "inventory", contact->inventory == STG_INVENTORY_DUE,
                  "drives", describe_drives(node), "orders", orders, "valid_ms",
                  (json_int_t)(lost_ms - call->arrived_ms));
    return 0;
}

/* Another host that has taken the name has other drives. */
static bool has_joined(const struct stg_node *node, const json_t *drives)
{
    if (!node || node->removed)
        return false;
    for (size_t i = 0; i < json_array_size(drives); i++)
        if (stg_roster_find_drive(node, stg_json_string(json_array_get(drives, i), "id")))
            return true;
    return json_array_size(drives) == 0;
}

int stg_route_node_outputs(struct stg_service *service, struct stg_call *call,
                           struct stg_error *err)
{
    struct stg_outputs *outputs = stg_outputs_of(service);
    json_t *body = call->body;
    struct stg_node *node = stg_roster_find(service->catalog, call->parts[0]);
    if (stg_json_int(body, "protocol") != PROTOCOL)
        return stg_fail(err, EPROTONOSUPPORT, "run the same release of Shardstage on every host",
                        "the node speaks protocol %" PRId64
                        " about outputs, and the orchestrator %d",
                        stg_json_int(body, "protocol"), PROTOCOL);
    if (json_array_size(json_object_get(body, "blobs")) > ITEMS_MAX ||
        json_array_size(json_object_get(body, "results")) > ITEMS_MAX)
        return stg_fail(err, EINVAL, NULL, "a call has at most %d blobs and results each",
                        ITEMS_MAX);
    /* Its first sync, which is about to come, settles whether it may have that name. */
    if (!has_joined(node, json_object_get(body, "drives")))
        return stg_now_ms() < call->arrived_ms + RECHECK_MS * 8
                   ? stg_call_wait(call, STG_TOPIC_TIME, stg_now_ms() + RECHECK_MS / 10,
                                   call->handler)
                   : stg_fail(err, EAGAIN, NULL, "node %s has not joined", call->parts[0]);
    struct stg_blob_contact *contact = &node->contact.blobs;
    if (contact->boot != stg_json_int(body, "boot"))
        contact->inventory = STG_INVENTORY_DUE;
    if (contact->boot != stg_json_int(body, "boot") ||
        contact->session != stg_json_int(body, "session")) {
        stg_blob_orders_resend(outputs, node);
        contact->reserved_bytes = UINT64_MAX;
    }
    contact->boot = stg_json_int(body, "boot");
    contact->session = stg_json_int(body, "session");
    contact->holding = take_drives(service->catalog, node, json_object_get(body, "drives"));
    take_results(outputs, node, json_object_get(body, "results"));
    take_reports(outputs, node, body);
    stg_care_resume(outputs, node);
    take_progress(contact, json_object_get(body, "sending"));
    json_object_del(body, "blobs");
    json_object_del(body, "results");
    call->mark = node->id;
    return give_orders(service, call, err);
}
