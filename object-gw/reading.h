/* reading.h - a fetch by blocking calls, on a pool thread.
 *
 * The thread reads into memory of its own and delivers from there. It can then be abandoned at any
 * moment: it no longer has the caller's buffer to write to when its call returns. */
#pragma once

#include "backend.h"

/* What the thread is to fetch. */
struct stg_gw_reading {
    struct stg_gw_store *store;
    char *url, *etag;
    uint64_t offset;
    size_t length;
};

struct stg_gw_reader {
    int (*read)(struct stg_gw_reading *reading, struct stg_error *err);
    const char *remedy; /* for a read that delivers nothing within the store's timeout */
    int64_t grace_ms;   /* added to that, for a read that keeps its own deadline */
};

/* For a backend's table. */
void stg_gw_reading_start(struct stg_gw_job *job, const struct stg_gw_store *store,
                          const struct stg_gw_reader *reader);
void stg_gw_reading_abandon(struct stg_gw_job *job);

/* For the thread. at counts from the start of the fetch. Both are false once it is abandoned. */
bool stg_gw_reading_deliver(struct stg_gw_reading *reading, size_t at, const void *data,
                            size_t size);
bool stg_gw_reading_wanted(struct stg_gw_reading *reading);
