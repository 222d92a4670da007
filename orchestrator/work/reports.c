#include "work/orders.h"

#include "catalog/finds.h"
#include "catalog/ledger.h"
#include "catalog/roster.h"
#include "policy/seats.h"
#include "shardstage/api.h"
#include "shardstage/system.h"

#include <errno.h>

/* Returns the order's errno, and fills err if that is not 0. */
static int outcome_of(const struct stg_record *record, const struct stg_holding *holding,
                      const json_t *report, struct stg_error *err)
{
    const json_t *error = json_object_get(report, "error");
    if (json_is_object(error))
        return -stg_json_to_error(error, err);
    if (holding->have != holding->asked || (!holding->asked && holding->bytes > 0))
        return -stg_fail(err, EIO, "see the node's log", "it does not hold what it was told to");
    if (holding->inspect && record->judgement == STG_UNJUDGED)
        return -stg_fail(err, EPROTO, "run the same release of Shardstage on every host",
                         "it gave no verdict on the object");
    return 0;
}

/* Returns the text of the error to record, if any. */
static char *end_order(const struct stg_record *record, struct stg_holding *holding,
                       const json_t *report)
{
    struct stg_error error;
    int code = outcome_of(record, holding, report, &error);
    stg_holding_finish(holding, code, stg_wall_ms());
    if (!holding->failed)
        return NULL;
    if (code != ESTALE)
        stg_error_wrap(&error, "node %s", holding->node->name);
    return stg_catalog_error_text(&error);
}

static void count_damage(struct stg_db *db, const struct stg_record *record, int64_t stripes)
{
    if (stripes > 0)
        stg_db_run(db,
                   "UPDATE versions SET damaged_stripes = damaged_stripes + ?"
                   " WHERE id IN (SELECT version FROM files WHERE object = ?)",
                   stripes, record->object);
}

static bool is_wanted(const struct stg_record *record)
{
    for (size_t i = 0; i < record->member_count; i++)
        if (record->members[i].reserved ||
            (record->members[i].expected && record->loaded.status != STG_IDLE))
            return true;
    return false;
}

/* The catalog may be older than what the node has done, so the node's word replaces its record.
 * Slots that are here unexpectedly have probably left a node that has yet to say so. */
static void take_up(struct stg_catalog *catalog, struct stg_placement *placement,
                    struct stg_holding *holding, uint64_t slots)
{
    uint64_t moved = slots & ~holding->want;
    for (size_t i = 0; i < placement->count && moved; i++)
        if (!stg_finds_node_rejoined(catalog, placement->holdings[i].node))
            placement->holdings[i].want &= ~moved;
    holding->keep |= slots;
    holding->asked = slots;
    holding->phase = STG_SETTLED;
    holding->displaced = true;
}

static void set_aside(struct stg_catalog *catalog, struct stg_node *node, struct stg_record *record,
                      const struct stg_find *find)
{
    stg_find_note(catalog, node, find);
    struct stg_holding *holding = record ? stg_seat_find(&record->placement, node) : NULL;
    if (!holding)
        return;
    *holding = (struct stg_holding){ .node = node, .drive = holding->drive };
    stg_ledger_settle(catalog, record);
}

void stg_report_take(struct stg_catalog *catalog, struct stg_node *node, const json_t *report)
{
    struct stg_id hash;
    if (!stg_id_parse(stg_json_string(report, "id"), &hash))
        return;
    struct stg_drive *drive = stg_roster_find_drive(node, stg_json_string(report, "drive"));
    uint64_t bytes = STG_MAX(stg_json_int(report, "bytes"), 0);
    bool listing = node->contact.inventory == STG_INVENTORY_OPEN;
    int64_t object = stg_ledger_find(catalog, &hash);
    stg_verdict_take(catalog, object, json_object_get(report, "verdict"));
    struct stg_record *record = stg_ledger_load(catalog, object);
    bool unforeseen = record && (stg_find_forget(catalog, node, &hash) ||
                                 !stg_finds_node_rejoined(catalog, node));
    if (!record || (unforeseen && !is_wanted(record))) {
        const struct stg_find find = { hash, drive, stg_json_slots(report, "slots"), bytes,
                                       stg_json_int(report, "stripe_size") };
        set_aside(catalog, node, record, &find);
        return;
    }
    struct stg_placement *placement = &record->placement;
    struct stg_holding *holding = stg_seat_find(placement, node);
    if (!holding) {
        holding = &placement->holdings[placement->count++];
        *holding = (struct stg_holding){ .node = node };
    }
    if (drive && bytes > 0)
        holding->drive = drive;
    if (unforeseen && stg_json_int(report, "stripe_size") == placement->stripe_size)
        take_up(catalog, placement, holding, stg_json_slots(report, "slots"));
    bool ordered = holding->phase == STG_SENT || holding->phase == STG_TO_SEND;
    bool ends = ordered && stg_json_int(report, "order") == holding->serial;
    /* A report that crossed an order may name slots that the node is now dropping. */
    uint64_t believed = ordered && !ends ? holding->have | holding->asked : UINT64_MAX;
    holding->have = stg_json_slots(report, "slots") & believed &
                    stg_slots_all(placement->size, placement->stripe_size);
    holding->bytes = bytes;
    STG_AUTO_FREE char *error = ends ? end_order(record, holding, report) : NULL;
    record->error = error;
    count_damage(catalog->db, record, stg_json_int(report, "damaged_stripes"));
    if (listing)
        stg_db_run(catalog->db, "INSERT OR IGNORE INTO inventory VALUES (?, ?)", node->id,
                   record->object);
    stg_ledger_settle(catalog, record);
}

void stg_inventory_begin(struct stg_catalog *catalog, struct stg_node *node)
{
    stg_db_run(catalog->db, "DELETE FROM inventory WHERE node = ?", node->id);
    stg_finds_doubt(catalog, node);
    node->contact.inventory = STG_INVENTORY_OPEN;
    node->dirty = true;
}

void stg_inventory_end(struct stg_catalog *catalog, struct stg_node *node)
{
    if (stg_db_run(catalog->db,
                   "UPDATE holdings SET have = 0, bytes = 0 WHERE node = ?1 AND bytes > 0 AND NOT"
                   " EXISTS (SELECT 1 FROM inventory WHERE node = ?1 AND object = holdings.object)",
                   node->id) > 0)
        stg_roster_unsettle(catalog, node);
    stg_db_run(catalog->db, "DELETE FROM inventory WHERE node = ?", node->id);
    stg_finds_confirm(catalog, node);
    node->contact.inventory = STG_INVENTORY_DONE;
    node->dirty = true;
}
