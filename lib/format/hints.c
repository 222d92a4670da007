/* Hints are a table whose extra field is the epoch. The heap is an array of holders, each
 * node:4 slots:8, and row i is the number of holders up to and including those of entry i. */
#include "shardstage/hints.h"

#include "format/table.h"

#include <errno.h>

#define ROW_BYTES 8
#define HOLDER_BYTES 12

static const struct stg_table_kind kind = { "STGHINTS", "placement file", STG_HINTS_FORMAT,
                                            ROW_BYTES };

struct stg_hints {
    struct stg_table table;
    struct stg_hints_info info;
};

struct stg_hints_writer {
    struct stg_hints_info info;
    uint64_t entry; /* whose holders are being added */
    struct stg_table_writer table;
};

static uint64_t holders_before(const struct stg_hints *hints, uint64_t entry)
{
    if (entry == 0)
        return 0;
    struct stg_cursor in = stg_table_row(&hints->table, entry - 1);
    return stg_take_le(&in, ROW_BYTES);
}

int stg_hints_open(int fd, struct stg_hints **out, struct stg_error *err)
{
    STG_AUTO(stg_hints_closep) struct stg_hints *hints = stg_alloc(1, sizeof *hints);
    int rc = stg_table_map(fd, &kind, &hints->table, err);
    if (rc < 0)
        return rc;
    const struct stg_table *table = &hints->table;
    for (uint64_t i = 0; i < table->rows; i++) {
        if (holders_before(hints, i) > holders_before(hints, i + 1))
            return stg_table_damaged(&kind, err);
        if (i * ROW_BYTES % STG_TABLE_WINDOW_BYTES == 0)
            stg_table_release_pages(table);
    }
    if (holders_before(hints, table->rows) != table->heap_bytes / HOLDER_BYTES)
        return stg_table_damaged(&kind, err);
    hints->info = (struct stg_hints_info){ table->uid, table->extra, table->rows };
    stg_table_release_pages(table);
    *out = STG_TAKE(hints);
    return 0;
}

void stg_hints_close(struct stg_hints *hints)
{
    if (hints)
        stg_table_unmap(&hints->table);
    free(hints);
}

void stg_hints_release_pages(const struct stg_hints *hints)
{
    stg_table_release_pages(&hints->table);
}

const struct stg_hints_info *stg_hints_info(const struct stg_hints *hints)
{
    return &hints->info;
}

size_t stg_hints_count(const struct stg_hints *hints, uint64_t entry)
{
    if (entry >= hints->info.entries)
        return 0;
    return holders_before(hints, entry + 1) - holders_before(hints, entry);
}

struct stg_holder stg_hints_holder(const struct stg_hints *hints, uint64_t entry, size_t index)
{
    uint64_t offset = (holders_before(hints, entry) + index) * HOLDER_BYTES;
    struct stg_cursor in = { .buf = hints->table.heap + offset, .len = HOLDER_BYTES };
    struct stg_holder holder = { .node = (uint32_t)stg_take_le(&in, 4) };
    holder.slots = stg_take_le(&in, 8);
    return holder;
}

struct stg_hints_writer *stg_hints_writer_new(int fd, const struct stg_hints_info *info)
{
    struct stg_hints_writer *writer = stg_alloc(1, sizeof *writer);
    writer->info = *info;
    stg_table_begin(&writer->table, &kind, fd, info->entries);
    return writer;
}

static void close_entries_before(struct stg_hints_writer *writer, uint64_t entry)
{
    for (; writer->entry < entry; writer->entry++) {
        uint8_t row[ROW_BYTES];
        struct stg_writer out = { .buf = row, .len = sizeof row };
        stg_put_le(&out, writer->table.heap.length / HOLDER_BYTES, ROW_BYTES);
        stg_table_append(&writer->table, &writer->table.rows, row, sizeof row);
    }
}

void stg_hints_writer_add(struct stg_hints_writer *writer, uint64_t entry, struct stg_holder holder)
{
    if (entry < writer->entry || entry >= writer->info.entries) {
        stg_table_refuse(&writer->table);
        return;
    }
    close_entries_before(writer, entry);
    uint8_t bytes[HOLDER_BYTES];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    stg_put_le(&out, holder.node, 4);
    stg_put_le(&out, holder.slots, 8);
    stg_table_append(&writer->table, &writer->table.heap, bytes, sizeof bytes);
}

int stg_hints_writer_finish(struct stg_hints_writer *writer, struct stg_error *err)
{
    close_entries_before(writer, writer->info.entries);
    int rc = stg_table_finish(&writer->table, &writer->info.uid, writer->info.epoch, err);
    free(writer);
    return rc;
}
