#include "policy/blobs.h"

#include "shardstage/scope.h"

#include <string.h>

enum stg_arrival stg_arrival_of(const struct stg_arrival_facts *facts)
{
    if (!facts->newer)
        return STG_ARRIVAL_KNOWN;
    if (facts->current)
        return STG_ARRIVAL_TAKE;
    if (facts->replaced)
        return facts->orphaned && !facts->removed ? STG_ARRIVAL_CONFLICT : STG_ARRIVAL_SUPERSEDED;
    /* A draft from this tenure is its writer's own, and their order is that of their ids. */
    if (facts->issued ? facts->issued > facts->tenure : facts->from_writer) {
        bool overtaken = !facts->from_writer && facts->current_issued > facts->issued;
        return overtaken ? STG_ARRIVAL_SUPERSEDED : STG_ARRIVAL_TAKE;
    }
    if (facts->removed)
        return STG_ARRIVAL_SUPERSEDED;
    bool untouched = !facts->leased && facts->changed < facts->issued;
    return untouched ? STG_ARRIVAL_TAKE : STG_ARRIVAL_CONFLICT;
}

/* A stale copy is the base for pushing what was appended, and all that is left if the holders are
 * lost. So it goes only when the newer generation is as safe as it should be. */
enum stg_care stg_care_of_copy(const struct stg_care_facts *facts, bool stale, bool clean)
{
    if (!facts->wanted)
        return facts->in_use ? STG_CARE_LATER : STG_CARE_DROP;
    if (facts->writing)
        return STG_CARE_NONE;
    if (stale && !facts->stored && facts->holders < STG_MAX(facts->copies, 2))
        return STG_CARE_NONE;
    if (stale)
        return facts->in_use ? STG_CARE_LATER : STG_CARE_DROP;
    if (!facts->stored || !facts->settled)
        return STG_CARE_NONE;
    if (facts->evicting && !facts->in_use)
        return STG_CARE_DROP;
    return clean ? STG_CARE_NONE : STG_CARE_CLEAN;
}

bool stg_care_needs_copy(const struct stg_care_facts *facts)
{
    return facts->wanted && !facts->writing && !facts->stored && facts->holders > 0 &&
           facts->lasting < facts->copies;
}

static uint64_t drive_room(const struct stg_drive *drive, bool one_file)
{
    uint64_t taken_bytes = drive->reserved_bytes + drive->unknown_bytes;
    uint64_t limit_bytes = drive->capacity_bytes - STG_MIN(drive->capacity_bytes, taken_bytes);
    if (drive->outputs.share_bytes > 0 && !one_file)
        limit_bytes = STG_MIN(limit_bytes, drive->outputs.share_bytes);
    return drive->error ? 0 : limit_bytes - STG_MIN(limit_bytes, drive->outputs.dirty_bytes);
}

uint64_t stg_node_output_room(const struct stg_node *node, bool one_file)
{
    uint64_t room_bytes = 0;
    for (size_t i = 0; i < node->drive_count; i++) {
        uint64_t bytes = drive_room(&node->drives[i], one_file);
        room_bytes = one_file ? STG_MAX(room_bytes, bytes) : room_bytes + bytes;
    }
    return room_bytes;
}

/* 0 if it is taken, 1 if it shares a rack with one that is, and otherwise 2. */
static int distance(const struct stg_cluster *cluster, const struct stg_node *node,
                    const int64_t *taken, size_t taken_count)
{
    int least = 2;
    for (size_t i = 0; i < taken_count; i++) {
        const struct stg_node *other = stg_cluster_node(cluster, taken[i]);
        if (other == node)
            return 0;
        if (other && other->rack && node->rack && strcmp(other->rack, node->rack) == 0)
            least = 1;
    }
    return least;
}

struct stg_node *stg_blob_node_choose(const struct stg_cluster *cluster, uint64_t size_bytes,
                                      int64_t preferred, const int64_t *taken, size_t taken_count)
{
    struct stg_node *best = NULL;
    int best_distance = 0;
    uint64_t best_room = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        struct stg_node *node = cluster->nodes[i];
        uint64_t room = stg_node_output_room(node, true);
        int far = distance(cluster, node, taken, taken_count);
        if (!stg_node_takes_data(node) || room < size_bytes || far == 0)
            continue;
        if (node->id == preferred)
            return node;
        if (far > best_distance || (far == best_distance && room > best_room)) {
            best = node;
            best_distance = far;
            best_room = room;
        }
    }
    return best;
}

bool stg_writers_need_room(const struct stg_cluster *cluster)
{
    for (size_t i = 0; i < cluster->count; i++) {
        const struct stg_node *node = cluster->nodes[i];
        for (size_t j = 0; j < node->drive_count && node->health == STG_UP; j++) {
            const struct stg_drive *drive = &node->drives[j];
            const struct stg_drive_outputs *outputs = &drive->outputs;
            if (outputs->wanted_bytes > 0 && drive->wanted_bytes > 0 &&
                drive->wanted_bytes + outputs->dirty_bytes + outputs->wanted_bytes >
                    drive->capacity_bytes)
                return true;
        }
    }
    return false;
}
