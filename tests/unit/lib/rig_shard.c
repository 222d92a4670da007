#include "rig_shard.h"

#include "shardstage/api.h"
#include "shardstage/cursor.h"
#include "shardstage/object.h"

#include <bzlib.h>
#include <inttypes.h>
#include <lzma.h>
#include <zlib.h>

void append(struct file *file, const void *bytes, size_t size)
{
    assert_true(size <= sizeof file->bytes - file->size);
    if (bytes)
        memcpy(file->bytes + file->size, bytes, size);
    else
        memset(file->bytes + file->size, 0, size);
    file->size += size;
}

void seal(uint8_t *header)
{
    unsigned sum = 0;
    memset(header + 148, ' ', 8);
    for (size_t i = 0; i < BLOCK; i++)
        sum += header[i];
    snprintf((char *)header + 148, 7, "%06o", sum & 0777777);
}

uint8_t *add_header(struct file *file, const char *name, char type, uint64_t size)
{
    uint8_t *header = file->bytes + file->size;
    append(file, NULL, BLOCK);
    memcpy(header, name, strnlen(name, 100));
    snprintf((char *)header + 124, 12, "%011" PRIo64, size & UINT64_C(077777777777));
    header[156] = (uint8_t)type;
    memcpy(header + 257, "ustar\00000", sizeof "ustar\00000");
    seal(header);
    return header;
}

uint8_t *add_member(struct file *file, const char *name, char type, const char *payload)
{
    uint8_t *header = add_header(file, name, type, strlen(payload));
    append(file, payload, strlen(payload));
    append(file, NULL, -file->size % BLOCK);
    return header;
}

void add_pax(struct file *file, char type, const char *key, const char *value)
{
    STG_AUTO_FREE char *record =
        stg_format("%04zu %s=%s\n", strlen(key) + strlen(value) + 7, key, value);
    add_member(file, "././@PaxHeader", type, record);
}

void add_end(struct file *file)
{
    append(file, NULL, 2 * BLOCK);
}

void make_tar(struct file *file, const char *names)
{
    STG_AUTO_FREE char *copy = stg_copy(names);
    file->size = 0;
    for (char *rest = copy; rest;)
        add_member(file, strsep(&rest, "|"), '0', "0123456789");
    add_end(file);
}

static void add_crc(struct file *file, const void *bytes, size_t size)
{
    uint32_t crc = stg_crc32c(0, bytes, size);
    uint8_t masked[4];
    stg_put_le(&(struct stg_writer){ .buf = masked, .len = 4 },
               (crc >> 15 | crc << 17) + 0xa282ead8, 4);
    append(file, masked, 4);
}

void add_record_header(struct file *file, uint64_t length)
{
    uint8_t bytes[8];
    stg_put_le(&(struct stg_writer){ .buf = bytes, .len = 8 }, length, 8);
    append(file, bytes, 8);
    add_crc(file, bytes, 8);
}

void add_record(struct file *file, const void *payload, size_t size)
{
    add_record_header(file, size);
    append(file, payload, size);
    add_crc(file, file->bytes + file->size - size, size);
}

static size_t deflated(bool gzip, const void *bytes, size_t size, uint8_t *out, size_t room)
{
    z_stream stream = { .next_in = (void *)bytes, .avail_in = (uInt)size, .avail_out = (uInt)room };
    stream.next_out = out;
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, gzip ? 31 : 15, 8, 0), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return room - stream.avail_out;
}

void add_stream(struct file *file, enum stg_shard_compression compression, const void *bytes,
                size_t size)
{
    unsigned room = (unsigned)(sizeof file->bytes - file->size);
    uint8_t *out = file->bytes + file->size;
    if (compression == STG_SHARD_XZ) {
        assert_int_equal(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, NULL, bytes, size,
                                                 file->bytes, &file->size, sizeof file->bytes),
                         LZMA_OK);
    } else if (compression == STG_SHARD_BZIP2) {
        assert_int_equal(
            BZ2_bzBuffToBuffCompress((char *)out, &room, (char *)bytes, (unsigned)size, 1, 0, 0),
            BZ_OK);
        file->size += room;
    } else {
        file->size += deflated(compression == STG_SHARD_GZIP, bytes, size, out, room);
    }
}

void compress_file(struct file *file, enum stg_shard_compression compression)
{
    struct file plain = *file;
    file->size = 0;
    add_stream(file, compression, plain.bytes, plain.size);
}

/* Each piece is a copy of its own, so that ASan sees a read past it. */
static struct stg_shard_result check_in_pieces(const char *name, const struct file *file,
                                               size_t piece, bool skipping)
{
    STG_AUTO(stg_shard_checker_freep)
    struct stg_shard_checker *checker = stg_shard_checker_new(name, file->size, NULL);
    for (size_t at = 0; at < file->size && !(skipping && stg_shard_done(checker));) {
        size_t size = STG_MIN(piece, file->size - at);
        STG_AUTO_FREE void *copy = memcpy(stg_alloc(size, 1), file->bytes + at, size);
        stg_shard_feed(checker, copy, size);
        uint64_t unread = skipping ? stg_shard_skippable(checker) : 0;
        stg_shard_skip(checker, unread);
        at += size + unread;
        assert_true(at <= file->size);
    }
    struct stg_shard_result result;
    stg_shard_finish(checker, &result);
    return result;
}

struct stg_shard_result checked(const char *name, const struct file *file)
{
    struct stg_shard_result results[] = {
        check_in_pieces(name, file, SIZE_MAX, false),
        check_in_pieces(name, file, 7, false),
        check_in_pieces(name, file, 513, true),
        { 0 },
    };
    struct stg_error err;
    STG_AUTO_JSON json_t *expected = stg_shard_result_to_json(&results[0]);
    assert_ok(stg_shard_result_from_json(expected, &results[3], &err));
    STG_AUTO_FREE char *text = json_dumps(expected, 0);
    for (size_t i = 1; i < STG_COUNT(results); i++) {
        STG_AUTO_JSON json_t *other = stg_shard_result_to_json(&results[i]);
        assert_made(json_dumps(other, 0), text);
    }
    for (size_t i = 0; i < results[0].problem_count; i++)
        assert_true(results[0].problems[i].message[0] && results[0].problems[i].remedy[0]);
    return results[0];
}

char *summary(const struct stg_shard_result *result)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs(stg_shard_format_name(result->format), out);
    if (result->compression != STG_SHARD_PLAIN)
        fprintf(out, " %s", stg_shard_compression_name(result->compression));
    fprintf(out, " %" PRIu64, result->samples);
    for (size_t i = 0; i < result->problem_count; i++) {
        const struct stg_shard_problem *problem = &result->problems[i];
        fprintf(out, " %s%s", problem->kind, problem->is_error ? "!" : "");
        if (problem->offset != STG_SHARD_NO_OFFSET)
            fprintf(out, "@%" PRIu64, problem->offset);
    }
    fclose(out);
    return text;
}
