/* shared.h - a sparse table in memory that another process can map. It starts with its format, as
 * a uint32_t. */
#pragma once

#include "shardstage/error.h"

#include <stddef.h>
#include <stdint.h>

struct stg_shared_spec {
    const char *name;
    uint32_t format;
    size_t size;
};

struct stg_shared {
    int fd;
    void *memory;
    size_t size;
};

/* Maps the table behind fd, which it borrows only during the call, or a new one if fd is -1. */
int stg_shared_map(const struct stg_shared_spec *spec, int fd, struct stg_shared *out,
                   struct stg_error *err);
void stg_shared_unmap(struct stg_shared *shared);

/* Zeroed private memory that costs nothing until it is touched. munmap frees it. */
int stg_sparse_new(size_t size, void **out, struct stg_error *err);
