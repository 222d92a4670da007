/* source.h - the bytes of an upload, and their checksums. */
#pragma once

#include "shardstage/upload.h"

/* One of text, object and fd, in that order. Only an object's source is bound to one thread. */
struct stg_up_source {
    uint64_t size;
    const char *text;
    const struct stg_object *object;
    int fd;

    /* For an object: the run of it that was fetched last. */
    struct stg_stores *stores;
    const struct stg_upload *upload;
    struct stg_fetcher *fetcher;
    uint8_t *window;
    uint64_t window_offset;
    size_t window_size;
};

void stg_up_source_clear(struct stg_up_source *source);
int stg_up_source_read(struct stg_up_source *source, void *data, size_t size, uint64_t offset,
                       struct stg_error *err);

struct stg_up_digest {
    char base64[25];
    char hex[33];
};

/* Of length bytes from offset. Gives up with ECANCELED once *stop is set, unless stop is NULL. */
int stg_up_source_digest(struct stg_up_source *source, uint64_t offset, uint64_t length,
                         enum stg_upload_checksum kind, const _Atomic bool *stop,
                         struct stg_up_digest *out, struct stg_error *err);
