#include "outputs/output.h"

#include "outputs/tree.h"
#include "shardstage/system.h"

#include <string.h>

#define INO_EPOCH INT64_C(1735689600000000) /* 2025, which keeps inodes under 2^50 until 2060 */
#define NOTES_MAX 1000
#define STAMP_BYTES 8

void stg_output_clear(struct stg_output *output)
{
    stg_dataset_clear(&output->dataset);
}

int64_t stg_output_find(struct stg_db *db, const char *name)
{
    return stg_db_number(
        db, "SELECT o.id FROM datasets d JOIN outputs o ON o.dataset = d.id WHERE name = ?", name);
}

bool stg_output_load(struct stg_outputs *outputs, int64_t id, struct stg_output *out)
{
    STG_EACH_ROW (outputs->db, "SELECT dataset, created, flushed FROM outputs WHERE id = ?", id) {
        out->id = id;
        out->created_ms = stg_row_int(&row, 1);
        out->flushed = stg_row_int(&row, 2);
        return stg_dataset_load(outputs->catalog, stg_row_int(&row, 0), &out->dataset);
    }
    return false;
}

/* The output's readers and writers guard its root, so its mode need not. */
int64_t stg_output_create(struct stg_outputs *outputs, int64_t id, const struct stg_person *owner)
{
    id = id ? id : stg_outputs_new_ino(outputs);
    stg_db_run(outputs->db, "INSERT INTO outputs (id, created) VALUES (?, ?)", id, outputs->now_ms);
    struct stg_inode root = {
        .ino = id,
        .output = id,
        .kind = STG_FOLDER,
        .mode = 0777,
        .uid = owner->uid,
        .gid = owner->gid_count > 0 ? owner->gids[0] : 0,
    };
    stg_inode_create(outputs, &root, NULL);
    return id;
}

void stg_output_publish(struct stg_outputs *outputs, int64_t id, struct stg_dataset *dataset)
{
    stg_dataset_save(outputs->catalog, dataset);
    stg_db_run(outputs->db, "UPDATE outputs SET dataset = ?, state = ? WHERE id = ?", dataset->id,
               STG_OUTPUT_LIVE, id);
}

/* Two stores may be one server, so only the URLs are compared. */
int64_t stg_output_overlapping(struct stg_outputs *outputs, const struct stg_dataset *dataset)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT o.id, scope FROM outputs o JOIN datasets d ON d.id = o.dataset") {
        const char *scope = stg_row_text(&row, 1);
        if (stg_prefix_covers(scope, dataset->scope) || stg_prefix_covers(dataset->scope, scope))
            return stg_row_int(&row, 0);
    }
    return 0;
}

int64_t stg_outputs_stamp(struct stg_outputs *outputs)
{
    if (!outputs->last_stamp)
        outputs->last_stamp = STG_MAX(stg_db_number(outputs->db, "SELECT last FROM stamps"), 1);
    int64_t floor = STG_MAX(outputs->now_ms * 1000, INO_EPOCH + 1000);
    outputs->last_stamp = STG_MAX(outputs->last_stamp + 1, floor);
    stg_db_run(outputs->db, "UPDATE stamps SET last = ?", outputs->last_stamp);
    return outputs->last_stamp;
}

int64_t stg_outputs_new_ino(struct stg_outputs *outputs)
{
    return stg_outputs_stamp(outputs) - INO_EPOCH;
}

struct stg_id stg_outputs_new_blob_id(struct stg_outputs *outputs)
{
    struct stg_id id;
    stg_random(&id, STG_ID_BYTES - STAMP_BYTES);
    uint64_t stamp = (uint64_t)stg_outputs_stamp(outputs);
    for (size_t i = 0; i < STAMP_BYTES; i++)
        id.bytes[STG_ID_BYTES - STAMP_BYTES + i] = (uint8_t)(stamp >> (8 * i));
    return id;
}

int64_t stg_blob_id_stamp(const struct stg_id *id)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < STAMP_BYTES; i++)
        stamp |= (uint64_t)id->bytes[STG_ID_BYTES - STAMP_BYTES + i] << (8 * i);
    return (int64_t)stamp;
}

void stg_output_note(struct stg_outputs *outputs, int64_t output, enum stg_note kind,
                     const char *path, const char *message)
{
    stg_db_run(
        outputs->db,
        "DELETE FROM notes WHERE ?2 AND output = ?1 AND kind = ?2 AND path = ?3 AND message = ?4",
        output, kind, path, message);
    int64_t number =
        1 + stg_db_number(outputs->db,
                          "SELECT max(number) FROM notes WHERE output = ? AND kind = ?", output,
                          kind);
    stg_db_run(outputs->db, "INSERT INTO notes VALUES (?, ?, ?, ?, ?)", output, kind, number, path,
               message);
    stg_db_run(outputs->db, "DELETE FROM notes WHERE output = ? AND kind = ? AND number <= ?",
               output, kind, number - NOTES_MAX);
}
