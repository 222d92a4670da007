/* tar.h - walks a tar of any dialect, and sees the damage that readers pass over in silence. */
#pragma once

#include "shard/samples.h"
#include "shard/tar_header.h"
#include "shard/walk.h"

#define STG_TAR_EXTENSION_MAX (1 << 20) /* bytes of pax records, or of a long name */
#define STG_TAR_NAME_MAX (8 << 10)      /* a global name costs this much for every member */

/* Start it zeroed. */
struct stg_tar {
    enum {
        STG_TAR_HEADER,
        STG_TAR_EXTENSION,  /* the payload of a pax or long-name header */
        STG_TAR_SPARSE_MAP, /* blocks between an old GNU sparse header and its payload */
        STG_TAR_PAYLOAD,
        STG_TAR_PADDING,
        STG_TAR_OVER, /* past the first zero block */
    } state;
    uint8_t block[STG_TAR_BLOCK];
    size_t filled; /* of block or extension */
    uint64_t left; /* of a payload or its padding */
    char *extension;

    struct stg_tar_header header;
    struct stg_tar_overrides pending, global;
    bool awaits_member; /* an extension has been read */
    uint64_t start;     /* of the member's first block, or of the end marker */
    struct stg_shard_member member;
    uint64_t member_count;
    char last_name[200]; /* of the latest whole member; may be cut */
    struct stg_samples samples;

    uint64_t junk_offset; /* of the first byte after the end that is not zero, or 0 */
    uint64_t zero_blocks; /* in a row, up to here */

    struct stg_tar_break {
        bool happened;
        uint64_t offset;
        uint64_t member_count;
        uint64_t samples;
    } stream_break;
};

/* Takes at least one byte of in, which must have one. */
void stg_tar_step(struct stg_tar *tar, struct stg_walk *walk, struct stg_cursor *in);

uint64_t stg_tar_skippable(const struct stg_tar *tar);
void stg_tar_skip(struct stg_tar *tar, struct stg_walk *walk, uint64_t count);

/* Another compressed stream starts here. The loader reads only the first. */
void stg_tar_break_stream(struct stg_tar *tar, struct stg_walk *walk);

void stg_tar_finish(struct stg_tar *tar, struct stg_walk *walk);
void stg_tar_clear(struct stg_tar *tar);

/* In tar_end.c: judges block, of which size bytes are there, as what follows the end marker. */
void stg_tar_pass_end(struct stg_tar *tar, struct stg_walk *walk, size_t size);
/* Reports damage between members, where the loader stops quietly unless an extension came first. */
void stg_tar_fail_header(struct stg_tar *tar, struct stg_walk *walk, const char *kind,
                         const char *what, const char *why);
