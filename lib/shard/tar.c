/* From a tar's first header to its end marker. */
#include "shard/tar.h"

#include "shard/keys.h"

#include "shardstage/text.h"

#include <stdio.h>

enum { SPARSE_MAP_GOES_ON_AT = 504 };

static uint64_t padding_of(uint64_t size)
{
    return -size % STG_TAR_BLOCK;
}

static bool is_among(char type, const char *types)
{
    return type != '\0' && strchr(types, type);
}

void stg_tar_fail_header(struct stg_tar *tar, struct stg_walk *walk, const char *kind,
                         const char *what, const char *why)
{
    bool is_silent = !tar->awaits_member && tar->member_count > 0;
    if (is_silent)
        stg_samples_close(&tar->samples, &walk->result);
    STG_AUTO_FREE char *member =
        tar->member_count > 0 ? stg_format("the member after %s", tar->last_name) : NULL;
    stg_finding_error(
        &walk->result, (struct stg_finding){ kind, tar->start, member, STG_REMEDY_REPLACE },
        "%s (%s)%s", what, why, is_silent ? "; the loader drops the rest without a word" : "");
}

static void warn_of_type(const struct stg_tar *tar, struct stg_walk *walk)
{
    const struct stg_shard_member *member = &tar->member;
    if (member->is_sparse)
        stg_finding_warning(&walk->result,
                            (struct stg_finding){ "sparse", member->header_offset, member->name,
                                                  "make the tar without --sparse" },
                            "it is a sparse file, which no index can describe");
    if (is_among(tar->header.type, "12") && stg_member_key_length(member->name) > 0)
        stg_finding_warning(
            &walk->result,
            (struct stg_finding){ "link", member->header_offset, member->name,
                                  "make the tar with --dereference --hard-dereference" },
            "it is a link, which the loader leaves out without a word");
}

static void end_payload(struct stg_tar *tar, struct stg_walk *walk)
{
    warn_of_type(tar, walk);
    if (tar->member.is_regular)
        stg_samples_add(&tar->samples, &tar->member, &walk->result);
    if (walk->observer.member)
        walk->observer.member(walk->observer.context, &tar->member);
    size_t length = strnlen(tar->member.name, sizeof tar->last_name - 1);
    *(char *)mempcpy(tar->last_name, tar->member.name, length) = '\0';
    tar->member_count++;
    tar->left = padding_of(tar->member.size_bytes);
    tar->state = STG_TAR_PADDING;
}

static void end_member(struct stg_tar *tar, const struct stg_walk *walk)
{
    stg_tar_overrides_clear(&tar->pending);
    tar->awaits_member = false;
    tar->start = walk->offset;
    tar->state = STG_TAR_HEADER;
}

/* Moves on by count bytes of payload or padding, which the walk has passed already. */
static void pass(struct stg_tar *tar, struct stg_walk *walk, uint64_t count)
{
    tar->left -= count;
    if (tar->left == 0 && tar->state == STG_TAR_PAYLOAD)
        end_payload(tar, walk);
    if (tar->left == 0)
        end_member(tar, walk);
}

static void begin_payload(struct stg_tar *tar, struct stg_walk *walk)
{
    struct stg_shard_member *member = &tar->member;
    member->data_offset = walk->offset;
    tar->left = member->size_bytes;
    tar->state = STG_TAR_PAYLOAD;
    if (stg_walk_admit(walk, member->size_bytes, member->header_offset, member->name))
        pass(tar, walk, 0);
}

static void begin_member(struct stg_tar *tar, struct stg_walk *walk)
{
    const struct stg_tar_header *header = &tar->header;
    struct stg_tar_overrides *overrides = &tar->pending;
    stg_tar_overrides_fill(overrides, &tar->global);
    const char *name = overrides->name ? overrides->name : header->name;
    uint64_t size = overrides->has_size ? overrides->size_bytes : header->size_bytes;
    bool is_old_folder = header->type == '\0' && name[0] && name[strlen(name) - 1] == '/';
    bool has_payload = !is_old_folder && !is_among(header->type, "123456");
    tar->member = (struct stg_shard_member){
        .name = name,
        .header_offset = tar->start,
        .size_bytes = has_payload ? size : 0,
        .is_regular = has_payload && (header->type == '\0' || is_among(header->type, "07S")),
        .is_sparse = header->type == 'S' || overrides->is_sparse,
        .has_plain_header =
            header->is_plain && size == header->size_bytes && strcmp(name, header->name) == 0,
    };
    if (header->has_sparse_tail)
        tar->state = STG_TAR_SPARSE_MAP;
    else
        begin_payload(tar, walk);
}

static size_t extension_bytes(const struct stg_tar *tar)
{
    return tar->header.size_bytes + padding_of(tar->header.size_bytes);
}

