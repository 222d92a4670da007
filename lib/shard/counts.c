/* Record counts from the dataset_info.json of TensorFlow Datasets. */
#include "shard/findings.h"

#include "shardstage/api.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_TEMPLATE "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
#define REMEDY "restore " STG_SHARD_INFO_NAME " as TensorFlow Datasets wrote it"

enum { FILES_MAX = 1 << 20, FILE_NAME_MAX = 255 };

struct stg_shard_counts {
    json_t *by_name;
};

struct variable {
    const char *name;
    const char *value;
};

/* False if the name would be too long for any file to have. */
static bool expand(const char *template, const struct variable *variables, size_t count,
                   char out[static FILE_NAME_MAX + 1])
{
    size_t used = 0;
    for (size_t steps = 0; *template; steps++) {
        size_t i = 0;
        while (i < count && !stg_starts_with(template, variables[i].name))
            i++;
        size_t length = i < count ? strnlen(variables[i].value, FILE_NAME_MAX + 1) : 1;
        if (length > FILE_NAME_MAX - used || steps > FILE_NAME_MAX)
            return false;
        memcpy(out + used, i < count ? variables[i].value : template, length);
        used += length;
        template += i < count ? strlen(variables[i].name) : 1;
    }
    out[used] = '\0';
    return true;
}

static bool name_shard(const json_t *info, const json_t *split, size_t index, size_t total,
                       char out[static FILE_NAME_MAX + 1])
{
    char number[24], of[24], both[56];
    int width = snprintf(of, sizeof of, "%05zu", total);
    snprintf(number, sizeof number, "%0*zu", STG_MIN(width, 20), index);
    snprintf(both, sizeof both, "%s-of-%s", number, of);
    const struct variable variables[] = {
        { "{DATASET}", stg_json_string(info, "name") },
        { "{SPLIT}", stg_json_string(split, "name") },
        { "{FILEFORMAT}", "tfrecord" },
        { "{SHARD_X_OF_Y}", both },
        { "{SHARD_INDEX}", number },
        { "{NUM_SHARDS}", of },
    };
    const char *template = stg_json_string(split, "filepathTemplate");
    return expand(template[0] ? template : DEFAULT_TEMPLATE, variables, STG_COUNT(variables), out);
}

/* Protobuf writes a 64-bit number as a string, and reads either. Negative if it is neither. */
static int64_t length_of(const json_t *value)
{
    int64_t length = json_is_integer(value) ? json_integer_value(value) : -1;
    struct stg_error ignored;
    if (json_is_string(value) &&
        stg_number_parse(json_string_value(value), 0, INT64_MAX, &length, &ignored) < 0)
        return -1;
    return length;
}

static int add_split(json_t *by_name, const json_t *info, const json_t *split,
                     struct stg_error *err)
{
    const json_t *lengths = json_object_get(split, "shardLengths");
    size_t total = json_array_size(lengths);
    if (lengths && !json_is_array(lengths))
        return stg_fail(err, EINVAL, REMEDY, "shardLengths of the split %s is not a list",
                        stg_json_string(split, "name"));
    if (total > FILES_MAX - json_object_size(by_name))
        return stg_fail(err, EINVAL, NULL, "it lists more than %d shards", FILES_MAX);
    for (size_t i = 0; i < total; i++) {
        int64_t length = length_of(json_array_get(lengths, i));
        if (length < 0)
            return stg_fail(err, EINVAL, REMEDY, "shardLengths[%zu] of the split %s is not a count",
                            i, stg_json_string(split, "name"));
        char name[FILE_NAME_MAX + 1];
        if (name_shard(info, split, i, total, name))
            json_object_set_new(by_name, name, json_integer(length));
    }
    return 0;
}

int stg_shard_counts_parse(const void *text, size_t size, struct stg_shard_counts **out,
                           struct stg_error *err)
{
    if (size > STG_SHARD_INFO_MAX)
        return stg_fail(err, EINVAL, NULL, "it is larger than %s",
                        stg_size_text(STG_SHARD_INFO_MAX).text);
    if (!stg_json_is_modest(text, size))
        return stg_fail(err, EINVAL, NULL, "it has more than %d values", STG_JSON_VALUES_MAX);
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    STG_AUTO_JSON json_t *info =
        json_loadb(size ? (const char *)text + mark : "", size - mark, 0, &error);
    if (!info)
        return stg_fail(err, EINVAL, REMEDY, "line %d is not JSON: %s", error.line, error.text);
    const char *format = stg_json_string(info, "fileFormat");
    const json_t *splits =
        !format[0] || strcmp(format, "tfrecord") == 0 ? json_object_get(info, "splits") : NULL;
    STG_AUTO_JSON json_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(splits); i++)
        if (add_split(by_name, info, json_array_get(splits, i), err) < 0)
            return -err->code;
    *out = stg_alloc(1, sizeof **out);
    (*out)->by_name = STG_TAKE(by_name);
    return 0;
}

void stg_shard_counts_free(struct stg_shard_counts *counts)
{
    if (counts)
        json_decref(counts->by_name);
    free(counts);
}

bool stg_shard_counts_find(const struct stg_shard_counts *counts, const char *path,
                           uint64_t *records)
{
    const char *slash = strrchr(path, '/');
    const json_t *count = json_object_get(counts->by_name, slash ? slash + 1 : path);
    if (count)
        *records = (uint64_t)json_integer_value(count);
    return count != NULL;
}

json_t *stg_shard_counts_to_json(const struct stg_shard_counts *counts)
{
    return json_copy(counts->by_name);
}

void stg_shard_expect_records(struct stg_shard_result *result, uint64_t records)
{
    if (result->format != STG_SHARD_TFRECORD || result->samples == records)
        return;
    stg_finding_error(
        result,
        (struct stg_finding){ "wrong-count", STG_SHARD_NO_OFFSET, NULL, STG_REMEDY_REPLACE },
        "it has %" PRIu64 " record%s, but " STG_SHARD_INFO_NAME " says %" PRIu64, result->samples,
        result->samples == 1 ? "" : "s", records);
}
