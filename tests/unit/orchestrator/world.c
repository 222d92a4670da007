#include "world.h"

#include "catalog/roster.h"
#include "catalog/tallies.h"
#include "shardstage/api.h"
#include "shardstage/system.h"
#include "work/orders.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void commit(struct world *world)
{
    struct stg_error err;
    if (stg_catalog_commit(world->catalog, &err) < 0)
        fail_msg("%s", err.cause);
    stg_catalog_begin(world->catalog, false);
}

int world_set_up(void **state)
{
    struct world *world = *state = stg_alloc(1, sizeof *world);
    snprintf(world->dir, sizeof world->dir, "/tmp/stg-world-XXXXXX");
    assert_non_null(mkdtemp(world->dir));
    STG_AUTO_FREE char *path = stg_format("%s/catalog.db", world->dir);
    struct stg_error err;
    assert_int_equal(stg_catalog_open(path, &world->catalog, &err), 0);
    stg_catalog_begin(world->catalog, false);
    for (size_t i = 0; i < NODES_MAX; i++)
        world->inbox[i] = json_array();
    return 0;
}

int world_tear_down(void **state)
{
    struct world *world = *state;
    struct stg_error err;
    stg_catalog_close(world->catalog);
    for (size_t i = 0; i < NODES_MAX; i++)
        json_decref(world->inbox[i]);
    int rc = stg_remove_tree(world->dir, &err);
    free(world);
    return rc;
}

struct stg_node *world_node(const struct world *world, size_t index)
{
    return world->catalog->cluster.nodes[index];
}

void world_add_node(struct world *world, const char *rack, int drives, uint64_t drive_bytes)
{
    STG_AUTO_FREE char *name = stg_format("%zu", world->catalog->cluster.count);
    struct stg_node *node = stg_roster_add(world->catalog, name);
    node->address = stg_copy(name);
    node->rack = rack ? stg_copy(rack) : NULL;
    node->health = STG_UP;
    for (int i = 0; i < drives; i++) {
        STG_AUTO_FREE char *label = stg_format("drive%d", i);
        stg_roster_add_drive(world->catalog, node, label)->capacity_bytes = drive_bytes;
    }
    stg_inventory_begin(world->catalog, node); /* a node gets no orders before it has listed */
    stg_inventory_end(world->catalog, node);
    commit(world);
}

void world_set_health(struct world *world, size_t index, enum stg_health health)
{
    world_node(world, index)->health = health;
    world_node(world, index)->dirty = true;
    json_array_clear(world->inbox[index]);
    stg_orders_resend(world->catalog, world_node(world, index));
    world_settle(world);
}

static struct stg_id hash_of(int object)
{
    return (struct stg_id){ { (uint8_t)object, 1 } };
}

int64_t world_add_version(struct world *world, enum stg_layout layout, int copies, int first,
                          int count, uint64_t size)
{
    struct stg_db *db = world->catalog->db;
    int64_t version = stg_db_insert(
        db,
        "INSERT INTO versions (uid, digest, store, format, created, entries, files, bytes, skipped,"
        " layout, copies, dataset, number, used) SELECT randomblob(16), '', 's', 'raw', 0, ?1, ?1,"
        " 0, 0, ?2, ?3, count(*), 1, count(*) FROM versions",
        count, layout, copies);
    for (int object = first; object < first + count; object++) {
        struct stg_id hash = hash_of(object);
        world->sizes[object] = world->sizes[object] ? world->sizes[object] : size;
        stg_db_run(db,
                   "INSERT OR IGNORE INTO objects (id, hash, store, url, etag, size, stripe_size)"
                   " VALUES (?, ?, 's', 's3://b/k', '', ?, ?)",
                   object + 1, &hash, world->sizes[object], STRIPE);
        stg_db_run(db, "INSERT INTO files VALUES (?1, ?2, ?2, ?3, 0)", version, object - first,
                   object + 1);
        const struct stg_placement *known = &stg_ledger_load(world->catalog, object + 1)->placement;
        struct stg_tally tally = { version, false, known->status, known->size,
                                   known->cached_bytes };
        stg_tallies_add(world->catalog, &tally, 1);
    }
    commit(world);
    return version;
}

void world_check(struct world *world, int64_t version)
{
    stg_db_run(world->catalog->db, "UPDATE versions SET checked = 1 WHERE id = ?", version);
    world_settle(world);
}

