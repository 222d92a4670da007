/* A result as JSON, and back. */
#include "shard/findings.h"

#include "shardstage/api.h"

#include <errno.h>
#include <string.h>

static const char *const formats[] = { "raw", "webdataset", "tfrecord" };
static const char *const compressions[] = { "none", "gzip", "zlib", "bzip2", "xz" };

const char *stg_shard_format_name(enum stg_shard_format format)
{
    return formats[format];
}

const char *stg_shard_compression_name(enum stg_shard_compression compression)
{
    return compressions[compression];
}

static json_t *problem_to_json(const struct stg_shard_problem *problem)
{
    json_t *offset = problem->offset > INT64_MAX ? NULL : json_integer((json_int_t)problem->offset);
    return json_pack("{s:s, s:s, s:o?, s:s?, s:s, s:s}", "severity",
                     problem->is_error ? "error" : "warning", "kind", problem->kind, "offset",
                     offset, "member", problem->member[0] ? problem->member : NULL, "message",
                     problem->message, "remedy", problem->remedy);
}

json_t *stg_shard_result_to_json(const struct stg_shard_result *result)
{
    json_t *fields = json_object();
    for (size_t i = 0; i < result->field_count; i++)
        json_object_set_new(fields, result->fields[i].name,
                            json_integer((json_int_t)result->fields[i].samples));
    json_t *problems = json_array();
    for (size_t i = 0; i < result->problem_count; i++)
        json_array_append_new(problems, problem_to_json(&result->problems[i]));
    return json_pack("{s:s, s:s, s:I, s:o, s:o}", "format", formats[result->format], "compression",
                     compressions[result->compression], "samples", (json_int_t)result->samples,
                     "fields", fields, "problems", problems);
}

static int position(const char *const *words, size_t count, const char *word)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(words[i], word) == 0)
            return (int)i;
    return -1;
}

static bool is_count(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool take_fields(json_t *fields, struct stg_shard_result *result)
{
    if (!json_is_object(fields) || json_object_size(fields) > STG_SHARD_FIELDS_MAX)
        return false;
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        if (!is_count(json_object_iter_value(at)))
            return false;
        struct stg_shard_field *field = &result->fields[result->field_count++];
        stg_finding_text(field->name, sizeof field->name, json_object_iter_key(at));
        field->samples = (uint64_t)json_integer_value(json_object_iter_value(at));
    }
    return true;
}

static bool take_problem(const json_t *object, struct stg_shard_problem *out)
{
    const json_t *offset = json_object_get(object, "offset");
    out->offset = is_count(offset) ? (uint64_t)json_integer_value(offset) : STG_SHARD_NO_OFFSET;
    out->is_error = strcmp(stg_json_string(object, "severity"), "error") == 0;
    stg_finding_text(out->kind, sizeof out->kind, stg_json_string(object, "kind"));
    stg_finding_text(out->member, sizeof out->member, stg_json_string(object, "member"));
    stg_finding_text(out->message, sizeof out->message, stg_json_string(object, "message"));
    stg_finding_text(out->remedy, sizeof out->remedy, stg_json_string(object, "remedy"));
    return out->is_error || strcmp(stg_json_string(object, "severity"), "warning") == 0;
}

static bool take_problems(const json_t *problems, struct stg_shard_result *result)
{
    if (!json_is_array(problems) || json_array_size(problems) > STG_SHARD_PROBLEMS_MAX)
        return false;
    result->problem_count = json_array_size(problems);
    for (size_t i = 0; i < result->problem_count; i++)
        if (!take_problem(json_array_get(problems, i), &result->problems[i]) ||
            (result->problems[i].is_error && !result->problems[0].is_error))
            return false;
    return true;
}

int stg_shard_result_from_json(const json_t *object, struct stg_shard_result *out,
                               struct stg_error *err)
{
    int format = position(formats, STG_COUNT(formats), stg_json_string(object, "format"));
    int compression =
        position(compressions, STG_COUNT(compressions), stg_json_string(object, "compression"));
    memset(out, 0, sizeof *out);
    if (format < 0 || compression < 0 || !is_count(json_object_get(object, "samples")) ||
        !take_fields(json_object_get(object, "fields"), out) ||
        !take_problems(json_object_get(object, "problems"), out))
        return stg_fail(err, EINVAL, "run the same release on every host",
                        "the result of a shard's check is malformed");
    out->format = (enum stg_shard_format)format;
    out->compression = (enum stg_shard_compression)compression;
    out->samples = (uint64_t)stg_json_int(object, "samples");
    return 0;
}
