/* TFRecord shards, compressed or not. The verdict may not depend on how the bytes were cut. */
#include "../shards.h"

#include "shardstage/cursor.h"

/* Keeps the lengths and payloads, and makes their checksums right. */
static void seal_records(const char *bytes, size_t size, struct file *out)
{
    struct stg_cursor in = { .buf = (const uint8_t *)bytes, .len = size };
    out->size = 0;
    while (in.len - in.pos >= 12 && !in.overrun) {
        uint64_t length = stg_take_le(&in, 8);
        stg_take_bytes(&in, 4);
        const uint8_t *payload = stg_take_bytes(&in, length);
        if (payload)
            add_record(out, payload, length);
        else
            add_record_header(out, length);
        stg_take_bytes(&in, 4);
    }
}

void fuzz_one(char *text, size_t size)
{
    struct file *file = file_of(text, size);
    checked("train.tfrecord-00000-of-00001", file);
    seal_records(text, file->size, file);
    checked("unnamed", file);
}

void fuzz_seeds(void)
{
    static struct file file;
    add_record(&file, "first", 5);
    add_record(&file, "", 0);
    add_record(&file, "the third record", 16);
    seed_shard(&file);
}
