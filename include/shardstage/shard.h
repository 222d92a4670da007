/* shard.h - checking WebDataset and TFRecord shards as their bytes go by.
 *
 * A checker is pushed one file's bytes in order, in pieces of any size, and gives the same result
 * however they were cut. It does no I/O, its memory does not grow with the file, and it belongs
 * to one thread at a time. Damage is a result, not a failure. docs/shards.md has the rules.
 *
 *     while (!stg_shard_done(checker) && offset < size) {
 *         uint64_t unread = stg_shard_skippable(checker);     (optional)
 *         stg_shard_skip(checker, unread);
 *         ... read from offset + unread, and stg_shard_feed(checker, bytes, count) ...
 *     }
 *     stg_shard_finish(checker, &result); */
#pragma once

#include "shardstage/error.h"
#include "shardstage/scope.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define STG_SHARD_PROBLEMS_MAX 8 /* one of each kind; an error is never crowded out */
#define STG_SHARD_FIELDS_MAX 32
#define STG_SHARD_SIZE_UNKNOWN UINT64_MAX
#define STG_SHARD_NO_OFFSET UINT64_MAX

enum stg_shard_format { STG_SHARD_RAW, STG_SHARD_WEBDATASET, STG_SHARD_TFRECORD };

enum stg_shard_compression {
    STG_SHARD_PLAIN,
    STG_SHARD_GZIP,
    STG_SHARD_ZLIB,
    STG_SHARD_BZIP2,
    STG_SHARD_XZ,
};

/* All text is UTF-8, cut to fit, and safe on a terminal. */
struct stg_shard_problem {
    bool is_error;     /* else a warning */
    char kind[24];     /* for programs: "truncated", "no-end-marker", ... */
    uint64_t offset;   /* in the decompressed bytes, or STG_SHARD_NO_OFFSET */
    char member[160];  /* a member's name, "record 3", or empty */
    char message[400]; /* stands alone: it repeats offset and member, but not the file */
    char remedy[160];
};

struct stg_shard_field {
    char name[48]; /* a lower-cased extension */
    uint64_t samples;
};

/* A plain value of under 8 KiB. */
struct stg_shard_result {
    enum stg_shard_format format;
    enum stg_shard_compression compression;
    uint64_t samples; /* whole ones; checking stops at the first error */
    size_t field_count;
    struct stg_shard_field fields[STG_SHARD_FIELDS_MAX]; /* the first that were seen */
    size_t problem_count;
    struct stg_shard_problem problems[STG_SHARD_PROBLEMS_MAX]; /* errors first */
};

/* A member of a tar, of any type. Offsets count decompressed bytes. */
struct stg_shard_member {
    const char *name;       /* any bytes but NUL */
    uint64_t header_offset; /* of its first block, which may be a pax or long-name header */
    uint64_t data_offset;
    uint64_t size_bytes; /* as stored */
    bool is_regular;
    bool is_sparse;
    bool has_plain_header; /* the 100-byte name field and an octal size say it all */
    size_t key_length;     /* of the sample's key at the start of name; 0 if the loader skips it */
    bool starts_sample;
};

/* For index writers. Any of the functions may be NULL. */
struct stg_shard_observer {
    void (*member)(void *context, const struct stg_shard_member *member);
    void (*members_end)(void *context, uint64_t offset); /* where the end marker is, or is due */
    void (*record)(void *context, uint64_t offset, uint64_t size_bytes); /* with its framing */
    void *context;
};

struct stg_shard_checker;

/* path serves only to tell whether the file is named like a shard, so a key or URL will do.
 * Knowing the size lets an absurd length be refused at once. observer is copied and may be NULL. */
struct stg_shard_checker *stg_shard_checker_new(const char *path, uint64_t size_bytes,
                                                const struct stg_shard_observer *observer);
void stg_shard_checker_free(struct stg_shard_checker *checker); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_shard_checker *, stg_shard_checker_free)

void stg_shard_feed(struct stg_shard_checker *checker, const void *bytes, size_t size);

/* How many of the coming bytes need not be read: the rest of a plain tar's payload. It never
 * reaches past the file's size. Pass at most that many to stg_shard_skip, or just feed them. */
uint64_t stg_shard_skippable(const struct stg_shard_checker *checker);
void stg_shard_skip(struct stg_shard_checker *checker, uint64_t count);

/* No further byte can change the result: the file is raw or has an error. More are ignored. */
bool stg_shard_done(const struct stg_shard_checker *checker);

/* Call once, at the end of the file or when done. */
void stg_shard_finish(struct stg_shard_checker *checker, struct stg_shard_result *out);

/* Checks an open file or pipe from its start, reading as little as it can. Fails only for I/O. */
int stg_shard_check_fd(int fd, const char *path, const struct stg_shard_observer *observer,
                       struct stg_shard_result *out, struct stg_error *err);

/* Results */

bool stg_shard_is_damaged(const struct stg_shard_result *result);

const char *stg_shard_format_name(enum stg_shard_format format); /* "raw", "webdataset", ... */
const char *stg_shard_compression_name(enum stg_shard_compression compression); /* "none", ... */

/* {"format", "compression", "samples", "fields": {NAME: samples}, "problems": [{"severity",
 * "kind", "offset", "member", "message", "remedy"}]}, with null for no offset or member. */
json_t *stg_shard_result_to_json(const struct stg_shard_result *result);
/* EINVAL if it is not of that form. Text is cut to fit and made safe again. */
int stg_shard_result_from_json(const json_t *object, struct stg_shard_result *out,
                               struct stg_error *err);

/* Names */

/* What the last part of path promises; RAW for hidden files, checkpoints and all else. */
enum stg_shard_format stg_shard_format_by_name(const char *path);

/* Counts from TensorFlow Datasets' dataset_info.json, which speaks of the files in its folder */

#define STG_SHARD_INFO_NAME "dataset_info.json"
#define STG_SHARD_INFO_MAX (16 << 20)

struct stg_shard_counts;

/* EINVAL if it is not JSON or its counts are malformed. Another tool's file of that name, or one
 * for another format than TFRecord, parses and has no counts. */
int stg_shard_counts_parse(const void *text, size_t size, struct stg_shard_counts **out,
                           struct stg_error *err);
void stg_shard_counts_free(struct stg_shard_counts *counts); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_shard_counts *, stg_shard_counts_free)

/* The number of records promised for the last part of path, if any is. */
bool stg_shard_counts_find(const struct stg_shard_counts *counts, const char *path,
                           uint64_t *records);

/* All of them, as {"FILE NAME": records}. */
json_t *stg_shard_counts_to_json(const struct stg_shard_counts *counts);

/* Adds the error "wrong-count" if a TFRecord file with no other error has another number. */
void stg_shard_expect_records(struct stg_shard_result *result, uint64_t records);
