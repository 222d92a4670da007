#include "format/table.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAGIC_BYTES 8
#define HEADER_BYTES 64

int stg_table_damaged(const struct stg_table_kind *kind, struct stg_error *err)
{
    return stg_fail(err, EBADMSG, "delete it; it is made again from the catalog",
                    "the %s is damaged", kind->noun);
}

static uint32_t checksum(const struct stg_table *table, const uint8_t *data, size_t size)
{
    uint32_t crc = 0;
    for (size_t done = 0; done < size; done += STG_TABLE_WINDOW_BYTES) {
        crc = stg_crc32c(crc, data + done, STG_MIN(size - done, (size_t)STG_TABLE_WINDOW_BYTES));
        stg_table_release_pages(table);
    }
    return crc;
}

static int decode_header(const struct stg_table_kind *kind, struct stg_table *table,
                         struct stg_error *err)
{
    struct stg_cursor in = { .buf = table->map, .len = HEADER_BYTES };
    if (memcmp(stg_take_bytes(&in, MAGIC_BYTES), kind->magic, MAGIC_BYTES) != 0)
        return stg_table_damaged(kind, err);
    uint32_t format = (uint32_t)stg_take_le(&in, 4);
    if (format > kind->format)
        return stg_fail(err, EPROTONOSUPPORT, "upgrade Shardstage on this host",
                        "the %s has format %u, and this program reads up to format %u", kind->noun,
                        format, kind->format);
    uint64_t rows_crc = stg_take_le(&in, 4);
    uint64_t heap_crc = stg_take_le(&in, 4);
    table->rows = stg_take_le(&in, 8);
    table->heap_bytes = stg_take_le(&in, 8);
    memcpy(table->uid.bytes, stg_take_bytes(&in, STG_ID_BYTES), STG_ID_BYTES);
    table->extra = stg_take_le(&in, 8);

    size_t body_bytes = table->map_bytes - HEADER_BYTES;
    if (stg_take_le(&in, 4) != stg_crc32c(0, table->map, HEADER_BYTES - 4) ||
        table->rows > body_bytes / kind->row_bytes ||
        table->heap_bytes != body_bytes - table->rows * kind->row_bytes)
        return stg_table_damaged(kind, err);
    table->heap = table->map + table->map_bytes - table->heap_bytes;
    if (rows_crc != checksum(table, table->map + HEADER_BYTES, body_bytes - table->heap_bytes) ||
        heap_crc != checksum(table, table->heap, table->heap_bytes))
        return stg_table_damaged(kind, err);
    return 0;
}

int stg_table_map(int fd, const struct stg_table_kind *kind, struct stg_table *out,
                  struct stg_error *err)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return stg_fail(err, errno, NULL, "cannot read the %s: %m", kind->noun);
    if (info.st_size < HEADER_BYTES)
        return stg_table_damaged(kind, err);
    struct stg_table table = { .map_bytes = (size_t)info.st_size, .row_bytes = kind->row_bytes };
    table.map = mmap(NULL, table.map_bytes, PROT_READ, MAP_SHARED, fd, 0);
    if (table.map == MAP_FAILED)
        return stg_fail(err, errno, NULL, "cannot map the %s: %m", kind->noun);
    int rc = decode_header(kind, &table, err);
    if (rc < 0)
        stg_table_unmap(&table);
    else
        *out = table;
    return rc;
}

void stg_table_unmap(struct stg_table *table)
{
    if (table->map)
        munmap((void *)table->map, table->map_bytes);
    table->map = NULL;
}

struct stg_cursor stg_table_row(const struct stg_table *table, uint64_t index)
{
    return (struct stg_cursor){ .buf = table->map + HEADER_BYTES + index * table->row_bytes,
                                .len = table->row_bytes };
}

void stg_table_release_pages(const struct stg_table *table)
{
    madvise((void *)table->map, table->map_bytes, MADV_DONTNEED);
}

void stg_table_begin(struct stg_table_writer *writer, const struct stg_table_kind *kind, int fd,
                     uint64_t row_count)
{
    *writer = (struct stg_table_writer){
        .kind = kind,
        .fd = fd,
        .row_count = row_count,
        .rows.start = HEADER_BYTES,
        .heap.start = HEADER_BYTES + row_count * kind->row_bytes,
    };
}

static void flush(struct stg_table_writer *writer, struct stg_table_stream *stream)
{
    stream->crc = stg_crc32c(stream->crc, stream->buffer, stream->buffered);
    if (writer->failure == 0)
        writer->failure = stg_pwrite_all(writer->fd, stream->buffer, stream->buffered,
                                         stream->start + stream->length - stream->buffered);
    stream->buffered = 0;
}

void stg_table_append(struct stg_table_writer *writer, struct stg_table_stream *stream,
                      const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t part = STG_MIN(size - done, sizeof stream->buffer - stream->buffered);
        memcpy(stream->buffer + stream->buffered, (const char *)data + done, part);
        stream->buffered += part;
        stream->length += part;
        done += part;
        if (stream->buffered == sizeof stream->buffer)
            flush(writer, stream);
    }
}

void stg_table_refuse(struct stg_table_writer *writer)
{
    if (writer->failure == 0)
        writer->failure = -ERANGE;
}

int stg_table_finish(struct stg_table_writer *writer, const struct stg_id *uid, uint64_t extra,
                     struct stg_error *err)
{
    flush(writer, &writer->rows);
    flush(writer, &writer->heap);
    if (writer->rows.start + writer->rows.length != writer->heap.start)
        stg_table_refuse(writer);
    if (writer->failure == -ERANGE)
        return stg_fail(err, ERANGE, NULL,
                        "cannot write the %s: an entry is malformed, out of order or miscounted",
                        writer->kind->noun);

    uint8_t header[HEADER_BYTES];
    struct stg_writer out = { .buf = header, .len = sizeof header };
    stg_put_bytes(&out, writer->kind->magic, MAGIC_BYTES);
    stg_put_le(&out, writer->kind->format, 4);
    stg_put_le(&out, writer->rows.crc, 4);
    stg_put_le(&out, writer->heap.crc, 4);
    stg_put_le(&out, writer->row_count, 8);
    stg_put_le(&out, writer->heap.length, 8);
    stg_put_bytes(&out, uid->bytes, STG_ID_BYTES);
    stg_put_le(&out, extra, 8);
    stg_put_le(&out, stg_crc32c(0, header, out.pos), 4);
    int rc = writer->failure ? writer->failure : stg_pwrite_all(writer->fd, header, out.pos, 0);
    if (rc < 0)
        return stg_fail(err, -rc, "check the free space in the state folder",
                        "cannot write the %s: %m", writer->kind->noun);
    return 0;
}
