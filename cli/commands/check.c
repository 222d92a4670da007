#include "shards/report.h"
#include "shards/scan.h"
#include "version.h"

#include <fts.h>
#include <sys/stat.h>

struct check {
    struct cli_scan scan;
    struct cli_report report;
    int failure; /* the first file that could not be read, as a positive errno */
};

static void check_clear(struct check *check)
{
    cli_scan_clear(&check->scan);
}

static void count_bytes(struct check *check, const FTSENT *entry)
{
    if (entry->fts_info == FTS_F)
        check->scan.total_bytes += entry->fts_statp->st_size;
}

static void check_entry(struct check *check, const FTSENT *entry)
{
    struct stg_shard_result result;
    struct stg_error err;
    int rc = entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR
                 ? stg_fail(&err, entry->fts_errno, NULL, "cannot list %s: %m", entry->fts_path)
                 : cli_scan_file(&check->scan, entry->fts_path, NULL, &result, &err);
    if (rc == 0) {
        cli_report_add(&check->report, entry->fts_path, &result, entry->fts_level == 0);
    } else {
        cli_note("shardstage: %s", err.cause);
        check->failure = check->failure ? check->failure : err.code;
    }
    if (entry->fts_info == FTS_F)
        cli_scan_advance(&check->scan, (uint64_t)entry->fts_statp->st_size);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Visits path, or all that is below it but for pipes, sockets and devices. */
static int walk(struct check *check, const char *path,
                void (*visit)(struct check *, const FTSENT *), struct stg_error *err)
{
    FTS *tree = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL, by_name);
    if (!tree)
        return stg_fail(err, errno, NULL, "cannot open '%s': %m", path);
    for (const FTSENT *entry = fts_read(tree); entry; entry = fts_read(tree)) {
        int kind = entry->fts_info;
        bool is_folder = kind == FTS_D || kind == FTS_DP || kind == FTS_DC;
        if (!is_folder && (kind != FTS_DEFAULT || entry->fts_level == 0))
            visit(check, entry);
    }
    fts_close(tree);
    return 0;
}

static int check_files(const struct cli_args *args, struct check *check, struct stg_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < args->operand_count; i++)
        rc = walk(check, args->operands[i], count_bytes, err);
    for (size_t i = 0; rc == 0 && i < args->operand_count; i++)
        rc = walk(check, args->operands[i], check_entry, err);
    return rc;
}

/* The results that staging left, a page at a time, in the manifest's order. */
struct verdicts {
    json_t *page;
    size_t used;
};

static void verdicts_clear(struct verdicts *verdicts)
{
    json_decref(verdicts->page);
}

/* Returns 1 if the entry has a result, and 0 if not. Ask for entries in order. */
static int find_verdict(struct cli *cli, const struct stg_ref *ref, struct verdicts *verdicts,
                        uint64_t entry, struct stg_shard_result *out, struct stg_error *err)
{
    const json_t *next = json_object_get(verdicts->page, "next");
    if (!verdicts->page || (json_is_integer(next) && entry >= (uint64_t)json_integer_value(next))) {
        STG_AUTO_FREE char *path = stg_format("/verdicts?from=%" PRIu64, entry);
        json_decref(STG_TAKE(verdicts->page));
        verdicts->used = 0;
        if (cli_call(cli, &(struct cli_request){ .ref = ref, .path = path }, &verdicts->page, err))
            return -err->code;
    }
    const json_t *found = json_array_get(json_object_get(verdicts->page, "files"), verdicts->used);
    if (!found || (uint64_t)stg_json_int(found, "entry") != entry)
        return 0;
    verdicts->used++;
    return stg_shard_result_from_json(found, out, err) < 0 ? -err->code : 1;
}

static int read_entry(struct cli *cli, const json_t *dataset, struct check *check, char **folder,
                      const char *file, struct stg_shard_result *out, struct stg_error *err)
{
    if (!*folder && cli_version_path(cli, dataset, folder, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *path = stg_format("%s/%s", *folder, file);
    return cli_scan_file(&check->scan, path, NULL, out, err);
}

static int check_dataset(struct cli *cli, const json_t *dataset, struct check *check,
                         struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(dataset);
    STG_AUTO(stg_manifest_closep) struct stg_manifest *manifest = NULL;
    STG_AUTO(verdicts_clear) struct verdicts verdicts = { 0 };
    STG_AUTO_FREE char *folder = NULL;
    if (cli_version_manifest(cli, &ref, &manifest, err) < 0)
        return -err->code;
    check->scan.total_bytes = stg_json_int(dataset, "bytes");
    for (uint64_t i = 0; i < stg_manifest_info(manifest)->entries; i++) {
        struct stg_entry entry = stg_manifest_entry(manifest, i);
        if (entry.path[strlen(entry.path) - 1] == '/')
            continue;
        struct stg_shard_result result;
        int rc = find_verdict(cli, &ref, &verdicts, i, &result, err);
        if (rc == 0)
            rc = read_entry(cli, dataset, check, &folder, entry.path, &result, err);
        if (rc < 0)
            return rc;
        cli_report_add(&check->report, entry.path, &result, false);
        cli_scan_advance(&check->scan, entry.object.size);
    }
    return 0;
}

/* A lone word is a file if there is one, else a dataset, else a folder. Leaves *dataset NULL when
 * the operands are paths. */
static int find_dataset(struct cli *cli, json_t **dataset, struct stg_error *err)
{
    const char *word = cli->args.operands[0];
    struct stat status;
    struct stg_ref ref;
    bool exists = stat(word, &status) == 0;
    if (cli->args.operand_count > 1 || (exists && !S_ISDIR(status.st_mode)) ||
        stg_ref_parse(word, &ref, err) < 0 || cli_get_operand(cli, dataset, err) == 0 || exists)
        return 0;
    if (stg_shard_format_by_name(word) != STG_SHARD_RAW)
        return stg_fail(err, ENOENT, NULL, "there is no file %s", word);
    return stg_error_wrap(err, "%s is not a file", word);
}

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO(check_clear)
    struct check check = {
        .scan = { .label = "checking" },
        .report = { .json = cli->json, .strict = cli_args_has(&cli->args, "strict") },
    };
    STG_AUTO_JSON json_t *dataset = NULL;
    if (find_dataset(cli, &dataset, err) < 0)
        return -err->code;
    int rc =
        dataset ? check_dataset(cli, dataset, &check, err) : check_files(&cli->args, &check, err);
    if (rc < 0)
        return rc;
    rc = cli_report_finish(&check.report, err);
    return rc < 0 || !check.failure ? rc : stg_exit_status(check.failure);
}

const struct cli_command cli_command_check = {
    .name = "check",
    .operands = "NAME|FILE...",
    .summary = "Check the structure of WebDataset and TFRecord shards",
    .details = "Counts samples as the loaders do, and exits 6 if a shard has an error. Files and "
               "folders need no daemon. For a dataset it reports what staging found, and reads the "
               "other files through the mount.",
    .options =
        (const struct cli_option[]){
            { "strict", NULL, "count warnings as errors", false },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
