#include "shard/unpack.h"

#include "shard/codec.h"

#include "shardstage/text.h"

#include <inttypes.h>

enum { GZIP_FLAGS_AT = 3, GZIP_HAS_EXTRA = 4 };

struct stg_unpack {
    struct stg_content *content;
    enum stg_shard_compression compression;
    struct stg_codec *codec; /* NULL between streams */
    uint64_t taken_bytes;    /* before those in input */
    uint64_t given_bytes;
    bool has_extra_field;
    bool broke_early; /* a second stream began before the format was known */
    bool is_in_junk;
    /* The codec gets pieces of one size, so that the result never depends on the caller's. */
    size_t filled;
    uint8_t input[16 << 10];
    uint8_t output[128 << 10];
};

static uint64_t limit_for(uint64_t size_bytes)
{
    bool is_huge = size_bytes > INT64_MAX / 2 / STG_UNPACK_RATIO;
    return is_huge ? INT64_MAX : STG_UNPACK_ALLOWANCE + STG_UNPACK_RATIO * size_bytes;
}

struct stg_unpack *stg_unpack_new(enum stg_shard_compression compression, uint64_t size_bytes,
                                  struct stg_content *content)
{
    struct stg_unpack *unpack = stg_alloc(1, sizeof *unpack);
    unpack->content = content;
    unpack->compression = content->walk.result.compression = compression;
    unpack->codec = stg_codec_new(compression);
    content->walk.offset_max = limit_for(size_bytes);
    return unpack;
}

void stg_unpack_free(struct stg_unpack *unpack)
{
    if (unpack)
        stg_codec_free(unpack->codec);
    free(unpack);
}

/* A stream that fails before it shows a shard matters only if the name promised one. */
static void fail(struct stg_unpack *unpack, const char *kind, const char *remedy, const char *text)
{
    struct stg_content *content = unpack->content;
    struct stg_shard_result *result = &content->walk.result;
    if (!content->is_told && stg_head_format(&content->head) == STG_SHARD_RAW) {
        content->is_told = true;
        result->format = content->named;
    }
    stg_content_tell(content);
    const struct stg_tar *tar = &content->tar;
    const char *member = tar->state == STG_TAR_PAYLOAD ? tar->member.name : NULL;
    if (result->format != STG_SHARD_RAW)
        stg_finding_error(result, (struct stg_finding){ kind, unpack->given_bytes, member, remedy },
                          "the %s stream %s", stg_shard_compression_name(unpack->compression),
                          text);
}

static void judge(struct stg_unpack *unpack, enum stg_codec_status status, uint64_t taken_bytes)
{
    STG_AUTO_FREE char *text = NULL;
    if (status == STG_CODEC_CORRUPT) {
        text = stg_format("is corrupt near byte %" PRIu64 " of the file (%s)", taken_bytes,
                          stg_codec_fault(unpack->codec));
        fail(unpack, "bad-compression", STG_REMEDY_REPLACE, text);
    } else if (status == STG_CODEC_TOO_BIG) {
        text = stg_format("needs more memory than is free, or than the limit of %s",
                          stg_size_text(STG_CODEC_MEMORY_MAX).text);
        fail(unpack, "over-limit", "compress it with a smaller dictionary", text);
    } else if (unpack->given_bytes > limit_for(taken_bytes)) {
        text = stg_format("runs away: %s of it decompress to over %s, more than the limit",
                          stg_size_text(taken_bytes).text, stg_size_text(unpack->given_bytes).text);
        fail(unpack, "over-limit", "if the data is real, store it without compression", text);
    }
}

static void run_stream(struct stg_unpack *unpack, struct stg_cursor *in)
{
    struct stg_writer out;
    enum stg_codec_status status;
    do {
        out = (struct stg_writer){ .buf = unpack->output, .len = sizeof unpack->output };
        status = stg_codec_run(unpack->codec, in, &out);
        unpack->given_bytes += out.pos;
        stg_content_feed(unpack->content, &(struct stg_cursor){ .buf = out.buf, .len = out.pos });
        judge(unpack, status, unpack->taken_bytes + in->pos);
    } while (status == STG_CODEC_GOING && out.pos == out.len && !stg_content_done(unpack->content));
    if (status == STG_CODEC_ENDED)
        stg_codec_free(STG_TAKE(unpack->codec));
}

