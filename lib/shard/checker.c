/* The checker's outside: looks at a file's first bytes, and sends all of them one way or another.
 */
#include "shard/codec.h"
#include "shard/content.h"
#include "shard/unpack.h"

struct stg_shard_checker {
    uint64_t size_bytes;
    struct stg_head head;
    bool is_routed;
    struct stg_unpack *unpack; /* NULL for a plain file */
    struct stg_content content;
};

struct stg_shard_checker *stg_shard_checker_new(const char *path, uint64_t size_bytes,
                                                const struct stg_shard_observer *observer)
{
    struct stg_shard_checker *checker = stg_alloc(1, sizeof *checker);
    checker->size_bytes = size_bytes;
    checker->content.named = stg_shard_format_by_name(path);
    checker->content.walk.offset_max = STG_MIN(size_bytes, (uint64_t)INT64_MAX);
    if (observer)
        checker->content.walk.observer = *observer;
    return checker;
}

void stg_shard_checker_free(struct stg_shard_checker *checker)
{
    if (!checker)
        return;
    stg_unpack_free(checker->unpack);
    stg_tar_clear(&checker->content.tar);
    free(checker);
}

static void pass_on(struct stg_shard_checker *checker, struct stg_cursor *in)
{
    if (checker->unpack)
        stg_unpack_feed(checker->unpack, in);
    else
        stg_content_feed(&checker->content, in);
}

/* Checksums come before magic: a plain TFRecord file can start with that of gzip or zlib. */
static void route(struct stg_shard_checker *checker)
{
    const struct stg_head *head = &checker->head;
    enum stg_shard_compression compression = stg_head_format(head) == STG_SHARD_RAW
                                                 ? stg_codec_recognise(head->bytes, head->size)
                                                 : STG_SHARD_PLAIN;
    if (compression != STG_SHARD_PLAIN)
        checker->unpack = stg_unpack_new(compression, checker->size_bytes, &checker->content);
    checker->is_routed = true;
    pass_on(checker, &(struct stg_cursor){ .buf = head->bytes, .len = head->size });
}

void stg_shard_feed(struct stg_shard_checker *checker, const void *bytes, size_t size)
{
    struct stg_cursor in = { .buf = bytes, .len = size };
    if (!checker->is_routed && stg_head_fill(&checker->head, &in))
        route(checker);
    if (checker->is_routed)
        pass_on(checker, &in);
}

uint64_t stg_shard_skippable(const struct stg_shard_checker *checker)
{
    const struct stg_walk *walk = &checker->content.walk;
    if (checker->unpack || stg_shard_done(checker) || walk->offset >= walk->offset_max)
        return 0;
    return STG_MIN(stg_tar_skippable(&checker->content.tar), walk->offset_max - walk->offset);
}

void stg_shard_skip(struct stg_shard_checker *checker, uint64_t count)
{
    uint64_t skippable = stg_shard_skippable(checker);
    stg_tar_skip(&checker->content.tar, &checker->content.walk, STG_MIN(count, skippable));
}

bool stg_shard_done(const struct stg_shard_checker *checker)
{
    return stg_content_done(&checker->content);
}

void stg_shard_finish(struct stg_shard_checker *checker, struct stg_shard_result *out)
{
    if (!checker->is_routed)
        route(checker);
    if (checker->unpack)
        stg_unpack_finish(checker->unpack);
    stg_content_finish(&checker->content);
    const struct stg_shard_result *result = &checker->content.walk.result;
    *out = *result;
    if (out->format == STG_SHARD_RAW)
        out->compression = STG_SHARD_PLAIN;
    memset(out->fields, 0, sizeof out->fields);
    out->field_count = 0;
    for (size_t i = 0; i < result->field_count; i++)
        if (result->fields[i].samples > 0)
            out->fields[out->field_count++] = result->fields[i];
}
