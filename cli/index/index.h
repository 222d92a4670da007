/* index.h - what the writers of loaders' indexes share.
 *
 * A writer is shown each shard's members or records as it is checked, and is then told to keep
 * or to drop what it made of them. Every loader has its own idea of a sample. */
#pragma once

#include "index/folder.h"

#include "shardstage/shard.h"

struct cli_index {
    const char *name;          /* the dataset's */
    const char *root;          /* the frozen path of its version */
    struct stg_strings shards; /* relative to root */
    struct cli_folder out;
    void *state; /* the writer's */

    struct cli_index_shard {
        const char *name;
        const char *path;
        uint64_t size_bytes;
        uint64_t samples;       /* as this loader counts */
        FILE *body;             /* an empty scratch file */
        struct stg_error fault; /* why it cannot be indexed; code is 0 if it can */
    } shard;
};

struct cli_index_writer {
    const char *loader;
    struct stg_shard_observer observer; /* its context is the index; no record, no TFRecord */
    int (*start)(struct cli_index *index, struct stg_error *err);
    int (*keep_shard)(struct cli_index *index, enum stg_shard_format format, struct stg_error *err);
    void (*forget_shard)(struct cli_index *index); /* after every shard, kept or not */
    int (*finish)(struct cli_index *index, struct stg_error *err); /* may be NULL */
    void (*clear)(struct cli_index *index);                        /* even if start failed */
};

extern const struct cli_index_writer cli_index_dali, cli_index_wids, cli_index_energon;

/* Notes the first reason why the shard cannot be indexed. */
void cli_index_refuse(struct cli_index *index, const struct stg_shard_member *member,
                      const char *why, const char *remedy);

/* Counts a sample if the first length bytes of name are not *key, which they then become. */
bool cli_index_enter_sample(struct cli_index *index, char **key, const char *name, size_t length);

int cli_index_write_json(struct cli_index *index, const char *name, const json_t *value,
                         struct stg_error *err);

/* text as a JSON string, or NULL with err filled if it is not UTF-8. */
json_t *cli_index_string(const char *text, struct stg_error *err);
