#include "shard/samples.h"

#include "shard/keys.h"

#include "shardstage/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Static_assert(STG_SHARD_FIELDS_MAX <= 32, "a sample lists its fields in 32 bits");

void stg_samples_close(struct stg_samples *samples, struct stg_shard_result *result)
{
    struct stg_sample sample = samples->open;
    samples->open = (struct stg_sample){ 0 };
    stg_hash_set_empty(&samples->fields);
    if (!sample.key || sample.is_dropped) {
        free(sample.key);
        return;
    }
    result->samples++;
    for (size_t i = 0; i < result->field_count; i++)
        result->fields[i].samples += sample.listed >> i & 1;
    if (!samples->first.key)
        samples->first = sample;
    else if (sample.signature != samples->first.signature && samples->odd_count++ == 0)
        samples->first_odd = sample;
    else
        free(sample.key);
}

static void open_sample(struct stg_samples *samples, const struct stg_shard_member *member,
                        struct stg_shard_result *result)
{
    stg_samples_close(samples, result);
    samples->open.key =
        memcpy(stg_alloc(member->key_length + 1, 1), member->name, member->key_length);
    samples->open.offset = member->header_offset;
    bool is_new = stg_hash_set_add(&samples->keys, stg_hash_of(member->name, member->key_length));
    const char *file_name = member->name + member->key_length;
    if (file_name[-1] == '/')
        stg_finding_warning(
            result,
            (struct stg_finding){ "hidden-files", member->header_offset, member->name,
                                  "make the tar without hidden files; on a Mac, set "
                                  "COPYFILE_DISABLE=1" },
            "the loader takes this hidden file for a sample");
    else if (!is_new)
        stg_finding_warning(
            result,
            (struct stg_finding){ "repeated-key", member->header_offset, member->name,
                                  "put each sample's files side by side, as tar --sort=name does" },
            "its key comes back after other keys, so the loader makes another sample of it");
}

static void list_field(struct stg_samples *samples, const char *field, uint64_t hash,
                       struct stg_shard_result *result)
{
    size_t i = 0;
    while (i < result->field_count && samples->listed_hashes[i] != hash)
        i++;
    if (i == STG_SHARD_FIELDS_MAX)
        return;
    if (i == result->field_count) {
        samples->listed_hashes[result->field_count++] = hash;
        stg_finding_text(result->fields[i].name, sizeof result->fields[i].name, field);
    }
    samples->open.listed |= UINT32_C(1) << i;
}

static void add_field(struct stg_samples *samples, const struct stg_shard_member *member,
                      struct stg_shard_result *result)
{
    STG_AUTO_FREE char *field = stg_member_field(member->name + member->key_length + 1);
    uint64_t hash = stg_hash_of(field, strlen(field));
    struct stg_finding finding = { "duplicate", member->header_offset, member->name,
                                   "write the shard again, with a name of its own for each file" };
    bool is_reserved = strcmp(field, "__key__") == 0 || strcmp(field, "__url__") == 0;
    if (samples->fields.count == STG_HASH_SET_MAX) {
        finding.kind = "over-limit";
        finding.remedy = STG_REMEDY_RAW;
        stg_finding_error(result, finding, "its sample has more than %d fields", STG_HASH_SET_MAX);
    } else if (is_reserved || !stg_hash_set_add(&samples->fields, hash)) {
        stg_finding_error(
            result, finding,
            "duplicate field \"%.40s\" in the sample \"%.80s\", which stops the loader", field,
            samples->open.key);
    } else {
        samples->open.signature += hash;
        samples->open.is_dropped |= strcmp(field, "__bad__") == 0 && member->size_bytes > 0;
        list_field(samples, field, hash, result);
    }
}

void stg_samples_add(struct stg_samples *samples, struct stg_shard_member *member,
                     struct stg_shard_result *result)
{
    size_t length = member->key_length = stg_member_key_length(member->name);
    if (length == 0)
        return;
    const char *key = samples->open.key;
    member->starts_sample = !key || strncmp(key, member->name, length) != 0 || key[length];
    if (member->starts_sample)
        open_sample(samples, member, result);
    add_field(samples, member, result);
}

struct field_list {
    char text[64];
};

static struct field_list fields_of(const struct stg_sample *sample,
                                   const struct stg_shard_result *result)
{
    char all[STG_SHARD_FIELDS_MAX * (sizeof result->fields[0].name + 2)] = "other fields";
    char *end = all;
    for (size_t i = 0; i < result->field_count; i++)
        if (sample->listed >> i & 1)
            end = stpcpy(stpcpy(end, end > all ? ", " : ""), result->fields[i].name);
    struct field_list list;
    stg_finding_text(list.text, sizeof list.text, all);
    return list;
}

void stg_samples_review(const struct stg_samples *samples, struct stg_shard_result *result)
{
    if (samples->odd_count == 0)
        return;
    stg_finding_warning(
        result,
        (struct stg_finding){ "uneven-fields", samples->first_odd.offset, samples->first_odd.key,
                              "look for missing files, and for dots in names: a key ends at the "
                              "first dot" },
        "this sample has [%s], but the first has [%s]; fields differ in %" PRIu64 " of %" PRIu64
        " samples",
        fields_of(&samples->first_odd, result).text, fields_of(&samples->first, result).text,
        samples->odd_count, result->samples);
}

void stg_samples_clear(struct stg_samples *samples)
{
    free(samples->open.key);
    free(samples->first.key);
    free(samples->first_odd.key);
    stg_hash_set_clear(&samples->fields);
    stg_hash_set_clear(&samples->keys);
}
