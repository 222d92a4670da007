/* tfrecord.h - walks records: u64 length, its masked CRC32C, the payload, its masked CRC32C. */
#pragma once

#include "shard/walk.h"

/* Start it zeroed. */
struct stg_tfrecord {
    enum { STG_TFRECORD_HEADER, STG_TFRECORD_PAYLOAD, STG_TFRECORD_FOOTER } state;
    uint8_t frame[12];
    size_t filled;
    uint64_t start;
    uint64_t length;
    uint64_t left;
    uint32_t crc;
};

bool stg_tfrecord_recognise(const uint8_t *bytes, size_t size);
/* Takes at least one byte of in, which must have one. */
void stg_tfrecord_step(struct stg_tfrecord *records, struct stg_walk *walk, struct stg_cursor *in);
void stg_tfrecord_finish(const struct stg_tfrecord *records, struct stg_walk *walk);
