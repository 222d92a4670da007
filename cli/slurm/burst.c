/* The burst buffer's hooks for one job.
 *
 * They hand on what they know in a note beside Slurm's copy of the job's script, which Slurm
 * deletes with it. So `paths`, during which the controller stands still, makes no call, and a job
 * whose setup met an outage is registered by a later hook, although 22.05 tells only setup the uid.
 * A note has `body` (of the PUT), `since_ms`, `datasets` and perhaps `warning` and `stage_out`. */
#include "slurm/hooks.h"

#include "paths.h"
#include "slurm/calls.h"
#include "slurm/outcome.h"
#include "slurm/stage_out.h"

#include "shardstage/system.h"

#include <fcntl.h>
#include <sys/stat.h>

#define SCRIPT_BYTES_MAX (512 * STG_MIB) /* the most that max_script_size allows */

enum {
    CHECK_TIMEOUT_MS = 1000, /* the controller stands still meanwhile */
    CHECK_PAUSE_S = 5,
    BRIEF_WAIT_MS = 1000,
    WAIT_MAX_MS = 20 * 24 * 3600 * 1000, /* under StageInTimeout in burst_buffer.conf */
};

struct job {
    int64_t id;
    char *words;
    struct stg_directive directive;
    char *note_path;
    json_t *note;
};

static void job_clear(struct job *job)
{
    free(job->words);
    free(job->note_path);
    json_decref(job->note);
}

static int verdict(const char *word)
{
    printf(CLI_SLURM_VERDICT "%s\n", word);
    return 0;
}

static int refuse(const struct stg_error *err)
{
    STG_AUTO_FREE char *text = cli_outcome_text(err);
    puts(text);
    return verdict("REFUSED");
}

static int read_directive(const char *script_path, struct job *job, struct stg_error *err)
{
    STG_AUTO_FREE char *script = NULL;
    if (stg_read_file(script_path, SCRIPT_BYTES_MAX, &script, NULL, err) < 0)
        return stg_fail(err, EIO, NULL, "%s", err->cause);
    job->words = stg_directive_of_script(script);
    if (!job->words)
        return stg_fail(err, EINVAL, "start a line with `#STAGE dataset=NAME`, before any command",
                        "the job has no #STAGE line that can be read");
    return stg_directive_parse(job->words, &job->directive, err);
}

static int job_open(const char **operands, struct job *job, struct stg_error *err)
{
    job->id = cli_slurm_id(operands[0]);
    if (job->id < 0)
        return stg_fail(err, EINVAL, NULL, "'%s' is not a job's id", operands[0]);
    STG_AUTO_FREE char *folder = cli_path_parent(operands[1]);
    job->note_path = stg_format("%s/shardstage.%" PRId64, folder, job->id);
    job->note = json_load_file(job->note_path, 0, NULL);
    if (!job->note)
        job->note = json_object();
    return read_directive(operands[1], job, err);
}

/* Not synced: after a crash of the controller, Slurm runs setup again. */
static int job_save(const struct job *job, struct stg_error *err)
{
    STG_AUTO_FREE char *draft = stg_format("%s.new", job->note_path);
    if (json_dump_file(job->note, draft, JSON_COMPACT) < 0 || rename(draft, job->note_path) < 0)
        return stg_fail(err, EIO, NULL, "cannot write %s: %s", job->note_path, strerror(errno));
    return 0;
}

/* The file that says when a check last timed out. It is in StateSaveLocation, where a script is
 * hash.N/job.ID/script; NULL for a script elsewhere. */
static char *silence_path(const char *script_path)
{
    if (script_path[0] != '/')
        return NULL;
    STG_AUTO_FREE char *job_folder = cli_path_parent(script_path);
    STG_AUTO_FREE char *hash_folder = cli_path_parent(job_folder);
    STG_AUTO_FREE char *state_folder = cli_path_parent(hash_folder);
    bool usual = stg_starts_with(strrchr(hash_folder, '/'), "/hash.");
    return usual ? stg_format("%s/shardstage.silent", state_folder) : NULL;
}

