/* How a tar ends: too soon, without its marker, or with more after it. */
#include "shard/tar.h"

#include <inttypes.h>

#define REMEDY_ONE_STREAM "decompress the shard and compress it again with plain gzip, bzip2 or xz"

static void fail_after_end(const struct stg_tar *tar, struct stg_walk *walk, const char *what)
{
    stg_finding_error(&walk->result,
                      (struct stg_finding){ "data-after-end", tar->start, NULL,
                                            "if tars were joined with cat, use tar --concatenate; "
                                            "if not, copy or write the shard again" },
                      "there is data after the end marker (%s), which the loader drops without a "
                      "word",
                      what);
}

void stg_tar_pass_end(struct stg_tar *tar, struct stg_walk *walk, size_t size)
{
    if (stg_tar_is_zero(tar->block, size)) {
        tar->zero_blocks += size == STG_TAR_BLOCK;
        return;
    }
    uint64_t offset = walk->offset - size;
    struct stg_tar_header header;
    if (size == STG_TAR_BLOCK && !stg_tar_header_parse(tar->block, &header)) {
        STG_AUTO_FREE char *what = stg_format("%.100s at offset %" PRIu64, header.name, offset);
        fail_after_end(tar, walk, what);
    } else if (offset == tar->start + STG_TAR_BLOCK) {
        fail_after_end(tar, walk, "a header seems to have been zeroed");
    }
    tar->junk_offset = tar->junk_offset ? tar->junk_offset : offset;
    tar->zero_blocks = 0;
}

static void warn_of_no_marker(const struct stg_tar *tar, struct stg_walk *walk, const char *what)
{
    stg_finding_warning(&walk->result,
                        (struct stg_finding){ "no-end-marker", tar->start, NULL,
                                              "make sure that the writer was closed and the copy "
                                              "is whole" },
                        "%s, so samples may have been cut off", what);
}

static void judge_tail(struct stg_tar *tar, struct stg_walk *walk)
{
    stg_tar_pass_end(tar, walk, tar->filled);
    if (tar->junk_offset && tar->zero_blocks >= 2 && tar->filled == 0)
        fail_after_end(tar, walk, "it has an end marker of its own");
    else if (tar->junk_offset && tar->member_count == 0)
        fail_after_end(tar, walk, "the file starts with zeros");
    if (stg_shard_is_damaged(&walk->result))
        return;
    if (tar->junk_offset)
        stg_finding_warning(&walk->result,
                            (struct stg_finding){ "trailing-junk", tar->junk_offset, NULL,
                                                  "find out what appended to the file" },
                            "there is junk after the end marker, which the loader ignores");
    else if (tar->zero_blocks < 2)
        warn_of_no_marker(tar, walk, "the end marker has one block of its two");
}

void stg_tar_break_stream(struct stg_tar *tar, struct stg_walk *walk)
{
    if (tar->state == STG_TAR_OVER || tar->stream_break.happened)
        return;
    const struct stg_sample *open = &tar->samples.open;
    tar->stream_break = (struct stg_tar_break){
        .happened = true,
        .offset = walk->offset,
        .member_count = tar->member_count,
        .samples = walk->result.samples + (open->key && !open->is_dropped),
    };
    /* After a gzip stream Python sees the end of the file; after the others it raises. */
    if (tar->state != STG_TAR_HEADER || tar->awaits_member || tar->member_count == 0 ||
        walk->result.compression != STG_SHARD_GZIP)
        stg_finding_error(
            &walk->result,
            (struct stg_finding){ "several-streams", walk->offset, NULL, REMEDY_ONE_STREAM },
            "a second %s stream starts, and the loader fails at the end of the first",
            stg_shard_compression_name(walk->result.compression));
}

static void judge_stream_break(const struct stg_tar *tar, struct stg_shard_result *result)
{
    const struct stg_tar_break *cut = &tar->stream_break;
    if (!cut->happened || cut->member_count == tar->member_count)
        return;
    stg_finding_warning(
        result, (struct stg_finding){ "several-streams", cut->offset, NULL, REMEDY_ONE_STREAM },
        "a second gzip member starts, and the loader drops it without a word: it reads %" PRIu64
        " of the %" PRIu64 " samples",
        cut->samples, result->samples);
    result->samples = cut->samples;
    for (size_t i = 0; i < result->field_count; i++)
        result->fields[i].samples = STG_MIN(result->fields[i].samples, cut->samples);
}

static void judge_cut(struct stg_tar *tar, struct stg_walk *walk)
{
    const struct stg_shard_member *member = &tar->member;
    if (tar->state == STG_TAR_PAYLOAD) {
        stg_walk_cut_short(walk, member->size_bytes - tar->left, member->size_bytes,
                           member->header_offset, member->name);
    } else if (tar->state == STG_TAR_PADDING) {
        stg_finding_error(
            &walk->result,
            (struct stg_finding){ "truncated", tar->start, member->name, STG_REMEDY_REPLACE },
            "the file is truncated in the padding after this member");
    } else if (tar->state != STG_TAR_HEADER || tar->awaits_member) {
        tar->awaits_member = true;
        stg_tar_fail_header(tar, walk, "truncated", "the file is truncated",
                            "it ends in or just after an extended header");
    } else if (!stg_tar_is_zero(tar->block, tar->filled)) {
        stg_tar_fail_header(tar, walk, "truncated", "the file is truncated",
                            "it ends inside a header");
    } else {
        stg_samples_close(&tar->samples, &walk->result);
        warn_of_no_marker(tar, walk, "the end marker is missing");
    }
}

void stg_tar_finish(struct stg_tar *tar, struct stg_walk *walk)
{
    if (tar->state == STG_TAR_OVER)
        judge_tail(tar, walk);
    else
        judge_cut(tar, walk);
    if (stg_shard_is_damaged(&walk->result))
        return;
    if (walk->observer.members_end)
        walk->observer.members_end(walk->observer.context, tar->start);
    stg_samples_review(&tar->samples, &walk->result);
    judge_stream_break(tar, &walk->result);
}
