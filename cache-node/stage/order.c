#include "stage/order.h"

#include "shardstage/api.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct stg_object stg_object_clone(const struct stg_object *object)
{
    struct stg_object clone = *object;
    char *store =
        stg_alloc(strlen(object->store) + strlen(object->url) + strlen(object->etag) + 3, 1);
    char *url = stpcpy(store, object->store) + 1;
    char *etag = stpcpy(url, object->url) + 1;
    stpcpy(etag, object->etag);
    clone.store = store;
    clone.url = url;
    clone.etag = etag;
    return clone;
}

void stg_object_release(struct stg_object *clone)
{
    free((char *)clone->store);
}

struct stg_order *stg_order_new(const struct stg_object *object)
{
    struct stg_order *order = stg_alloc(1, sizeof *order);
    order->object = stg_object_clone(object);
    return order;
}

void stg_order_free(struct stg_order *order)
{
    if (!order)
        return;
    for (size_t i = 0; i < order->peer_count; i++)
        free(order->peers[i].address);
    free(order->peers);
    stg_object_release(&order->object);
    free(order);
}

static void parse_peers(const json_t *peers, struct stg_order *order)
{
    order->peer_count = STG_MIN(json_array_size(peers), STG_ORDER_PEERS_MAX);
    if (order->peer_count > 0)
        order->peers = stg_alloc(order->peer_count, sizeof *order->peers);
    for (size_t i = 0; i < order->peer_count; i++) {
        const json_t *peer = json_array_get(peers, i);
        order->peers[i].address = stg_copy(stg_json_string(peer, "address"));
        order->peers[i].slots = stg_json_slots(peer, "slots");
    }
}

static bool describes_object(const json_t *json)
{
    int64_t size = stg_json_int(json, "size");
    return size > 0 && (uint64_t)size <= STG_OBJECT_MAX &&
           stg_stripe_size_valid(stg_json_int(json, "stripe_size"));
}

int stg_order_parse(const json_t *json, struct stg_order **out, struct stg_error *err)
{
    STG_AUTO_FREE char *url = stg_percent_decode(stg_json_string(json, "url"));
    STG_AUTO_FREE char *etag = stg_percent_decode(stg_json_string(json, "etag"));
    struct stg_object object = {
        .store = stg_json_string(json, "store"),
        .url = url,
        .etag = etag,
        .size = stg_json_int(json, "size"),
        .stripe_size = stg_json_int(json, "stripe_size"),
    };
    uint64_t slots = stg_json_slots(json, "slots");
    /* Unreadable slots come out as 0, and must not pass for an order to drop. */
    bool valid = slots ? describes_object(json) : strcmp(stg_json_string(json, "slots"), "0") == 0;
    if (!valid || !url || !etag || !stg_id_parse(stg_json_string(json, "id"), &object.id) ||
        stg_json_int(json, "order") == 0)
        return stg_fail(err, EPROTO, "run the same release of Shardstage on every host",
                        "the orchestrator sent an order that this node cannot read");
    struct stg_order *order = stg_order_new(&object);
    order->number = stg_json_int(json, "order");
    order->slots = slots ? slots & stg_slots_all(object.size, object.stripe_size) : 0;
    snprintf(order->drive.text, sizeof order->drive.text, "%s", stg_json_string(json, "drive"));
    order->user = stg_json_int(json, "user");
    order->priority = stg_json_int(json, "priority");
    order->verify = stg_json_bool(json, "verify");
    order->inspect = order->slots && stg_json_bool(json, "inspect");
    order->rebuild = stg_json_bool(json, "rebuild");
    parse_peers(json_object_get(json, "peers"), order);
    *out = order;
    return 0;
}