/* Of two headers for one member, tarfile lets the earlier win. A later global one wins. */
static void end_extension(struct stg_tar *tar, struct stg_walk *walk)
{
    STG_AUTO(stg_tar_overrides_clear) struct stg_tar_overrides found = { 0 };
    char type = tar->header.type;
    int size = (int)extension_bytes(tar);
    tar->state = STG_TAR_HEADER;
    if (type == 'L')
        found.name = stg_format("%.*s", size, tar->extension);
    else if (type != 'K' && !stg_tar_pax_parse(tar->extension, (size_t)size, &found))
        stg_tar_fail_header(tar, walk, "bad-header", "the header is corrupt",
                            "a pax record is malformed");
    if (found.name && strlen(found.name) > STG_TAR_NAME_MAX)
        stg_finding_error(
            &walk->result,
            (struct stg_finding){ "over-limit", tar->start, found.name, STG_REMEDY_RAW },
            "its name is longer than the limit of %d bytes", STG_TAR_NAME_MAX);
    if (type == 'g') {
        stg_tar_overrides_fill(&found, &tar->global);
        stg_tar_overrides_clear(&tar->global);
        tar->start = tar->awaits_member ? tar->start : walk->offset;
    }
    stg_tar_overrides_fill(type == 'g' ? &tar->global : &tar->pending, &found);
    tar->awaits_member = true;
}

static void begin_extension(struct stg_tar *tar, struct stg_walk *walk)
{
    if (tar->header.size_bytes > STG_TAR_EXTENSION_MAX) {
        stg_finding_error(
            &walk->result, (struct stg_finding){ "over-limit", tar->start, NULL, STG_REMEDY_RAW },
            "a pax or long-name header declares %s, more than the limit of %s",
            stg_size_text(tar->header.size_bytes).text, stg_size_text(STG_TAR_EXTENSION_MAX).text);
        return;
    }
    tar->extension = stg_resize(tar->extension, extension_bytes(tar) + 1, 1);
    tar->state = STG_TAR_EXTENSION;
    if (tar->header.size_bytes == 0)
        end_extension(tar, walk);
}

static void take_header(struct stg_tar *tar, struct stg_walk *walk)
{
    bool is_zero = stg_tar_is_zero(tar->block, STG_TAR_BLOCK);
    if (is_zero && !tar->awaits_member) {
        stg_samples_close(&tar->samples, &walk->result);
        tar->state = STG_TAR_OVER;
        tar->zero_blocks = 1;
        return;
    }
    const char *fault = is_zero ? "zeros follow a pax or long-name header"
                                : stg_tar_header_parse(tar->block, &tar->header);
    if (fault)
        stg_tar_fail_header(tar, walk, "bad-header", "the header is corrupt", fault);
    else if (is_among(tar->header.type, "LKxXg"))
        begin_extension(tar, walk);
    else
        begin_member(tar, walk);
}

static void take_block(struct stg_tar *tar, struct stg_walk *walk)
{
    if (tar->state == STG_TAR_HEADER)
        take_header(tar, walk);
    else if (tar->state == STG_TAR_OVER)
        stg_tar_pass_end(tar, walk, STG_TAR_BLOCK);
    else if (!tar->block[SPARSE_MAP_GOES_ON_AT])
        begin_payload(tar, walk);
}

void stg_tar_step(struct stg_tar *tar, struct stg_walk *walk, struct stg_cursor *in)
{
    const uint8_t *bytes;
    if (stg_tar_skippable(tar) > 0) {
        pass(tar, walk, stg_walk_take(walk, in, tar->left, &bytes));
    } else if (tar->state == STG_TAR_EXTENSION) {
        if (stg_walk_gather(walk, in, tar->extension, extension_bytes(tar), &tar->filled))
            end_extension(tar, walk);
    } else if (stg_walk_gather(walk, in, tar->block, STG_TAR_BLOCK, &tar->filled)) {
        take_block(tar, walk);
    }
}

uint64_t stg_tar_skippable(const struct stg_tar *tar)
{
    if (tar->state == STG_TAR_PAYLOAD)
        return tar->left + padding_of(tar->member.size_bytes);
    return tar->state == STG_TAR_PADDING ? tar->left : 0;
}

void stg_tar_skip(struct stg_tar *tar, struct stg_walk *walk, uint64_t count)
{
    while (count > 0 && stg_tar_skippable(tar) > 0) {
        uint64_t step = STG_MIN(count, tar->left);
        walk->offset += step;
        count -= step;
        pass(tar, walk, step);
    }
}

void stg_tar_clear(struct stg_tar *tar)
{
    free(tar->extension);
    stg_tar_overrides_clear(&tar->pending);
    stg_tar_overrides_clear(&tar->global);
    stg_samples_clear(&tar->samples);
}
