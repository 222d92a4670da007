#include "catalog/finds.h"

#include "policy/seats.h"

enum fate { KEPT, TO_DROP, DROPPING };

/* Rounded as stg_slots_charge does. */
static uint64_t charge(uint64_t bytes)
{
    return (bytes + 4095) / 4096 * 4096;
}

static bool any_finds(const struct stg_catalog *catalog)
{
    return stg_db_number(catalog->db, "SELECT 1 FROM finds LIMIT 1");
}

static void release(struct stg_catalog *catalog, struct stg_node *node, int64_t drive_id,
                    uint64_t bytes)
{
    struct stg_drive *drive = node ? stg_node_drive(node, drive_id) : NULL;
    if (!drive)
        return;
    drive->unknown_bytes -= STG_MIN(charge(bytes), drive->unknown_bytes);
    node->dirty = true;
    catalog->changes |= STG_CHANGED_ROOM | STG_CHANGED_PROGRESS;
}

bool stg_finds_node_rejoined(struct stg_catalog *catalog, const struct stg_node *node)
{
    return stg_db_number(catalog->db, "SELECT 1 FROM rejoined WHERE node = ?", node->id);
}

bool stg_find_forget(struct stg_catalog *catalog, struct stg_node *node, const struct stg_id *hash)
{
    bool found = false;
    STG_EACH_ROW (catalog->db, "SELECT drive, bytes FROM finds WHERE hash = ? AND node = ?", hash,
                  node->id) {
        release(catalog, node, stg_row_int(&row, 0), stg_row_int(&row, 1));
        found = true;
    }
    if (found)
        stg_db_run(catalog->db, "DELETE FROM finds WHERE hash = ? AND node = ?", hash, node->id);
    return found;
}

void stg_find_note(struct stg_catalog *catalog, struct stg_node *node, const struct stg_find *find)
{
    int64_t fate = stg_db_number(catalog->db, "SELECT fate FROM finds WHERE hash = ? AND node = ?",
                                 &find->hash, node->id);
    stg_find_forget(catalog, node, &find->hash);
    if (!find->drive || find->bytes == 0)
        return;
    stg_db_run(catalog->db, "INSERT INTO finds VALUES (?, ?, ?, ?, ?, ?, ?)", &find->hash, node->id,
               find->drive->id, find->slots, find->bytes,
               stg_stripe_size_valid(find->stripe_size) ? find->stripe_size : 0, fate);
    find->drive->unknown_bytes += charge(find->bytes);
    node->dirty = true;
}

void stg_finds_doubt(struct stg_catalog *catalog, struct stg_node *node)
{
    stg_db_run(catalog->db, "UPDATE finds SET bytes = 0, slots = 0 WHERE node = ?", node->id);
    for (size_t i = 0; i < node->drive_count; i++)
        node->drives[i].unknown_bytes = 0;
}

void stg_finds_confirm(struct stg_catalog *catalog, struct stg_node *node)
{
    stg_db_run(catalog->db, "DELETE FROM finds WHERE node = ? AND bytes = 0", node->id);
    stg_db_run(catalog->db, "INSERT OR IGNORE INTO rejoined VALUES (?)", node->id);
}

uint32_t stg_finds_stripe_size(struct stg_catalog *catalog, const struct stg_id *hash)
{
    return stg_db_number(catalog->db,
                         "SELECT stripe_size FROM finds WHERE hash = ? ORDER BY bytes DESC", hash);
}

/* `keep` stands for the room that the find takes, so that it is not asked for twice. */
void stg_finds_offer(struct stg_catalog *catalog, struct stg_record *record)
{
    struct stg_placement *placement = &record->placement;
    STG_EACH_ROW (catalog->db,
                  "SELECT node, drive, iif(stripe_size = ? AND fate != ?, slots, 0), bytes"
                  " FROM finds WHERE hash = ?",
                  placement->stripe_size, DROPPING, &record->hash) {
        struct stg_node *node = stg_cluster_node(&catalog->cluster, stg_row_int(&row, 0));
        struct stg_drive *drive = node ? stg_node_drive(node, stg_row_int(&row, 1)) : NULL;
        uint64_t slots =
            stg_row_int(&row, 2) & stg_slots_all(placement->size, placement->stripe_size);
        record->has_finds = true;
        if (drive && !stg_seat_find(placement, node))
            placement->holdings[placement->count++] = (struct stg_holding){
                .node = node,
                .drive = drive,
                .keep = slots,
                .asked = slots,
                .have = slots,
                .bytes = stg_row_int(&row, 3),
                .displaced = true,
            };
    }
}

void stg_finds_absorb(struct stg_catalog *catalog, const struct stg_record *record)
{
    STG_EACH_ROW (catalog->db, "DELETE FROM finds WHERE hash = ? RETURNING node, drive, bytes",
                  &record->hash)
        release(catalog, stg_cluster_node(&catalog->cluster, stg_row_int(&row, 0)),
                stg_row_int(&row, 1), stg_row_int(&row, 2));
}

uint64_t stg_finds_credit(struct stg_catalog *catalog, int64_t version, int64_t entries, int copies)
{
    if (!any_finds(catalog))
        return 0;
    return stg_db_number(catalog->db,
                         "SELECT total(min((size + 4095) / 4096 * 4096 * ?1, (SELECT"
                         "   total((bytes + 4095) / 4096 * 4096) FROM finds WHERE hash = o.hash)))"
                         " FROM objects o WHERE id IN"
                         " (SELECT object FROM files WHERE version = ?2 AND entry < ?3)",
                         copies, version, entries);
}

uint64_t stg_finds_prune(struct stg_catalog *catalog)
{
    stg_db_run(catalog->db, "UPDATE finds SET fate = ?", TO_DROP);
    uint64_t bytes = 0;
    for (size_t i = 0; i < catalog->cluster.count; i++) {
        catalog->cluster.nodes[i]->contact.has_orders = true;
        bytes += stg_node_usage(catalog->cluster.nodes[i]).unknown_bytes;
    }
    catalog->changes |= STG_CHANGED_ORDERS;
    return bytes;
}

void stg_finds_order_drops(struct stg_catalog *catalog, const struct stg_node *node, size_t max,
                           json_t *orders)
{
    STG_EACH_ROW (catalog->db,
                  "UPDATE finds SET fate = ?3 WHERE node = ?1 AND hash IN (SELECT hash FROM finds"
                  " WHERE node = ?1 AND fate = ?2 LIMIT ?4) RETURNING hash",
                  node->id, TO_DROP, DROPPING, max - STG_MIN(json_array_size(orders), max)) {
        struct stg_id hash = stg_row_id(&row, 0);
        json_array_append_new(orders, json_pack("{s:I, s:s, s:s, s:i}", "order",
                                                (json_int_t)++catalog->last_serial, "id",
                                                stg_id_text(&hash).text, "slots", "0", "priority",
                                                STG_PRIORITY_DROP));
    }
}

void stg_finds_resend(struct stg_catalog *catalog, const struct stg_node *node)
{
    stg_db_run(catalog->db, "UPDATE finds SET fate = ? WHERE node = ? AND fate = ?", TO_DROP,
               node->id, DROPPING);
}