bool world_pin(struct world *world, int64_t version)
{
    struct stg_db *db = world->catalog->db;
    struct stg_batch batch = { .catalog = world->catalog };
    stg_db_run(db, "UPDATE versions SET goal = entries WHERE id = ?", version);
    stg_turns_reset(&world->catalog->cluster);
    int64_t entries = stg_db_number(db, "SELECT entries FROM versions WHERE id = ?", version);
    for (int64_t entry = stg_db_number(db, "SELECT kept FROM versions WHERE id = ?", version);
         entry < entries;) {
        enum stg_fit fit = stg_space_reserve(&batch, version, entry);
        entry += fit == STG_FITS;
        if (fit != STG_FITS && (fit != STG_NO_ROOM || !stg_space_trim(&batch))) {
            stg_catalog_rollback(world->catalog);
            stg_catalog_begin(world->catalog, false);
            return false;
        }
    }
    stg_db_run(db, "REPLACE INTO pins VALUES (?, 0, 0, 0, NULL, 0)", version);
    commit(world);
    return true;
}

void world_unpin(struct world *world, int64_t version)
{
    stg_db_run(world->catalog->db, "DELETE FROM pins WHERE version = ?", version);
    commit(world);
}

void world_evict(struct world *world, int64_t version)
{
    struct stg_batch batch = { .catalog = world->catalog };
    world_unpin(world, version);
    stg_db_run(world->catalog->db, "UPDATE versions SET goal = 0 WHERE id = ?", version);
    while (stg_space_release(&batch, version))
        continue;
    commit(world);
}

void world_settle(struct world *world)
{
    struct stg_batch batch = { .catalog = world->catalog };
    stg_turns_reset(&world->catalog->cluster);
    for (int object = 0; object < OBJECTS_MAX; object++)
        assert_true(!world->sizes[object] || stg_space_settle(&batch, object + 1));
    commit(world);
}

void world_rebalance(struct world *world)
{
    if (!stg_rebalance_begin(&world->catalog->cluster))
        return;
    for (int object = 0; object < OBJECTS_MAX && world->sizes[object]; object++) {
        struct stg_record *record = stg_ledger_load(world->catalog, object + 1);
        stg_ledger_place(world->catalog, record);
        stg_rebalance(&world->catalog->cluster, &record->placement);
        stg_ledger_save(world->catalog, record);
    }
    commit(world);
}

size_t world_take_orders(struct world *world, size_t index, int room)
{
    if (world_node(world, index)->health != STG_UP)
        return 0;
    STG_AUTO_JSON json_t *call =
        json_pack("{s:i, s:I}", "room", room, "room_bytes", (json_int_t)INT64_MAX);
    STG_AUTO_JSON json_t *orders = stg_orders_take(world->catalog, world_node(world, index), call);
    json_array_extend(world->inbox[index], orders);
    commit(world);
    return json_array_size(orders);
}

static uint64_t offered_by_peers(const struct world *world, const json_t *order, int object)
{
    const json_t *peers = json_object_get(order, "peers");
    uint64_t slots = 0;
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        size_t index = strtoul(stg_json_string(peer, "address"), NULL, 10);
        if (world_node(world, index)->health == STG_UP)
            slots |= stg_json_slots(peer, "slots") & world->held[index][object];
    }
    return slots;
}

/* Fails as a real node does when its peers no longer have the rest. */
static json_t *inspect(struct world *world, const json_t *order, int object,
                       struct stg_error *error)
{
    static const struct stg_shard_result shard = { .format = STG_SHARD_TFRECORD, .samples = 1 };
    uint64_t seen = stg_json_slots(order, "slots") | offered_by_peers(world, order, object);
    if (error->code || !stg_json_bool(order, "inspect"))
        return NULL;
    if (seen != stg_slots_all(world->sizes[object], STRIPE)) {
        error->code = EAGAIN;
        return NULL;
    }
    world->verdicts++;
    return stg_shard_result_to_json(&shard);
}

