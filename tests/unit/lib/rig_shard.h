/* rig_shard.h - builds shards in memory, and checks them. */
#pragma once

#include "check.h"

#include "shardstage/shard.h"

#define BLOCK ((size_t)512)

/* Large, so that a test can keep it on the stack and never free it. */
struct file {
    size_t size;
    uint8_t bytes[128 << 10];
};

void append(struct file *file, const void *bytes, size_t size); /* NULL appends zeros */

/* Appends a ustar header, and returns it. After changing one, seal it again. */
uint8_t *add_header(struct file *file, const char *name, char type, uint64_t size);
void seal(uint8_t *header);
uint8_t *add_member(struct file *file, const char *name, char type, const char *payload);
void add_pax(struct file *file, char type, const char *key, const char *value);
void add_end(struct file *file);
/* A whole tar of 10-byte files, whose names are separated by '|'. */
void make_tar(struct file *file, const char *names);

void add_record_header(struct file *file, uint64_t length);
void add_record(struct file *file, const void *payload, size_t size);

/* Appends one compressed stream of some bytes. */
void add_stream(struct file *file, enum stg_shard_compression compression, const void *bytes,
                size_t size);
void compress_file(struct file *file, enum stg_shard_compression compression);

/* Checks it whole, in odd pieces, and with skips, and insists on one result. */
struct stg_shard_result checked(const char *name, const struct file *file);

/* "FORMAT [COMPRESSION] SAMPLES", and " KIND@OFFSET" for each problem, with "!" after an error. */
char *summary(const struct stg_shard_result *result);

#define assert_verdict(name, file, expected)                                                       \
    do {                                                                                           \
        struct stg_shard_result result_ = checked(name, file);                                     \
        assert_made(summary(&result_), expected);                                                  \
    } while (0)

#define assert_first_message(name, file, words)                                                    \
    do {                                                                                           \
        struct stg_shard_result result_ = checked(name, file);                                     \
        assert_contains(result_.problems[0].message, words);                                       \
    } while (0)