static int put(struct cli *cli, struct job *job, bool running, json_t **reply,
               struct stg_error *err)
{
    json_t *body = json_object_get(job->note, "body");
    if (!body)
        return stg_fail(err, EIO, NULL, "the burst buffer's setup left nothing in %s",
                        job->note_path);
    int rc = cli_slurm_put(cli, job->id, body, running, reply, err);
    STG_AUTO_FREE char *silence = silence_path(job->note_path);
    if (silence && rc != -ETIMEDOUT)
        unlink(silence);
    const json_t *earlier = json_object_get(job->note, "datasets");
    json_object_set_new(job->note, "datasets",
                        cli_outcome_datasets(&job->directive, *reply, earlier));
    return rc;
}

/* Ends a hook whose work gave rc. A job that would have been rejected at submission is held. */
static int conclude(struct job *job, int rc, struct stg_error *err)
{
    if (rc < 0 && (job->directive.hold || cli_outcome_is_refusal(err)))
        return refuse(err);
    STG_AUTO_FREE char *warning = rc < 0 ? cli_outcome_warning(err) : NULL;
    json_object_set_new(job->note, "warning", stg_json_from_text(warning));
    return job_save(job, err) < 0 ? -err->code : verdict("OK");
}

static bool was_silent_lately(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 &&
           llabs(stg_wall_ms() / 1000 - status.st_mtime) < CHECK_PAUSE_S;
}

