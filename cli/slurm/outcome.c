#include "slurm/outcome.h"

#include "cli.h"
#include "paths.h"

bool cli_outcome_is_refusal(const struct stg_error *err)
{
    return err->code == EINVAL || err->code == ENOENT || err->code == EACCES;
}

bool cli_outcome_wants_hold(const char *words)
{
    STG_AUTO_FREE char *copy = stg_copy(words);
    bool hold = false;
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, " \t\r\n");
        if (stg_starts_with(word, "on-error="))
            hold = strcmp(word, "on-error=hold") == 0;
    }
    return hold;
}

int cli_outcome_of(const json_t *job, struct stg_error *err)
{
    const json_t *error = json_object_get(job, "error");
    if (stg_json_bool(job, "ready"))
        return 0;
    if (json_is_object(error)) {
        /* The code is the store's: an object that is gone is not a name that was refused. */
        stg_json_to_error(error, err);
        return stg_fail(err, err->code == EBADMSG ? EBADMSG : EIO, err->remedy, "%s", err->cause);
    }
    STG_AUTO_FREE char *progress = cli_outcome_progress(job);
    return stg_fail(err, EINPROGRESS, NULL, "the wait for staging ended at %s", progress);
}

static int64_t version_in_job(const json_t *job, const char *name)
{
    const json_t *datasets = json_object_get(job, "datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++)
        if (strcmp(stg_json_string(json_array_get(datasets, i), "name"), name) == 0)
            return stg_json_int(json_array_get(datasets, i), "version");
    return 0;
}

static bool ref_at(const json_t *datasets, size_t index, struct stg_ref *out)
{
    const char *text = json_string_value(json_array_get(datasets, index));
    struct stg_error ignored;
    return text && stg_ref_parse(text, out, &ignored) == 0;
}

static int64_t version_in_list(const json_t *datasets, const char *name)
{
    struct stg_ref ref;
    for (size_t i = 0; ref_at(datasets, i, &ref); i++)
        if (strcmp(ref.name, name) == 0)
            return ref.version;
    return 0;
}

json_t *cli_outcome_datasets(const struct stg_directive *directive, const json_t *job,
                             const json_t *earlier)
{
    json_t *datasets = json_array();
    for (size_t i = 0; i < directive->count; i++) {
        struct stg_ref ref = directive->datasets[i];
        int64_t version = version_in_job(job, ref.name);
        if (version <= 0)
            version = version_in_list(earlier, ref.name);
        if (version > 0)
            ref.version = version;
        json_array_append_new(datasets, json_string(cli_ref_text(&ref).text));
    }
    return datasets;
}

json_t *cli_outcome_variables(const char *mount, const struct stg_directive *directive,
                              const json_t *datasets)
{
    json_t *variables = json_object();
    struct stg_ref ref;
    for (size_t i = 0; ref_at(datasets, i, &ref); i++) {
        STG_AUTO_FREE char *joined = stg_format("%s/%s", mount, cli_ref_text(&ref).text);
        STG_AUTO_FREE char *path = cli_path_join("/", joined);
        if (i == 0)
            json_object_set_new(variables, "SHARDSTAGE_DATA", stg_json_from_text(path));
        json_object_set_new(variables, stg_job_variable(ref.name).text, stg_json_from_text(path));
    }
    if (*directive->output) {
        STG_AUTO_FREE char *joined = stg_format("%s/%s%s%s", mount, directive->output,
                                                *directive->subdir ? "/" : "", directive->subdir);
        STG_AUTO_FREE char *path = cli_path_join("/", joined);
        json_object_set_new(variables, CLI_OUTPUT_VARIABLE, stg_json_from_text(path));
    }
    return variables;
}

char *cli_outcome_text(const struct stg_error *err)
{
    STG_AUTO_FREE char *text =
        stg_format("%s%s%s", err->cause, *err->remedy ? "; " : "", err->remedy);
    return stg_text_printable(text);
}

char *cli_outcome_warning(const struct stg_error *err)
{
    if (cli_outcome_is_refusal(err)) {
        STG_AUTO_FREE char *text = cli_outcome_text(err);
        return stg_format("the job runs without its datasets: %s", text);
    }
    if (err->code == EBADMSG)
        return cli_outcome_text(err);
    /* What to do about an outage is for the administrator, not for the job's owner. */
    bool outage = err->code == EHOSTUNREACH || err->code == ETIMEDOUT;
    STG_AUTO_FREE char *text = outage ? stg_text_printable(err->cause) : cli_outcome_text(err);
    return stg_format("%s; what is not cached is read from the store", text);
}

char *cli_outcome_progress(const json_t *job)
{
    char rate[48] = "";
    char left[56] = "";
    const char *waiting_for = stg_json_string(job, "waiting_for");
    bool moving = !stg_json_bool(job, "ready") && stg_json_int(job, "bytes_per_second") > 0;
    if (moving)
        snprintf(rate, sizeof rate, ", %s/s", cli_bytes_text(job, "bytes_per_second").text);
    if (moving && json_is_integer(json_object_get(job, "seconds_left")))
        snprintf(left, sizeof left, ", %s left",
                 stg_duration_text(stg_json_int(job, "seconds_left") * 1000).text);
    STG_AUTO_FREE char *text =
        stg_format("%s of %s%s%s%s%s", cli_bytes_text(job, "staged_bytes").text,
                   cli_bytes_text(job, "bytes").text, rate, left,
                   *waiting_for ? ", waiting for " : "", waiting_for);
    return stg_text_printable(text);
}
