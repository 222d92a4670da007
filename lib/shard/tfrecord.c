#include "shard/tfrecord.h"

#include "shardstage/object.h"
#include "shardstage/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { LENGTH_BYTES = 8, CRC_BYTES = 4, HEADER_BYTES = 12, FRAMING_BYTES = 16 };

static bool crc_matches(uint32_t crc, const uint8_t *stored)
{
    struct stg_cursor in = { .buf = stored, .len = CRC_BYTES };
    return (uint32_t)((crc >> 15 | crc << 17) + 0xa282ead8) == stg_take_le(&in, CRC_BYTES);
}

bool stg_tfrecord_recognise(const uint8_t *bytes, size_t size)
{
    return size >= HEADER_BYTES &&
           crc_matches(stg_crc32c(0, bytes, LENGTH_BYTES), bytes + LENGTH_BYTES);
}

static struct stg_label record_name(const struct stg_walk *walk)
{
    struct stg_label name;
    snprintf(name.text, sizeof name.text, "record %" PRIu64, walk->result.samples + 1);
    return name;
}

static void fail(const struct stg_tfrecord *records, struct stg_walk *walk, const char *kind,
                 const char *text)
{
    struct stg_label name = record_name(walk);
    stg_finding_error(&walk->result,
                      (struct stg_finding){ kind, records->start, name.text, STG_REMEDY_REPLACE },
                      "%s", text);
}

static void begin_record(struct stg_tfrecord *records, struct stg_walk *walk)
{
    if (!stg_tfrecord_recognise(records->frame, HEADER_BYTES)) {
        fail(records, walk, "bad-length",
             "the length is corrupt (its checksum is wrong), so TensorFlow reads no further");
        return;
    }
    struct stg_cursor in = { .buf = records->frame, .len = LENGTH_BYTES };
    records->left = records->length = stg_take_le(&in, LENGTH_BYTES);
    records->crc = 0;
    records->state = STG_TFRECORD_PAYLOAD;
    if (records->length > walk->offset_max - STG_MIN(walk->offset, walk->offset_max))
        stg_walk_admit(walk, records->length, records->start, record_name(walk).text);
}

static void end_record(struct stg_tfrecord *records, struct stg_walk *walk)
{
    if (!crc_matches(records->crc, records->frame)) {
        fail(records, walk, "bad-payload",
             "the payload is corrupt (its checksum is wrong), so TensorFlow reads no further");
        return;
    }
    if (walk->observer.record)
        walk->observer.record(walk->observer.context, records->start,
                              records->length + FRAMING_BYTES);
    walk->result.samples++;
    records->start = walk->offset;
    records->state = STG_TFRECORD_HEADER;
}

static void sum_payload(struct stg_tfrecord *records, struct stg_walk *walk, struct stg_cursor *in)
{
    const uint8_t *bytes;
    size_t count = stg_walk_take(walk, in, STG_MIN(records->left, STG_GIB), &bytes);
    records->crc = stg_crc32c(records->crc, bytes, count);
    records->left -= count;
    if (records->left == 0)
        records->state = STG_TFRECORD_FOOTER;
}

void stg_tfrecord_step(struct stg_tfrecord *records, struct stg_walk *walk, struct stg_cursor *in)
{
    if (records->state == STG_TFRECORD_HEADER) {
        if (stg_walk_gather(walk, in, records->frame, HEADER_BYTES, &records->filled))
            begin_record(records, walk);
        return;
    }
    if (records->state == STG_TFRECORD_PAYLOAD)
        sum_payload(records, walk, in);
    if (in->pos < in->len && records->state == STG_TFRECORD_FOOTER &&
        stg_walk_gather(walk, in, records->frame, CRC_BYTES, &records->filled))
        end_record(records, walk);
}

void stg_tfrecord_finish(const struct stg_tfrecord *records, struct stg_walk *walk)
{
    if (records->state != STG_TFRECORD_HEADER && records->left > 0)
        stg_walk_cut_short(walk, records->length - records->left, records->length, records->start,
                           record_name(walk).text);
    else if (records->state != STG_TFRECORD_HEADER)
        fail(records, walk, "truncated", "the file is truncated inside the payload's checksum");
    else if (records->filled > 0)
        fail(records, walk, "truncated",
             "the file is truncated inside a header, or has stray bytes at its end; TensorFlow "
             "stops there without a word");
}
