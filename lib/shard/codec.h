/* codec.h - zlib, libbz2 and liblzma behind one call, for one stream at a time. */
#pragma once

#include "shardstage/cursor.h"
#include "shardstage/shard.h"

#define STG_CODEC_MEMORY_MAX (128 << 20) /* xz -9 needs 65 MiB */

enum stg_codec_status { STG_CODEC_GOING, STG_CODEC_ENDED, STG_CODEC_CORRUPT, STG_CODEC_TOO_BIG };

struct stg_codec;

/* By the magic at the start of a file; PLAIN if there is none. */
enum stg_shard_compression stg_codec_recognise(const uint8_t *bytes, size_t size);
/* The name of a format that neither loader reads, or NULL. */
const char *stg_codec_foreign(const uint8_t *bytes, size_t size);
/* Whether byte, after the end of a stream, starts another that the format allows. */
bool stg_codec_continues(enum stg_shard_compression compression, uint8_t byte);

struct stg_codec *stg_codec_new(enum stg_shard_compression compression);
void stg_codec_free(struct stg_codec *codec); /* accepts NULL */

/* Goes on until in is empty, out is full or the status is not GOING. Both are under 4 GiB. */
enum stg_codec_status stg_codec_run(struct stg_codec *codec, struct stg_cursor *in,
                                    struct stg_writer *out);
const char *stg_codec_fault(const struct stg_codec *codec); /* after CORRUPT */
