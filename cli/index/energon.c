/* A Megatron Energon dataset: each shard with its .idx beside it, and .nv-meta. A version is
 * read-only, so the shards in the folder are links into it. */
#include "index/energon_db.h"
#include "index/index.h"
#include "output.h"

#include "shardstage/api.h"
#include "shardstage/system.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define META ".nv-meta/"

struct energon {
    struct cli_energon_db *db;
    json_t *counts;
    char *key; /* of the sample whose end is still to come */
    uint64_t sample_offset;
};

static int start(struct cli_index *index, struct stg_error *err)
{
    struct energon *energon = index->state = stg_alloc(1, sizeof *energon);
    energon->counts = json_object();
    STG_AUTO_FREE char *path = NULL;
    if (cli_folder_reserve(&index->out, META "index.sqlite", &path, err) < 0)
        return -err->code;
    return cli_energon_db_open(path, &energon->db, err);
}

/* One sample ends at offset, and the next, if any, starts there. */
static void mark_boundary(void *context, uint64_t offset)
{
    struct cli_index *index = context;
    struct energon *energon = index->state;
    fwrite(&offset, sizeof offset, 1, index->shard.body);
    if (energon->key &&
        !cli_energon_db_add_sample(energon->db, index->shard.samples - 1, energon->key,
                                   energon->sample_offset, offset - energon->sample_offset) &&
        index->shard.fault.code == 0)
        stg_error_set(&index->shard.fault, EINVAL,
                      "Energon needs keys that are unique across the dataset; rename the members",
                      "the key '%.200s' occurs twice", energon->key);
    energon->sample_offset = offset;
}

static void add_member(void *context, const struct stg_shard_member *member)
{
    struct cli_index *index = context;
    struct energon *energon = index->state;
    if (member->key_length == 0)
        return;
    if (member->is_sparse)
        cli_index_refuse(index, member, "is sparse", "make the tar without --sparse");
    if (member->starts_sample) {
        mark_boundary(index, member->header_offset);
        cli_index_enter_sample(index, &energon->key, member->name, member->key_length);
    }
    cli_energon_db_add_part(energon->db, index->shard.samples - 1, member);
}

static bool links_to_dataset(const char *path, const char *dataset)
{
    char target[PATH_MAX] = "";
    STG_AUTO_FREE char *version = stg_format("/%s@", dataset);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, version);
}

/* Only a link of ours is replaced. Any other file may be the shard's only copy. */
static int link_shard(struct cli_index *index, struct stg_error *err)
{
    const struct cli_index_shard *shard = &index->shard;
    STG_AUTO_FREE char *present = stg_format("%s/%s", index->out.path, shard->name);
    struct stat status;
    if (stat(present, &status) == 0 && !links_to_dataset(present, index->name))
        return (uint64_t)status.st_size == shard->size_bytes
                   ? 0
                   : stg_fail(err, EEXIST, "give --out a folder of its own",
                              "%s exists and is another file", present);
    STG_AUTO_FREE char *path = NULL;
    if (cli_folder_reserve(&index->out, shard->name, &path, err) < 0)
        return -err->code;
    if (symlink(shard->path, path) < 0)
        return stg_fail(err, errno, NULL, "cannot make the link %s: %m", present);
    return 0;
}

static int keep_shard(struct cli_index *index, __attribute__((unused)) enum stg_shard_format format,
                      struct stg_error *err)
{
    struct energon *energon = index->state;
    STG_AUTO_JSON json_t *valid = cli_index_string(index->shard.name, err);
    STG_AUTO_FREE char *name = stg_format("%s.idx", index->shard.name);
    if (!valid || link_shard(index, err) < 0 ||
        cli_folder_write(&index->out, name, "", index->shard.body, err) < 0)
        return -err->code;
    json_object_set_new(energon->counts, index->shard.name,
                        json_integer((json_int_t)index->shard.samples));
    return cli_energon_db_keep_shard(energon->db, err);
}

static void forget_shard(struct cli_index *index)
{
    struct energon *energon = index->state;
    cli_energon_db_forget_shard(energon->db);
    free(STG_TAKE(energon->key));
}

static int write_uuid(struct cli_index *index, struct stg_error *err)
{
    uint8_t bytes[16];
    char hex[2 * sizeof bytes + 1];
    stg_random(bytes, sizeof bytes);
    stg_hex_encode(bytes, sizeof bytes, hex);
    STG_AUTO_FREE char *uuid =
        stg_format("%.8s-%.4s-4%.3s-8%.3s-%.12s", hex, hex + 8, hex + 13, hex + 17, hex + 20);
    return cli_folder_write(&index->out, META "index.uuid", uuid, NULL, err);
}

/* People edit the split and the sample type, so those files are only a start. JSON is YAML. */
static int write_settings(struct cli_index *index, json_t *counts, struct stg_error *err)
{
    static const char crude[] = "__module__: megatron.energon\n__class__: CrudeWebdataset\n";
    if (!cli_folder_has(&index->out, META "dataset.yaml") &&
        cli_folder_write(&index->out, META "dataset.yaml", crude, NULL, err) < 0)
        return -err->code;
    if (cli_folder_has(&index->out, META "split.yaml")) {
        cli_note("%s/" META "split.yaml is kept; remove it first to have every shard in train",
                 index->out.path);
        return 0;
    }
    json_t *names = json_array();
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    STG_AUTO_JSON json_t *split = json_pack("{s:{s:o, s:[], s:[]}, s:[]}", "split_parts", "train",
                                            names, "val", "test", "exclude");
    return cli_index_write_json(index, META "split.yaml", split, err);
}

static int finish(struct cli_index *index, struct stg_error *err)
{
    struct energon *energon = index->state;
    STG_AUTO_JSON json_t *info =
        json_pack("{s:n, s:O}", "energon_version", "shard_counts", energon->counts);
    if (cli_energon_db_finish(energon->db, err) < 0 || write_uuid(index, err) < 0 ||
        write_settings(index, energon->counts, err) < 0)
        return -err->code;
    return cli_index_write_json(index, META ".info.json", info, err);
}

static void clear(struct cli_index *index)
{
    struct energon *energon = index->state;
    cli_energon_db_close(energon->db);
    json_decref(energon->counts);
    free(energon);
}

const struct cli_index_writer cli_index_energon = {
    .loader = "Energon",
    .observer = { .member = add_member, .members_end = mark_boundary },
    .start = start,
    .keep_shard = keep_shard,
    .forget_shard = forget_shard,
    .finish = finish,
    .clear = clear,
};
