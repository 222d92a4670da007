#include "work/orders.h"

#include "catalog/ledger.h"
#include "shardstage/api.h"
#include "shardstage/text.h"

#include <string.h>

#define BACKGROUND_MAX                                                                             \
    256 /* under way on one node, so that a slow rebuild leaves room to stage                      \
         */
#define PEERS_MAX 64

/* "phase > 0" lets SQLite use the index of orders. Without likelihood it scans that whole range. */
#define OF_NODE "FROM holdings INDEXED BY orders WHERE node = ?1 AND likelihood(phase > 0, 1.0)"

/* An order, and then its report, each read all the holdings of its object: 500 for a mirror on 500
 * nodes. The nodes share this many, so that a round of all their calls stays near a second. */
#define HOLDINGS_PER_ROUND 1000000

struct reply {
    json_t *orders;
    int64_t holdings_left;
};

struct peers {
    json_t *list;
    uint64_t once; /* the slots that at least one of them has */
    uint64_t twice;
};

static bool same_rack(const struct stg_node *a, const struct stg_node *b)
{
    return a->rack && b->rack && strcmp(a->rack, b->rack) == 0;
}

/* Each node starts at another holder, so that none serves them all. */
static void add_peers(struct peers *peers, const struct stg_placement *placement,
                      const struct stg_holding *own, bool near)
{
    for (size_t i = 0; i < placement->count && json_array_size(peers->list) < PEERS_MAX; i++) {
        const struct stg_holding *other =
            &placement->holdings[(i + placement->seed + own->node->id) % placement->count];
        uint64_t slots = stg_holding_sure(other) & other->asked & own->asked;
        if (other == own || !(slots & ~peers->twice) || same_rack(other->node, own->node) != near)
            continue;
        json_array_append_new(peers->list, json_pack("{s:s?, s:o}", "address", other->node->address,
                                                     "slots", stg_json_from_slots(slots)));
        peers->twice |= peers->once & slots;
        peers->once |= slots;
    }
}

static json_t *describe(struct stg_db *db, const struct stg_record *record,
                        const struct stg_holding *holding)
{
    const struct stg_placement *placement = &record->placement;
    STG_EACH_ROW (db, "SELECT store, url, etag FROM objects WHERE id = ?", record->object) {
        STG_AUTO_FREE char *url = stg_percent_encode(stg_row_text(&row, 1), ":/");
        STG_AUTO_FREE char *etag = stg_percent_encode(stg_row_text(&row, 2), "");
        struct peers peers = { .list = json_array() };
        add_peers(&peers, placement, holding, true);
        add_peers(&peers, placement, holding, false);
        return json_pack("{s:I, s:s, s:s, s:s, s:s, s:I, s:I, s:o, s:s, s:I, s:b, s:b, s:o}",
                         "order", (json_int_t)holding->serial, "id",
                         stg_id_text(&record->hash).text, "store", stg_row_text(&row, 0), "url",
                         url, "etag", etag, "size", (json_int_t)placement->size, "stripe_size",
                         (json_int_t)placement->stripe_size, "slots",
                         stg_json_from_slots(holding->asked), "drive",
                         holding->drive ? holding->drive->label : "", "priority",
                         (json_int_t)holding->priority, "verify", holding->verify, "rebuild",
                         holding->priority >= STG_PRIORITY_BACKGROUND, "peers", peers.list);
    }
    return NULL;
}

/* Returns the bytes that the order has the node fetch. */
static int64_t send_order(struct stg_catalog *catalog, const struct stg_node *node, int64_t object,
                          struct reply *reply)
{
    const struct stg_record *record = stg_ledger_load(catalog, object);
    for (size_t i = 0; record && i < record->placement.count; i++) {
        const struct stg_holding *holding = &record->placement.holdings[i];
        if (holding->node != node)
            continue;
        reply->holdings_left -= (int64_t)record->placement.count;
        json_array_append_new(reply->orders, describe(catalog->db, record, holding));
        stg_db_run(
            catalog->db,
            "UPDATE holdings SET phase = ?, have = have & asked WHERE object = ? AND node = ?",
            STG_SENT, object, node->id);
        return (int64_t)stg_slots_bytes(record->placement.size, record->placement.stripe_size,
                                        holding->asked & ~holding->have);
    }
    return 0;
}

static void send_range(struct stg_catalog *catalog, const struct stg_node *node, int64_t from,
                       int64_t to, int64_t room, int64_t room_bytes, struct reply *reply)
{
    room = STG_MIN(room, STG_ORDERS_MAX - (int64_t)json_array_size(reply->orders));
    for (; room > 0 && room_bytes > 0 && reply->holdings_left > 0; room--) {
        int64_t object = stg_db_number(catalog->db,
                                       "SELECT object " OF_NODE " AND phase = ?2 AND priority >= ?3"
                                       " AND priority < ?4 ORDER BY priority, object LIMIT 1",
                                       node->id, STG_TO_SEND, from, to);
        if (!object)
            return;
        room_bytes -= send_order(catalog, node, object, reply);
    }
}

static bool is_dropping(struct stg_db *db, const struct stg_node *node)
{
    return stg_db_number(db, "SELECT 1 " OF_NODE " AND phase IN (?2, ?3) AND priority < 0",
                         node->id, STG_TO_SEND, STG_SENT);
}

/* Nothing is fetched while a drop is under way, since that frees the space it was promised. */
json_t *stg_orders_take(struct stg_catalog *catalog, struct stg_node *node, int64_t room,
                        int64_t room_bytes)
{
    json_t *orders = json_array();
    if (!node->contact.has_orders)
        return orders;
    struct reply reply = { orders,
                           HOLDINGS_PER_ROUND / (int64_t)STG_MAX(catalog->cluster.count, 32) };
    if (is_dropping(catalog->db, node)) {
        send_range(catalog, node, STG_PRIORITY_DROP, 0, STG_ORDERS_MAX, INT64_MAX, &reply);
    } else {
        send_range(catalog, node, 0, STG_PRIORITY_BACKGROUND, room, room_bytes, &reply);
        int64_t under_way = stg_db_number(
            catalog->db, "SELECT count(*) " OF_NODE " AND phase = ?2 AND priority >= ?3", node->id,
            STG_SENT, STG_PRIORITY_BACKGROUND);
        room = STG_MIN(room - (int64_t)json_array_size(orders), BACKGROUND_MAX - under_way);
        send_range(catalog, node, STG_PRIORITY_BACKGROUND, INT64_MAX, room, room_bytes, &reply);
    }
    node->contact.has_orders =
        stg_db_number(catalog->db, "SELECT 1 " OF_NODE " AND phase = ?2", node->id, STG_TO_SEND);
    return orders;
}

void stg_orders_resend(struct stg_catalog *catalog, struct stg_node *node)
{
    stg_db_run(catalog->db,
               "UPDATE holdings SET phase = ? WHERE node = ? AND phase > 0 AND phase = ?",
               STG_TO_SEND, node->id, STG_SENT);
    node->contact.has_orders = true;
}

bool stg_orders_dropping(struct stg_catalog *catalog)
{
    for (size_t i = 0; i < catalog->cluster.count; i++)
        if (catalog->cluster.nodes[i]->health == STG_UP &&
            is_dropping(catalog->db, catalog->cluster.nodes[i]))
            return true;
    return false;
}
