/* The shardindex.json of wids, which lists each shard's samples and has no offsets. */
#include "index/index.h"

#include "shardstage/api.h"

#include <string.h>

struct wids {
    json_t *shards;
    json_t *names; /* of this shard's members */
    char *key;
};

static int start(struct cli_index *index, __attribute__((unused)) struct stg_error *err)
{
    struct wids *wids = index->state = stg_alloc(1, sizeof *wids);
    wids->shards = json_array();
    wids->names = json_object();
    return 0;
}

/* wids splits at the first dot of the last component that has one, and skips only dotless names. */
static const char *split_of(const char *name)
{
    const char *last_dot = strrchr(name, '.');
    const char *slash = last_dot ? memrchr(name, '/', (size_t)(last_dot - name)) : NULL;
    return strchr(slash ? slash : name, '.');
}

static void add_member(void *context, const struct stg_shard_member *member)
{
    struct cli_index *index = context;
    struct wids *wids = index->state;
    if (!member->is_regular)
        return;
    if (member->is_sparse || !member->has_plain_header)
        cli_index_refuse(index, member, "needs more than a plain header, which is all wids reads",
                         "write the shard with ASCII names of up to 100 bytes, and no sparse file");
    else if (json_object_get(wids->names, member->name) ||
             json_object_set_new(wids->names, member->name, json_null()) < 0)
        cli_index_refuse(index, member, "occurs twice, or its name is not UTF-8",
                         "wids would misread the shard; rename the member");
    const char *split = split_of(member->name);
    if (split)
        cli_index_enter_sample(index, &wids->key, member->name, (size_t)(split - member->name));
}

static int keep_shard(struct cli_index *index, __attribute__((unused)) enum stg_shard_format format,
                      struct stg_error *err)
{
    struct wids *wids = index->state;
    json_t *url = cli_index_string(index->shard.path, err);
    if (!url)
        return -err->code;
    json_array_append_new(wids->shards, json_pack("{s:o, s:I, s:I}", "url", url, "nsamples",
                                                  (json_int_t)index->shard.samples, "filesize",
                                                  (json_int_t)index->shard.size_bytes));
    return 0;
}

static void forget_shard(struct cli_index *index)
{
    struct wids *wids = index->state;
    json_object_clear(wids->names);
    free(STG_TAKE(wids->key));
}

static int finish(struct cli_index *index, struct stg_error *err)
{
    const struct wids *wids = index->state;
    STG_AUTO_JSON json_t *whole =
        json_pack("{s:s, s:i, s:s, s:O}", "__kind__", "wids-shard-index-v1", "wids_version", 1,
                  "name", index->name, "shardlist", wids->shards);
    return cli_index_write_json(index, "shardindex.json", whole, err);
}

static void clear(struct cli_index *index)
{
    struct wids *wids = index->state;
    json_decref(wids->shards);
    json_decref(wids->names);
    free(wids);
}

const struct cli_index_writer cli_index_wids = {
    .loader = "wids",
    .observer = { .member = add_member },
    .start = start,
    .keep_shard = keep_shard,
    .forget_shard = forget_shard,
    .finish = finish,
    .clear = clear,
};
