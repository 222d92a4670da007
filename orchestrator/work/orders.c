#include "work/orders.h"

#include "catalog/finds.h"
#include "catalog/ledger.h"
#include "policy/turns.h"
#include "shardstage/api.h"
#include "shardstage/text.h"

#include <string.h>

/* Under way on one node, so that a slow rebuild leaves room to stage. */
#define BACKGROUND_MAX 256
#define PEERS_MAX 64

/* "phase > 0" lets SQLite use the index of orders. Without likelihood it scans that whole range. */
#define OF_NODE "FROM holdings INDEXED BY orders WHERE node = ?1 AND likelihood(phase > 0, 1.0)"

/* SQLite uses the index only for a query that spells out its condition. */
#define TO_STAGE                                                                                   \
    "FROM holdings INDEXED BY turns WHERE node = ?1 AND phase = 1 AND priority >= 0"               \
    " AND priority < 1125899906842624"
_Static_assert(STG_TO_SEND == 1 && STG_PRIORITY_BACKGROUND == 1125899906842624, "as in the index");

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
        uint64_t slots =
            stg_holding_sure(other) & other->asked & (own->inspect ? UINT64_MAX : own->asked);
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
        return json_pack(
            "{s:I, s:s, s:s, s:s, s:s, s:I, s:I, s:o, s:s, s:I, s:I, s:b, s:b, s:b, s:o}", "order",
            (json_int_t)holding->serial, "id", stg_id_text(&record->hash).text, "store",
            stg_row_text(&row, 0), "url", url, "etag", etag, "size", (json_int_t)placement->size,
            "stripe_size", (json_int_t)placement->stripe_size, "slots",
            stg_json_from_slots(holding->asked), "drive",
            holding->drive ? holding->drive->label : "", "user", (json_int_t)holding->user,
            "priority", (json_int_t)holding->priority, "verify", holding->verify, "inspect",
            holding->inspect, "rebuild", holding->priority >= STG_PRIORITY_BACKGROUND, "peers",
            peers.list);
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

struct senders {
    struct stg_sender *items;
    size_t count;
};

static struct stg_sender *sender_for(struct senders *senders, int64_t user)
{
    for (size_t i = 0; i < senders->count; i++)
        if (senders->items[i].user == user)
            return &senders->items[i];
    senders->items = stg_resize(senders->items, senders->count + 1, sizeof *senders->items);
    senders->items[senders->count] = (struct stg_sender){ .user = user };
    return &senders->items[senders->count++];
}

/* Finds the most urgent order of the first user from this one on who has any. */
static struct stg_sender *find_next(struct stg_db *db, const struct stg_node *node, int64_t user,
                                    struct senders *senders)
{
    STG_EACH_ROW (db,
                  "SELECT user, object, priority " TO_STAGE " AND user >= ?2"
                  " ORDER BY user, priority, object LIMIT 1",
                  node->id, user) {
        struct stg_sender *sender = sender_for(senders, stg_row_int(&row, 0));
        sender->object = stg_row_int(&row, 1);
        sender->priority = stg_row_int(&row, 2);
        return sender;
    }
    return NULL;
}

static int64_t bounded(const json_t *object, const char *key, int64_t max)
{
    return STG_MIN(STG_MAX(stg_json_int(object, key), 0), max);
}

static void send_in_turns(struct stg_catalog *catalog, const struct stg_node *node,
                          const json_t *users, struct stg_load room, struct reply *reply)
{
    struct senders senders = { 0 };
    for (size_t i = 0; i < STG_MIN(json_array_size(users), STG_ORDERS_MAX); i++) {
        const json_t *user = json_array_get(users, i);
        sender_for(&senders, stg_json_int(user, "user"))->load =
            (struct stg_load){ bounded(user, "orders", INT32_MAX),
                               bounded(user, "bytes", INT64_MAX / 2) };
    }
    struct stg_sender *sender;
    for (int64_t user = 0; (sender = find_next(catalog->db, node, user, &senders));)
        user = sender->user + 1;
    for (int i = 0; i < STG_ORDERS_MAX && reply->holdings_left > 0 &&
                    (sender = stg_sender_pick(senders.items, senders.count, room));
         i++) {
        int64_t bytes = send_order(catalog, node, sender->object, reply);
        sender->load = (struct stg_load){ sender->load.orders + 1, sender->load.bytes + bytes };
        room = (struct stg_load){ room.orders - 1, room.bytes - bytes };
        sender->object = 0;
        find_next(catalog->db, node, sender->user, &senders);
    }
    free(senders.items);
}

static bool is_dropping(struct stg_db *db, const struct stg_node *node)
{
    return stg_db_number(db, "SELECT 1 " OF_NODE " AND phase IN (?2, ?3) AND priority < 0",
                         node->id, STG_TO_SEND, STG_SENT);
}

/* Nothing is fetched while a drop is under way, since that frees the space it was promised. */
json_t *stg_orders_take(struct stg_catalog *catalog, struct stg_node *node, const json_t *call)
{
    int64_t room = bounded(call, "room", STG_ORDERS_MAX);
    int64_t room_bytes = bounded(call, "room_bytes", INT64_MAX);
    json_t *orders = json_array();
    if (!node->contact.has_orders)
        return orders;
    struct reply reply = { orders,
                           HOLDINGS_PER_ROUND / (int64_t)STG_MAX(catalog->cluster.count, 32) };
    if (is_dropping(catalog->db, node)) {
        send_range(catalog, node, STG_PRIORITY_DROP, 0, STG_ORDERS_MAX, INT64_MAX, &reply);
    } else {
        send_in_turns(catalog, node, json_object_get(call, "users"),
                      (struct stg_load){ room, room_bytes }, &reply);
        int64_t under_way = stg_db_number(
            catalog->db, "SELECT count(*) " OF_NODE " AND phase = ?2 AND priority >= ?3", node->id,
            STG_SENT, STG_PRIORITY_BACKGROUND);
        room = STG_MIN(room - (int64_t)json_array_size(orders), BACKGROUND_MAX - under_way);
        send_range(catalog, node, STG_PRIORITY_BACKGROUND, INT64_MAX, room, room_bytes, &reply);
    }
    stg_finds_order_drops(catalog, node, STG_ORDERS_MAX, orders);
    node->contact.has_orders =
        json_array_size(orders) >= STG_ORDERS_MAX ||
        stg_db_number(catalog->db, "SELECT 1 " OF_NODE " AND phase = ?2", node->id, STG_TO_SEND);
    return orders;
}

void stg_orders_resend(struct stg_catalog *catalog, struct stg_node *node)
{
    stg_db_run(catalog->db,
               "UPDATE holdings SET phase = ? WHERE node = ? AND phase > 0 AND phase = ?",
               STG_TO_SEND, node->id, STG_SENT);
    node->contact.has_orders = true;
    stg_finds_resend(catalog, node);
}

bool stg_orders_dropping(struct stg_catalog *catalog)
{
    for (size_t i = 0; i < catalog->cluster.count; i++)
        if (catalog->cluster.nodes[i]->health == STG_UP &&
            is_dropping(catalog->db, catalog->cluster.nodes[i]))
            return true;
    return false;
}
