/* table.h - the file layout that manifests and hints share: a header, fixed-size rows, a heap.
 *
 *   magic[8]  format:4  crc32c(rows):4  crc32c(heap):4  rows:8  heap bytes:8  uid[16]  extra:8
 *   crc32c(the header so far):4
 *
 * Integers are little-endian. */
#pragma once

#include "shardstage/cursor.h"
#include "shardstage/error.h"
#include "shardstage/object.h"

/* How much a pass over a table reads before it lets the pages go. */
#define STG_TABLE_WINDOW_BYTES (32 << 20)

struct stg_table_kind {
    const char *magic;
    const char *noun; /* for messages */
    uint32_t format;
    size_t row_bytes;
};

struct stg_table {
    const uint8_t *map;
    size_t map_bytes;
    size_t row_bytes;
    uint64_t rows;
    const uint8_t *heap;
    uint64_t heap_bytes;
    struct stg_id uid;
    uint64_t extra;
};

int stg_table_map(int fd, const struct stg_table_kind *kind, struct stg_table *out,
                  struct stg_error *err);
void stg_table_unmap(struct stg_table *table);
struct stg_cursor stg_table_row(const struct stg_table *table, uint64_t index);

/* Takes the file's pages off this process's account. They stay in the page cache. */
void stg_table_release_pages(const struct stg_table *table);

int stg_table_damaged(const struct stg_table_kind *kind, struct stg_error *err);

/* One of the two regions that a writer appends to. */
struct stg_table_stream {
    uint64_t start;
    uint64_t length;
    uint32_t crc;
    size_t buffered;
    uint8_t buffer[65536];
};

struct stg_table_writer {
    const struct stg_table_kind *kind;
    int fd;
    int failure; /* the first negative errno */
    uint64_t row_count;
    struct stg_table_stream rows;
    struct stg_table_stream heap;
};

void stg_table_begin(struct stg_table_writer *writer, const struct stg_table_kind *kind, int fd,
                     uint64_t row_count);
void stg_table_append(struct stg_table_writer *writer, struct stg_table_stream *stream,
                      const void *data, size_t size);
void stg_table_refuse(struct stg_table_writer *writer); /* the caller gave an unfit entry */
int stg_table_finish(struct stg_table_writer *writer, const struct stg_id *uid, uint64_t extra,
                     struct stg_error *err);
