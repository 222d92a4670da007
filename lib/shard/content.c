#include "shard/content.h"

#include "shard/codec.h"

#include <stdio.h>

enum { SHOWN_BYTES = 40, MAGIC_AT = 257 };

bool stg_head_fill(struct stg_head *head, struct stg_cursor *in)
{
    size_t count = STG_MIN(sizeof head->bytes - head->size, in->len - in->pos);
    if (count > 0)
        memcpy(head->bytes + head->size, in->buf + in->pos, count);
    head->size += count;
    in->pos += count;
    return head->size == sizeof head->bytes;
}

enum stg_shard_format stg_head_format(const struct stg_head *head)
{
    struct stg_tar_header header;
    if (stg_tfrecord_recognise(head->bytes, head->size))
        return STG_SHARD_TFRECORD;
    bool is_tar = head->size == STG_TAR_BLOCK && !stg_tar_header_parse(head->bytes, &header);
    return is_tar ? STG_SHARD_WEBDATASET : STG_SHARD_RAW;
}

/* Whether a file with no sound first header is best left to the walker that its name suggests:
 * it is empty, or its first header is damaged. */
static bool resembles(const struct stg_head *head, enum stg_shard_format named)
{
    if (named == STG_SHARD_TFRECORD)
        return head->size == 0;
    return (head->size == STG_TAR_BLOCK && stg_tar_is_zero(head->bytes, head->size)) ||
           memcmp(head->bytes + MAGIC_AT, "ustar", strlen("ustar")) == 0;
}

static void refuse_impostor(struct stg_content *content)
{
    const struct stg_head *head = &content->head;
    const char *what = content->named == STG_SHARD_TFRECORD ? "TFRecord file" : "tar";
    const char *foreign = stg_codec_foreign(head->bytes, head->size);
    struct stg_finding finding = { "not-a-shard", 0, NULL,
                                   "copy or write it again; if it is not meant to be a shard, "
                                   "rename it or add its dataset with --format raw" };
    char shown[4 * SHOWN_BYTES + 1] = "";
    for (size_t i = 0, used = 0; i < STG_MIN(head->size, (size_t)SHOWN_BYTES); i++) {
        bool is_text = head->bytes[i] >= ' ' && head->bytes[i] <= '~';
        used += (size_t)snprintf(shown + used, sizeof shown - used, is_text ? "%c" : "\\x%02x",
                                 head->bytes[i]);
    }
    if (foreign)
        stg_finding_error(&content->walk.result,
                          (struct stg_finding){ "bad-compression", 0, NULL,
                                                "store the shard plain, or with gzip" },
                          "it is compressed with %s, which the loader does not read", foreign);
    else if (head->size == 0)
        stg_finding_error(&content->walk.result, finding, "not a %s: it is empty", what);
    else
        stg_finding_error(&content->walk.result, finding,
                          "not a %s, or its first header is corrupt: it starts with \"%s\"", what,
                          shown);
}

static void walk_over(struct stg_content *content, struct stg_cursor *in)
{
    while (in->pos < in->len && !stg_content_done(content)) {
        if (content->walk.result.format == STG_SHARD_TFRECORD)
            stg_tfrecord_step(&content->records, &content->walk, in);
        else
            stg_tar_step(&content->tar, &content->walk, in);
    }
}

static void refuse_wrapping(struct stg_shard_result *result)
{
    bool is_tar = result->format == STG_SHARD_WEBDATASET;
    bool is_read = result->compression == STG_SHARD_PLAIN ||
                   result->compression == STG_SHARD_GZIP ||
                   is_tar != (result->compression == STG_SHARD_ZLIB);
    if (!is_read)
        stg_finding_error(result,
                          (struct stg_finding){ "bad-compression", 0, NULL,
                                                "store the shard plain, or with gzip" },
                          "it is compressed with %s, which %s does not read",
                          stg_shard_compression_name(result->compression),
                          is_tar ? "webdataset" : "TensorFlow");
}

void stg_content_tell(struct stg_content *content)
{
    if (content->is_told)
        return;
    content->is_told = true;
    struct stg_shard_result *result = &content->walk.result;
    enum stg_shard_format found = stg_head_format(&content->head);
    result->format = found == STG_SHARD_RAW ? content->named : found;
    if (result->format == STG_SHARD_RAW)
        return;
    if (found == STG_SHARD_RAW && !resembles(&content->head, content->named))
        refuse_impostor(content);
    refuse_wrapping(result);
    walk_over(content,
              &(struct stg_cursor){ .buf = content->head.bytes, .len = content->head.size });
}

void stg_content_feed(struct stg_content *content, struct stg_cursor *in)
{
    if (!content->is_told && stg_head_fill(&content->head, in))
        stg_content_tell(content);
    walk_over(content, in);
}

bool stg_content_done(const struct stg_content *content)
{
    const struct stg_shard_result *result = &content->walk.result;
    return content->is_told && (result->format == STG_SHARD_RAW || stg_shard_is_damaged(result));
}

void stg_content_finish(struct stg_content *content)
{
    struct stg_shard_result *result = &content->walk.result;
    stg_content_tell(content);
    if (stg_content_done(content))
        return;
    if (result->format == STG_SHARD_TFRECORD)
        stg_tfrecord_finish(&content->records, &content->walk);
    else
        stg_tar_finish(&content->tar, &content->walk);
    if (result->samples > 0 || stg_shard_is_damaged(result))
        return;
    bool has_members = content->tar.member_count > 0;
    stg_finding_warning(result,
                        (struct stg_finding){ "empty", STG_SHARD_NO_OFFSET, NULL,
                                              has_members ? "name each file KEY.EXTENSION"
                                                          : "leave it out of the dataset" },
                        has_members ? "it has no samples: the loader skips every member"
                                    : "it is empty: it has no samples");
}
