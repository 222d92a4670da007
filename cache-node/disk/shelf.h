/* shelf.h - all of a node's drives. An object is on at most one of them. Thread-safe. */
#pragma once

#include "disk/drive.h"

struct stg_shelf {
    struct stg_drive *drives; /* as configured, those that have failed included */
    size_t count;
    bool uring;
};

/* Succeeds if a drive works and no folder is refused as label.h describes. Close it either way. */
int stg_shelf_open(struct stg_shelf *shelf, const struct stg_cache_config *config,
                   const struct stg_drive_watcher *watcher, struct stg_error *err);
void stg_shelf_close(struct stg_shelf *shelf);

/* The drive that has a record of id, or NULL. */
struct stg_drive *stg_shelf_find(const struct stg_shelf *shelf, const struct stg_id *id,
                                 struct stg_record *out);
