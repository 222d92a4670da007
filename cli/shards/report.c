#include "shards/report.h"

#include "output.h"

#include "shardstage/api.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void print_json(const struct cli_report *report, const char *file,
                       const struct stg_shard_result *result)
{
    STG_AUTO_JSON json_t *object = json_pack("{s:o}", "file", stg_json_from_text(file));
    json_object_update_new(object, stg_shard_result_to_json(result));
    cli_status_clear();
    fputs(report->files == 0 ? "[\n  " : ",\n  ", stdout);
    json_dumpf(object, stdout, JSON_ENSURE_ASCII);
}

static void print_text(const char *file, const struct stg_shard_result *result)
{
    char fields[STG_SHARD_FIELDS_MAX * (sizeof result->fields[0].name + 2) + 2] = "";
    char *end = fields;
    for (size_t i = 0; i < result->field_count; i++)
        end = stpcpy(stpcpy(end, i ? ", " : " ("), result->fields[i].name);
    bool plain = result->compression == STG_SHARD_PLAIN;
    const char *noun = result->format == STG_SHARD_TFRECORD ? "record" : "sample";
    cli_say("%s: %s%s%s, %s%s%s", file, stg_shard_format_name(result->format), plain ? "" : ", ",
            plain ? "" : stg_shard_compression_name(result->compression),
            cli_count_text((int64_t)result->samples, noun).text, fields, end > fields ? ")" : "");
    for (size_t i = 0; i < result->problem_count; i++) {
        cli_field(result->problems[i].is_error ? "error" : "warning", "%s",
                  result->problems[i].message);
        cli_field("", "%s", result->problems[i].remedy);
    }
}

void cli_report_add(struct cli_report *report, const char *file, struct stg_shard_result *result,
                    bool by_name)
{
    for (size_t i = 0; report->strict && i < result->problem_count; i++)
        result->problems[i].is_error = true;
    bool is_raw = result->format == STG_SHARD_RAW && result->problem_count == 0;
    if (report->json)
        print_json(report, file, result);
    else if (!is_raw)
        print_text(file, result);
    else if (by_name)
        cli_say("%s: raw, not a shard", file);
    report->files++;
    report->shards += !is_raw;
    report->samples += (int64_t)result->samples;
    report->damaged += stg_shard_is_damaged(result);
    report->warned += result->problem_count > 0 && !stg_shard_is_damaged(result);
}

int cli_report_finish(const struct cli_report *report, struct stg_error *err)
{
    if (report->json)
        puts(report->files == 0 ? "[]" : "\n]");
    else if (report->files > 1 || report->shards == 0)
        cli_say("%s with %s, and %s; %s damaged, %s with warnings",
                cli_count_text(report->shards, "shard").text,
                cli_count_text(report->samples, "sample").text,
                cli_count_text(report->files - report->shards, "other file").text,
                cli_number_text(report->damaged).text, cli_number_text(report->warned).text);
    if (report->damaged == 0)
        return 0;
    return stg_fail(
        err, EBADMSG, NULL, "%s of %s %s damaged", cli_number_text(report->damaged).text,
        cli_count_text(report->shards, "shard").text, report->damaged == 1 ? "is" : "are");
}
