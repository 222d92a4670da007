/* content.h - a file's decompressed bytes: tells their format and hands them to its walker. */
#pragma once

#include "shard/tar.h"
#include "shard/tfrecord.h"

/* The first bytes of a file, which are enough to tell its format. */
struct stg_head {
    uint8_t bytes[STG_TAR_BLOCK];
    size_t size;
};

/* Start it zeroed but for named and the walk's observer and offset_max. */
struct stg_content {
    struct stg_walk walk;
    enum stg_shard_format named;
    bool is_told; /* the result has its format */
    struct stg_head head;
    struct stg_tar tar;
    struct stg_tfrecord records;
};

/* Takes what it lacks from in. True when it is full. */
bool stg_head_fill(struct stg_head *head, struct stg_cursor *in);
/* RAW unless a header's checksum holds. */
enum stg_shard_format stg_head_format(const struct stg_head *head);

void stg_content_feed(struct stg_content *content, struct stg_cursor *in);
/* Tells the format from what has come, if that is still open. */
void stg_content_tell(struct stg_content *content);
bool stg_content_done(const struct stg_content *content);
void stg_content_finish(struct stg_content *content);