/* Tools pad a compressed tar with zeros, and its loader never looks that far. TensorFlow does. */
static void pass_trailer(struct stg_unpack *unpack, struct stg_cursor *in)
{
    struct stg_shard_result *result = &unpack->content->walk.result;
    stg_content_tell(unpack->content);
    if (result->format == STG_SHARD_TFRECORD)
        fail(unpack, "data-after-end", "write the shard again, as one stream",
             "ends before the file does; TensorFlow fails on the rest, or drops it without a word");
    else if (in->buf[in->pos] != 0 && !stg_content_done(unpack->content))
        stg_finding_warning(result,
                            (struct stg_finding){ "trailing-junk", unpack->given_bytes, NULL,
                                                  "find out what appended to the file" },
                            "there is junk after the %s stream, which the loader ignores",
                            stg_shard_compression_name(unpack->compression));
    if (in->buf[in->pos] != 0)
        unpack->is_in_junk = true;
    in->pos = unpack->is_in_junk ? in->len : in->pos + 1;
}

static void begin_next_stream(struct stg_unpack *unpack)
{
    struct stg_content *content = unpack->content;
    unpack->codec = stg_codec_new(unpack->compression);
    if (!content->is_told)
        unpack->broke_early = true;
    else if (content->walk.result.format == STG_SHARD_WEBDATASET)
        stg_tar_break_stream(&content->tar, &content->walk);
}

static void drain(struct stg_unpack *unpack)
{
    struct stg_cursor in = { .buf = unpack->input, .len = unpack->filled };
    if (unpack->taken_bytes == 0 && unpack->compression == STG_SHARD_GZIP)
        unpack->has_extra_field = unpack->input[GZIP_FLAGS_AT] & GZIP_HAS_EXTRA;
    while (in.pos < in.len && !stg_content_done(unpack->content)) {
        if (unpack->codec)
            run_stream(unpack, &in);
        else if (!unpack->is_in_junk && stg_codec_continues(unpack->compression, in.buf[in.pos]))
            begin_next_stream(unpack);
        else
            pass_trailer(unpack, &in);
    }
    unpack->taken_bytes += unpack->filled;
    unpack->filled = 0;
}

void stg_unpack_feed(struct stg_unpack *unpack, struct stg_cursor *in)
{
    while (in->pos < in->len && !stg_content_done(unpack->content)) {
        size_t count = STG_MIN(sizeof unpack->input - unpack->filled, in->len - in->pos);
        memcpy(unpack->input + unpack->filled, in->buf + in->pos, count);
        in->pos += count;
        unpack->filled += count;
        if (unpack->filled == sizeof unpack->input)
            drain(unpack);
    }
}

static void judge_tar_wrapping(struct stg_unpack *unpack, struct stg_shard_result *result)
{
    const char *remedy = "decompress the shard and compress it again with plain gzip";
    if (unpack->broke_early)
        fail(unpack, "several-streams", remedy,
             "ends inside the first header, and the loader does not read the next stream");
    if (unpack->has_extra_field)
        stg_finding_warning(result, (struct stg_finding){ "gzip-extra-field", 0, NULL, remedy },
                            "the gzip header has an extra field, on which the loader fails in "
                            "Python 3.12");
}

void stg_unpack_finish(struct stg_unpack *unpack)
{
    struct stg_content *content = unpack->content;
    drain(unpack);
    if (unpack->codec && !stg_content_done(content))
        fail(unpack, "truncated", STG_REMEDY_REPLACE, "is truncated: the file ends before it does");
    stg_content_tell(content);
    if (content->walk.result.format == STG_SHARD_WEBDATASET)
        judge_tar_wrapping(unpack, &content->walk.result);
}
