#include "policy/cluster.h"

#include "shardstage/scope.h"

static int compare_id(const void *id, const void *node)
{
    int64_t left = *(const int64_t *)id;
    int64_t right = (*(struct stg_node *const *)node)->id;
    return (left > right) - (left < right);
}

struct stg_node *stg_cluster_node(const struct stg_cluster *cluster, int64_t id)
{
    if (cluster->count == 0)
        return NULL;
    struct stg_node **found =
        bsearch(&id, cluster->nodes, cluster->count, sizeof *cluster->nodes, compare_id);
    return found ? *found : NULL;
}

struct stg_drive *stg_node_drive(const struct stg_node *node, int64_t id)
{
    for (size_t i = 0; i < node->drive_count; i++)
        if (node->drives[i].id == id)
            return &node->drives[i];
    return NULL;
}

static uint64_t less(uint64_t bytes, uint64_t taken)
{
    return bytes - STG_MIN(bytes, taken);
}

uint64_t stg_drive_room(const struct stg_drive *drive)
{
    uint64_t taken_bytes = drive->reserved_bytes + drive->unknown_bytes +
                           STG_MAX(drive->outputs.dirty_bytes, drive->outputs.reserve_bytes);
    return drive->error ? 0 : less(drive->capacity_bytes, taken_bytes);
}

struct stg_usage stg_node_usage(const struct stg_node *node)
{
    struct stg_usage usage = { 0 };
    for (size_t i = 0; i < node->drive_count; i++) {
        const struct stg_drive *drive = &node->drives[i];
        if (drive->error)
            continue;
        usage.capacity_bytes += less(drive->capacity_bytes, drive->unknown_bytes);
        usage.used_bytes += drive->used_bytes;
        usage.reserved_bytes += drive->reserved_bytes;
        usage.wanted_bytes += drive->wanted_bytes;
        usage.dirty_bytes += drive->outputs.dirty_bytes;
        usage.room_bytes += stg_drive_room(drive);
        usage.unknown_bytes += drive->unknown_bytes;
    }
    return usage;
}

struct stg_usage stg_cluster_usage(const struct stg_cluster *cluster, size_t *count)
{
    struct stg_usage total = { 0 };
    size_t taking = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        if (!stg_node_takes_data(cluster->nodes[i]))
            continue;
        struct stg_usage usage = stg_node_usage(cluster->nodes[i]);
        total.capacity_bytes += usage.capacity_bytes;
        total.used_bytes += usage.used_bytes;
        total.unknown_bytes += usage.unknown_bytes;
        total.reserved_bytes += usage.reserved_bytes;
        total.wanted_bytes += usage.wanted_bytes;
        total.dirty_bytes += usage.dirty_bytes;
        total.room_bytes += usage.room_bytes;
        taking++;
    }
    if (count)
        *count = taking;
    return total;
}

uint64_t stg_cluster_excess(const struct stg_cluster *cluster, int64_t percent)
{
    uint64_t capacity_bytes = 0;
    uint64_t wanted_bytes = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        const struct stg_node *node = cluster->nodes[i];
        if (node->health == STG_LOST || node->draining)
            continue;
        struct stg_usage usage = stg_node_usage(node);
        capacity_bytes += usage.capacity_bytes;
        wanted_bytes += usage.wanted_bytes + usage.dirty_bytes;
    }
    return less(wanted_bytes, (uint64_t)((double)capacity_bytes * (double)percent / 100));
}

enum stg_health stg_health_after(enum stg_health health, int64_t silent_ms, int64_t timeout_ms,
                                 int64_t rebuild_delay_ms)
{
    if (health == STG_UP && silent_ms > timeout_ms)
        return STG_DOWN;
    if (health == STG_DOWN && silent_ms > timeout_ms + rebuild_delay_ms)
        return STG_LOST;
    return health;
}
