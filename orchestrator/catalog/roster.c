#include "catalog/roster.h"

#include "shardstage/system.h"

#include <string.h>

static struct stg_node *append_node(struct stg_cluster *cluster, int64_t id, const char *name)
{
    struct stg_node *node = stg_alloc(1, sizeof *node);
    node->id = id;
    node->name = stg_copy(name);
    node->unsettled = -1;
    node->contact.heard_ms = stg_now_ms();
    cluster->nodes = stg_resize(cluster->nodes, cluster->count + 1, sizeof *cluster->nodes);
    cluster->nodes[cluster->count++] = node;
    return node;
}

static struct stg_drive *append_drive(struct stg_node *node, int64_t id, const char *label)
{
    node->drives = stg_resize(node->drives, node->drive_count + 1, sizeof *node->drives);
    node->drives[node->drive_count] = (struct stg_drive){ .id = id, .label = stg_copy(label) };
    return &node->drives[node->drive_count++];
}

static void clear_drive(struct stg_drive *drive)
{
    free(drive->label);
    free(drive->path);
    free(drive->error);
}

void stg_roster_clear(struct stg_cluster *cluster)
{
    for (size_t i = 0; i < cluster->count; i++) {
        struct stg_node *node = cluster->nodes[i];
        for (size_t j = 0; j < node->drive_count; j++)
            clear_drive(&node->drives[j]);
        free(node->drives);
        free(node->name);
        free(node->address);
        free(node->host);
        free(node->rack);
        free(node->io);
        free(node);
    }
    free(cluster->nodes);
    *cluster = (struct stg_cluster){ 0 };
}

static void load_nodes(const struct stg_catalog *catalog, struct stg_cluster *cluster)
{
    STG_EACH_ROW (catalog->db, "SELECT id, name, address, host, rack, io, health, draining,"
                               " removed, share, unsettled FROM nodes ORDER BY id") {
        struct stg_node *node = append_node(cluster, stg_row_int(&row, 0), stg_row_text(&row, 1));
        node->address = stg_row_copy(&row, 2);
        node->host = stg_row_copy(&row, 3);
        node->rack = stg_row_copy(&row, 4);
        node->io = stg_row_copy(&row, 5);
        node->health = stg_row_int(&row, 6);
        node->draining = stg_row_int(&row, 7);
        node->removed = stg_row_int(&row, 8);
        node->share = stg_row_int(&row, 9);
        node->unsettled = stg_row_int(&row, 10);
        const struct stg_node *known = stg_cluster_node(&catalog->cluster, node->id);
        if (known) {
            node->contact = known->contact;
            node->shed = known->shed;
        }
        node->contact.has_orders = node->contact.blobs.has_orders = true;
    }
}

static void load_drives(const struct stg_catalog *catalog, const struct stg_cluster *cluster)
{
    STG_EACH_ROW (catalog->db,
                  "SELECT node, id, label, path, error, capacity, used, reserved, wanted,"
                  " unknown, output_dirty, output_reserve FROM drives ORDER BY id") {
        struct stg_node *node = stg_cluster_node(cluster, stg_row_int(&row, 0));
        if (!node)
            continue;
        struct stg_drive *drive = append_drive(node, stg_row_int(&row, 1), stg_row_text(&row, 2));
        drive->path = stg_row_copy(&row, 3);
        drive->error = stg_row_copy(&row, 4);
        drive->capacity_bytes = stg_row_int(&row, 5);
        drive->used_bytes = stg_row_int(&row, 6);
        drive->reserved_bytes = stg_row_int(&row, 7);
        drive->wanted_bytes = stg_row_int(&row, 8);
        drive->unknown_bytes = stg_row_int(&row, 9);
        const struct stg_node *known = stg_cluster_node(&catalog->cluster, node->id);
        const struct stg_drive *before = known ? stg_node_drive(known, drive->id) : NULL;
        if (before)
            drive->outputs = before->outputs;
        drive->outputs.dirty_bytes = stg_row_int(&row, 10);
        drive->outputs.reserve_bytes = stg_row_int(&row, 11);
    }
}

void stg_roster_load(struct stg_catalog *catalog)
{
    STG_AUTO(stg_roster_clear) struct stg_cluster spare = { 0 };
    load_nodes(catalog, &spare);
    load_drives(catalog, &spare);
    struct stg_error err;
    if (stg_db_check(catalog->db, &err) < 0)
        return;
    struct stg_cluster loaded = spare;
    spare = catalog->cluster;
    catalog->cluster = loaded;
}

static void save_node(struct stg_db *db, const struct stg_node *node)
{
    stg_db_run(db,
               "UPDATE nodes SET address = ?, host = ?, rack = ?, io = ?, health = ?, draining = ?,"
               " removed = ?, share = ?, unsettled = ? WHERE id = ?",
               node->address, node->host, node->rack, node->io, node->health, node->draining,
               node->removed, node->share, node->unsettled, node->id);
    for (size_t i = 0; i < node->drive_count; i++) {
        const struct stg_drive *drive = &node->drives[i];
        stg_db_run(db,
                   "UPDATE drives SET path = ?, error = ?, capacity = ?, used = ?, reserved = ?,"
                   " wanted = ?, unknown = ?, output_dirty = ?, output_reserve = ? WHERE id = ?",
                   drive->path, drive->error, drive->capacity_bytes, drive->used_bytes,
                   drive->reserved_bytes, drive->wanted_bytes, drive->unknown_bytes,
                   drive->outputs.dirty_bytes, drive->outputs.reserve_bytes, drive->id);
    }
}

void stg_roster_save(struct stg_catalog *catalog)
{
    for (size_t i = 0; i < catalog->cluster.count; i++)
        if (catalog->cluster.nodes[i]->dirty)
            save_node(catalog->db, catalog->cluster.nodes[i]);
}

struct stg_node *stg_roster_find(const struct stg_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->cluster.count; i++)
        if (strcmp(catalog->cluster.nodes[i]->name, name) == 0)
            return catalog->cluster.nodes[i];
    return NULL;
}

struct stg_node *stg_roster_add(struct stg_catalog *catalog, const char *name)
{
    int64_t id = stg_db_insert(catalog->db, "INSERT INTO nodes (name) VALUES (?)", name);
    struct stg_node *node = append_node(&catalog->cluster, id, name);
    node->dirty = true;
    return node;
}

struct stg_drive *stg_roster_find_drive(const struct stg_node *node, const char *label)
{
    for (size_t i = 0; i < node->drive_count; i++)
        if (strcmp(node->drives[i].label, label) == 0)
            return &node->drives[i];
    return NULL;
}

struct stg_drive *stg_roster_add_drive(struct stg_catalog *catalog, struct stg_node *node,
                                       const char *label)
{
    node->dirty = true;
    return append_drive(node,
                        stg_db_insert(catalog->db, "INSERT INTO drives (node, label) VALUES (?, ?)",
                                      node->id, label),
                        label);
}

void stg_roster_remove_drive(struct stg_catalog *catalog, struct stg_node *node, size_t index)
{
    struct stg_drive *drive = &node->drives[index];
    stg_db_run(catalog->db, "DELETE FROM drives WHERE id = ?", drive->id);
    clear_drive(drive);
    memmove(drive, drive + 1, (--node->drive_count - index) * sizeof *drive);
    stg_roster_unsettle(catalog, node);
}

void stg_roster_unsettle(struct stg_catalog *catalog, struct stg_node *node)
{
    node->unsettled = 0;
    node->dirty = true;
    catalog->changes |= STG_CHANGED_NAMES | STG_CHANGED_WORK;
}