/* Slurm checks each task of an array, so a hung orchestrator is left alone for a while. */
int cli_slurm_bb_check(struct cli *cli, const char **operands, struct stg_error *err)
{
    STG_AUTO(job_clear) struct job job = { 0 };
    int rc = read_directive(operands[0], &job, err);
    STG_AUTO_FREE char *silence = silence_path(operands[0]);
    if (rc == 0 && !was_silent_lately(silence)) {
        STG_AUTO_JSON json_t *body =
            cli_slurm_body(job.words, cli_slurm_id(operands[1]), cli_slurm_id(operands[2]), -1);
        struct cli_request request = {
            .method = "POST", .path = "/v1/jobs/check", .body = body, .timeout_ms = CHECK_TIMEOUT_MS
        };
        rc = cli_slurm_call(cli, &request, NULL, err);
    }
    if (rc == -ETIMEDOUT && silence) {
        STG_AUTO_CLOSE int fd = open(silence, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    }
    bool rejected = rc < 0 && (cli_outcome_is_refusal(err) || rc == -ENOSPC || rc == -EDQUOT);
    return rejected ? refuse(err) : verdict("OK");
}

int cli_slurm_bb_setup(struct cli *cli, const char **operands, struct stg_error *err)
{
    STG_AUTO(job_clear) struct job job = { 0 };
    if (job_open(operands, &job, err) < 0)
        return -err->code;
    json_object_set_new(job.note, "body",
                        cli_slurm_body(job.words, cli_slurm_id(operands[2]),
                                       cli_slurm_id(operands[3]), cli_slurm_id(operands[4])));
    json_object_del(job.note, "stage_out"); /* of the run before a requeue */
    json_object_set_new(job.note, "since_ms", json_integer(stg_wall_ms()));
    STG_AUTO_JSON json_t *reply = NULL;
    return conclude(&job, put(cli, &job, false, &reply, err), err);
}

static int64_t wait_left_ms(const struct cli *cli, const struct job *job)
{
    int64_t wait_ms =
        job->directive.wait_ms >= 0 ? job->directive.wait_ms : cli->config->slurm.wait_ms;
    return stg_json_int(job->note, "since_ms") + STG_MIN(wait_ms, WAIT_MAX_MS) - stg_wall_ms();
}

/* From 24.05 on, Slurm asks test_data_in, and no process need stay for each pending job. */
static int stage_in(struct cli *cli, const char **operands, bool testing, struct stg_error *err)
{
    STG_AUTO(job_clear) struct job job = { 0 };
    if (job_open(operands, &job, err) < 0)
        return -err->code;
    STG_AUTO_JSON json_t *reply = NULL;
    int rc = put(cli, &job, false, &reply, err);
    if (rc < 0 || (rc = cli_outcome_of(reply, err)) != -EINPROGRESS)
        return conclude(&job, rc, err);
    bool polled = testing || cli_slurm_release(cli->config) >= CLI_SLURM_RELEASE(24, 5, 0);
    int64_t wait_ms = wait_left_ms(cli, &job);
    rc = cli_slurm_wait(cli, job.id, polled ? STG_MIN(wait_ms, BRIEF_WAIT_MS) : wait_ms, &reply,
                        err);
    if (polled && rc == -EINPROGRESS && wait_ms > BRIEF_WAIT_MS)
        return job_save(&job, err) < 0 ? -err->code : verdict(testing ? "BUSY" : "OK");
    return conclude(&job, rc, err);
}

int cli_slurm_bb_data_in(struct cli *cli, const char **operands, struct stg_error *err)
{
    return stage_in(cli, operands, false, err);
}

int cli_slurm_bb_test_data_in(struct cli *cli, const char **operands, struct stg_error *err)
{
    return stage_in(cli, operands, true, err);
}

/* A name with no version gives the mount's link, which the task prolog follows on the node. */
int cli_slurm_bb_paths(struct cli *cli, const char **operands, struct stg_error *err)
{
    STG_AUTO(job_clear) struct job job = { 0 };
    if (job_open(operands, &job, err) < 0 || cli_connect(cli, err) < 0)
        return -err->code;
    const json_t *noted = json_object_get(job.note, "datasets");
    STG_AUTO_JSON json_t *datasets = cli_outcome_datasets(&job.directive, NULL, noted);
    STG_AUTO_JSON json_t *variables =
        cli_outcome_variables(cli->config->view.mount, &job.directive, datasets);
    STG_AUTO_FREE char *mount = cli_path_join("/", cli->config->view.mount);
    if (mount[1] && mount[strlen(mount) - 1] == '/')
        mount[strlen(mount) - 1] = '\0';
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        cli_say("%s=%s", name, json_string_value(value));
    cli_say("SHARDSTAGE_JOB=%" PRId64 " %s", job.id, mount);
    const char *warning =
        noted ? stg_json_string(job.note, "warning") : "the burst buffer staged nothing";
    if (*warning)
        cli_say("SHARDSTAGE_WARNING=%" PRId64 " %s", job.id, warning);
    return verdict("OK");
}

/* The nodes are allocated by now, so this takes the lease and does not wait. */
int cli_slurm_bb_pre_run(struct cli *cli, const char **operands, struct stg_error *err)
{
    STG_AUTO(job_clear) struct job job = { 0 };
    if (job_open(operands, &job, err) < 0)
        return -err->code;
    STG_AUTO_JSON json_t *reply = NULL;
    return conclude(&job, put(cli, &job, true, &reply, err), err);
}

/* The nodes are free by now. An upload that fails is reported, and goes on without the job. */
static int stage_out(struct cli *cli, const char **operands, bool testing, struct stg_error *err)
{
    STG_AUTO(job_clear) struct job job = { 0 };
    if (job_open(operands, &job, err) < 0 || !*job.directive.output)
        return verdict("OK");
    if (cli_connect(cli, err) < 0)
        return -err->code;
    bool polled = testing || cli_slurm_release(cli->config) >= CLI_SLURM_RELEASE(24, 5, 0);
    if (polled && !testing)
        return verdict("OK");
    int rc = cli_stage_out(cli, job.id, &job.directive, polled, job.note, err);
    if (rc == -EINPROGRESS)
        return job_save(&job, err) < 0 ? -err->code : verdict("BUSY");
    return rc < 0 ? refuse(err) : verdict("OK");
}

int cli_slurm_bb_data_out(struct cli *cli, const char **operands, struct stg_error *err)
{
    return stage_out(cli, operands, false, err);
}

int cli_slurm_bb_test_data_out(struct cli *cli, const char **operands, struct stg_error *err)
{
    return stage_out(cli, operands, true, err);
}

int cli_slurm_bb_teardown(struct cli *cli, const char **operands, struct stg_error *err)
{
    return cli_slurm_end(cli, cli_slurm_id(operands[0]), NULL, err) < 0 ? refuse(err)
                                                                        : verdict("OK");
}
