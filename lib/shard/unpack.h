/* unpack.h - decompresses a file into its content, and judges the compression itself. */
#pragma once

#include "shard/content.h"

/* A file may expand to the allowance plus so many times its size, at every point. */
#define STG_UNPACK_ALLOWANCE (UINT64_C(256) << 20)
#define STG_UNPACK_RATIO 200

struct stg_unpack;

/* content must outlive it. size_bytes is of the compressed file. */
struct stg_unpack *stg_unpack_new(enum stg_shard_compression compression, uint64_t size_bytes,
                                  struct stg_content *content);
void stg_unpack_free(struct stg_unpack *unpack); /* accepts NULL */

void stg_unpack_feed(struct stg_unpack *unpack, struct stg_cursor *in);
void stg_unpack_finish(struct stg_unpack *unpack); /* before the content's */
