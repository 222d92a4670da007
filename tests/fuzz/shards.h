/* shards.h - what the targets for tar and TFRecord share. */
#pragma once

#include "../unit/lib/rig_shard.h"
#include "fuzz.h"

/* The input as a file, which stays valid until the next call. */
static inline struct file *file_of(const char *bytes, size_t size)
{
    static struct file file;
    file.size = 0;
    append(&file, bytes, STG_MIN(size, (size_t)FUZZ_INPUT_MAX));
    return &file;
}

/* Plain, and in each compression as two streams. */
static inline void seed_shard(const struct file *file)
{
    static struct file packed;
    fuzz_seed(file->bytes, file->size);
    for (enum stg_shard_compression kind = STG_SHARD_GZIP; kind <= STG_SHARD_XZ; kind++) {
        size_t half = file->size / 2;
        packed.size = 0;
        add_stream(&packed, kind, file->bytes, half);
        add_stream(&packed, kind, file->bytes + half, file->size - half);
        fuzz_seed(packed.bytes, packed.size);
    }
}
