/* attr.h - what the catalog says of an inode, and the paths in labels. Pure functions. */
#pragma once

#include "shardstage/blob.h"

#include <sys/stat.h>

/* All zeros for a file that has never had any. */
struct stg_content {
    struct stg_id blob;
    uint64_t generation;
    uint64_t size;
};

struct stg_attr {
    uint64_t ino;
    uint32_t mode; /* with the type */
    uint32_t uid;
    uint32_t gid;
    uint32_t nlink;
    int64_t atime_ns;
    int64_t mtime_ns;
    int64_t ctime_ns;
    struct stg_content content;
};

/* Fails with EPROTO. */
int stg_attr_parse(const json_t *json, struct stg_attr *out, struct stg_error *err);
struct stat stg_attr_to_stat(const struct stg_attr *attr);

/* A time that 64 bits of nanoseconds cannot hold becomes the nearest that they can. */
int64_t stg_time_to_ns(struct timespec time);

bool stg_content_has_blob(const struct stg_content *content);
bool stg_content_equal(const struct stg_content *a, const struct stg_content *b);

/* Gives the label the path that it has after the move. Returns whether the move concerns it. */
bool stg_label_follow(struct stg_blob_label *label, const struct stg_blob_move *move);