static void carry_out(struct world *world, size_t index, const json_t *order)
{
    struct stg_id hash;
    assert_true(stg_id_parse(stg_json_string(order, "id"), &hash));
    int object = hash.bytes[0];
    uint64_t size = world->sizes[object];
    uint64_t *held = &world->held[index][object];
    uint64_t slots = stg_json_slots(order, "slots");
    uint64_t from_peers = slots & ~*held & offered_by_peers(world, order, object);
    uint64_t from_store = slots & ~*held & ~from_peers;
    /* A real node gives an order up when the next one arrives, and its peers may have moved on. */
    bool current = stg_db_number(world->catalog->db, "SELECT 1 FROM holdings WHERE serial = ?",
                                 stg_json_int(order, "order"));
    int failure = current ? world->failure : ECANCELED;
    struct stg_error error = { .code = from_store ? failure : 0, .cause = "it failed" };
    world->peer_bytes += stg_slots_bytes(size, STRIPE, from_peers);
    world->store_bytes += error.code ? 0 : stg_slots_bytes(size, STRIPE, from_store);
    *held = error.code ? slots & ~from_store : slots;
    json_t *verdict = inspect(world, order, object, &error);
    STG_AUTO_JSON json_t *report =
        json_pack("{s:s, s:s, s:o, s:I, s:I, s:o*, s:o*}", "id", stg_json_string(order, "id"),
                  "drive", stg_json_string(order, "drive"), "slots", stg_json_from_slots(*held),
                  "bytes", (json_int_t)stg_slots_bytes(size, STRIPE, *held), "order",
                  (json_int_t)stg_json_int(order, "order"), "error",
                  error.code ? stg_json_from_error(&error) : NULL, "verdict", verdict);
    stg_report_take(world->catalog, world_node(world, index), report);
}

size_t world_carry_out(struct world *world, size_t index)
{
    size_t count = json_array_size(world->inbox[index]);
    for (size_t i = 0; i < count; i++)
        carry_out(world, index, json_array_get(world->inbox[index], i));
    json_array_clear(world->inbox[index]);
    commit(world);
    return count;
}

void world_converge(struct world *world)
{
    for (size_t rounds = 0, handled = 1; handled > 0; rounds++) {
        assert_in_range(rounds, 0, 100);
        handled = 0;
        for (size_t i = 0; i < world->catalog->cluster.count; i++)
            world_take_orders(world, i, STG_ORDERS_MAX);
        for (size_t i = 0; i < world->catalog->cluster.count; i++)
            handled += world_carry_out(world, i);
    }
    world_audit(world);
}

const char *world_state(struct world *world, int64_t version)
{
    struct stg_sums sums = stg_tallies_sum(world->catalog, version);
    return stg_standing_of(&sums).state;
}

uint64_t world_held_bytes(const struct world *world, size_t index)
{
    uint64_t bytes = 0;
    for (int object = 0; object < OBJECTS_MAX; object++)
        bytes += stg_slots_bytes(world->sizes[object], STRIPE, world->held[index][object]);
    return bytes;
}

int world_copies(const struct world *world, int object)
{
    int least = NODES_MAX;
    for (uint64_t slot = 1; slot & stg_slots_all(world->sizes[object], STRIPE); slot <<= 1) {
        int copies = 0;
        for (size_t i = 0; i < world->catalog->cluster.count; i++)
            copies += world_node(world, i)->health == STG_UP && (world->held[i][object] & slot);
        least = STG_MIN(least, copies);
    }
    return least;
}

static void audit_drive(struct stg_db *db, const struct stg_drive *drive)
{
    uint64_t reserved_bytes = 0;
    uint64_t wanted_bytes = 0;
    STG_EACH_ROW (db,
                  "SELECT size, keep, want FROM holdings JOIN objects ON id = object"
                  " WHERE drive = ?",
                  drive->id) {
        reserved_bytes += stg_slots_charge(stg_row_int(&row, 0), STRIPE, stg_row_int(&row, 1));
        wanted_bytes += stg_slots_charge(stg_row_int(&row, 0), STRIPE, stg_row_int(&row, 2));
    }
    assert_int_equal(drive->reserved_bytes, reserved_bytes);
    assert_int_equal(drive->wanted_bytes, wanted_bytes);
    assert_in_range(wanted_bytes, 0, drive->capacity_bytes);
}

#define RECOUNT                                                                                    \
    "SELECT version, entry < kept, status, count(*), sum(size), sum(cached) FROM files"            \
    " JOIN versions v ON v.id = version JOIN objects o ON o.id = object GROUP BY 1, 2, 3"
#define TALLIES "SELECT * FROM tallies WHERE files OR bytes OR cached"

void world_audit(struct world *world)
{
    commit(world);
    struct stg_db *db = world->catalog->db;
    for (size_t i = 0; i < world->catalog->cluster.count; i++)
        for (size_t j = 0; j < world_node(world, i)->drive_count; j++)
            audit_drive(db, &world_node(world, i)->drives[j]);
    assert_int_equal(stg_db_number(db, "SELECT count(*) FROM (" RECOUNT " EXCEPT " TALLIES ")"), 0);
    assert_int_equal(stg_db_number(db, "SELECT count(*) FROM (" TALLIES " EXCEPT " RECOUNT ")"), 0);
    commit(world);
}
