#include "index/index.h"
#include "shards/kind.h"
#include "shards/scan.h"
#include "version.h"

#include <signal.h>
#include <sys/stat.h>

static const char *const formats[] = { "dali", "wids", "energon", NULL };
static const struct cli_index_writer *const writers[] = { &cli_index_dali, &cli_index_wids,
                                                          &cli_index_energon };

struct job {
    const struct cli_index_writer *writer;
    struct cli_index index;
    struct cli_scan scan;
    bool only_good;
    int64_t shards, samples, left_out;
};

static void job_clear(struct job *job)
{
    if (job->index.state)
        job->writer->clear(&job->index);
    cli_folder_clear(&job->index.out);
    stg_strings_clear(&job->index.shards);
    cli_scan_clear(&job->scan);
}

/* The files that are named like shards, or failing those, all that may hold data. */
static int list_shards(struct cli *cli, const json_t *dataset, struct job *job,
                       struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(dataset);
    STG_AUTO(stg_manifest_closep) struct stg_manifest *manifest = NULL;
    if (cli_version_manifest(cli, &ref, &manifest, err) < 0)
        return -err->code;
    for (int kind = CLI_FILE_SHARD; kind >= CLI_FILE_DATA && !job->index.shards.count; kind--) {
        for (uint64_t i = 0; i < stg_manifest_info(manifest)->entries; i++) {
            struct stg_entry entry = stg_manifest_entry(manifest, i);
            if ((int)cli_file_kind(entry.path, "") != kind)
                continue;
            stg_strings_add(&job->index.shards, entry.path);
            job->scan.total_bytes += (int64_t)entry.object.size;
        }
    }
    return 0;
}

static int leave_out(struct job *job, const char *why)
{
    cli_warn("%s is left out: %s", job->index.shard.name, why);
    job->left_out++;
    return 0;
}

static int judge_shard(struct job *job, const struct stg_shard_result *result,
                       struct stg_error *err)
{
    const struct cli_index_shard *shard = &job->index.shard;
    if (result->format == STG_SHARD_RAW)
        return 0;
    if (stg_shard_is_damaged(result))
        return job->only_good ? leave_out(job, result->problems[0].message)
                              : stg_fail(err, EBADMSG, "replace it, or leave it out with --good",
                                         "%s", result->problems[0].message);
    if (result->format == STG_SHARD_TFRECORD && !job->writer->observer.record)
        return stg_fail(err, EINVAL, "use --format dali", "it is a TFRecord file");
    if (result->compression != STG_SHARD_PLAIN)
        return stg_fail(err, EINVAL, "the loader seeks in shards, so store them uncompressed",
                        "it is compressed with %s",
                        stg_shard_compression_name(result->compression));
    if (shard->fault.code != 0) {
        *err = shard->fault;
        return -err->code;
    }
    if (shard->samples == 0)
        return leave_out(job, "it has no samples");
    job->shards++;
    job->samples += (int64_t)shard->samples;
    return job->writer->keep_shard(&job->index, result->format, err);
}

static int read_shard(struct job *job, struct stg_error *err)
{
    struct cli_index_shard *shard = &job->index.shard;
    struct stg_shard_observer observer = job->writer->observer;
    observer.context = &job->index;
    struct stg_shard_result result;
    struct stat status;
    if (cli_scan_file(&job->scan, shard->path, &observer, &result, err) < 0)
        return -err->code;
    if (stat(shard->path, &status) < 0)
        return stg_fail(err, errno, NULL, "cannot examine %s: %m", shard->path);
    shard->size_bytes = (uint64_t)status.st_size;
    cli_scan_advance(&job->scan, shard->size_bytes);
    return judge_shard(job, &result, err);
}

static int index_shard(struct job *job, const char *name, struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_format("%s/%s", job->index.root, name);
    FILE *body = tmpfile();
    if (!body)
        return stg_fail(err, errno, NULL, "cannot make a temporary file: %m");
    job->index.shard = (struct cli_index_shard){ .name = name, .path = path, .body = body };
    int rc = read_shard(job, err);
    job->writer->forget_shard(&job->index);
    fclose(body);
    return rc < 0 ? stg_error_wrap(err, "cannot index %s for %s", name, job->writer->loader) : 0;
}

static int write_index(struct job *job, const char *out, struct stg_error *err)
{
    struct cli_index *index = &job->index;
    if (cli_folder_open(&index->out, out, err) < 0 || job->writer->start(index, err) < 0)
        return -err->code;
    for (size_t i = 0; i < index->shards.count; i++) {
        if (index_shard(job, index->shards.items[i], err) < 0)
            return -err->code;
        if (cli_interrupted())
            return stg_fail(err, ECANCELED, NULL, "stopped; no index was written");
    }
    if (job->shards == 0)
        return stg_fail(err, EINVAL, "`shardstage check` shows what its files are",
                        "%s has no shard to index", index->name);
    if (job->writer->finish && job->writer->finish(index, err) < 0)
        return -err->code;
    return cli_folder_publish(&index->out, err);
}

static void say_result(const struct cli *cli, const json_t *dataset, const struct job *job)
{
    STG_AUTO_JSON json_t *result = json_pack(
        "{s:s, s:O?, s:s, s:o, s:I, s:I, s:I}", "name", job->index.name, "version",
        json_object_get(dataset, "version"), "format", cli_args_value(&cli->args, "format"), "out",
        stg_json_from_text(job->index.out.path), "shards", (json_int_t)job->shards, "samples",
        (json_int_t)job->samples, "left_out", (json_int_t)job->left_out);
    if (cli->json)
        cli_print_json(result);
    else
        cli_say("indexed %s with %s of %s for %s in %s", cli_count_text(job->shards, "shard").text,
                cli_count_text(job->samples, "sample").text, cli_title(dataset).text,
                job->writer->loader, job->index.out.path);
}

static int run(struct cli *cli, struct stg_error *err)
{
    const char *format = cli_args_value(&cli->args, "format");
    const char *out = cli_args_value(&cli->args, "out");
    if (!format || !out || !out[0])
        return stg_fail(err, EINVAL, "for example: shardstage index NAME --format dali --out idx",
                        "index needs --format and --out");
    int choice = cli_choose("--format", format, formats, err);
    STG_AUTO_JSON json_t *dataset = NULL;
    STG_AUTO_FREE char *root = NULL;
    if (choice < 0 || cli_get_operand(cli, &dataset, err) < 0 ||
        cli_version_path(cli, dataset, &root, err) < 0)
        return -err->code;
    STG_AUTO(job_clear)
    struct job job = {
        .writer = writers[choice],
        .index = { .name = stg_json_string(dataset, "name"), .root = root },
        .scan = { .label = "indexing" },
        .only_good = cli_args_has(&cli->args, "good"),
    };
    cli_catch(SIGINT);
    cli_catch(SIGTERM);
    if (list_shards(cli, dataset, &job, err) < 0 || write_index(&job, out, err) < 0)
        return -err->code;
    say_result(cli, dataset, &job);
    return 0;
}

const struct cli_command cli_command_index = {
    .name = "index",
    .operands = "NAME",
    .summary = "Write the index files that DALI, wids or Energon reads",
    .details = "Reads the shards through the mount, staged or not. They must be uncompressed. A "
               "damaged shard exits 6, and then nothing is written.",
    .options =
        (const struct cli_option[]){
            { "format", "dali|wids|energon", "the loader", false },
            { "out", "DIR", "the folder to write in", false },
            { "good", NULL, "leave out shards that have an error", false },
            CLI_OPTION_DIRECT,
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
