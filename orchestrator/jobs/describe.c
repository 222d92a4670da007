#include "jobs/describe.h"

#include "outputs/job.h"
#include "routes/describe.h"

#include <errno.h>
#include <string.h>

struct want {
    int64_t version;
    bool partial;
    enum stg_want_state state;
    const char *refusal;
};

struct summary {
    json_t *datasets;
    json_t *error;
    json_t *damage; /* becomes the error once all is staged, so that a job that runs anyway waits */
    json_t *waiting_for;
    bool ready;
    bool hidden; /* the reader may not see one of its datasets */
    json_int_t bytes;
    json_int_t staged_bytes;
    json_int_t bytes_per_second;
};

/* Keeps the first. */
static void note(json_t **field, json_t *value)
{
    if (!*field && !json_is_null(value))
        *field = value;
    else
        json_decref(value);
}

/* Space may come free, so only a dataset that the whole cache can't hold is an error. */
static void note_refusal(const struct stg_catalog *catalog, const struct stg_version *version,
                         const struct want *want, struct summary *summary)
{
    STG_AUTO_JSON json_t *refusal = json_loads(want->refusal ? want->refusal : "{}", 0, NULL);
    struct stg_error error;
    bool no_node = stg_errno_parse(stg_json_string(refusal, "code")) == EHOSTUNREACH;
    if (!want->partial && stg_job_check_size(catalog, version, &error) < 0)
        note(&summary->error, stg_json_from_error(&error));
    else if (want->refusal)
        note(&summary->waiting_for, json_string(no_node ? "a cache node" : "room in the cache"));
}

static void add_want(struct stg_service *service, const struct stg_caller *reader,
                     const struct want *want, struct summary *summary)
{
    STG_AUTO_TARGET target = { 0 };
    struct stg_error error;
    if (stg_target_reload(service, want->version, &target, &error) < 0) {
        note(&summary->error, stg_json_from_error(&error));
        return;
    }
    const struct stg_version *version = &target.version;
    STG_AUTO_JSON json_t *progress = stg_describe_progress(service->catalog, version);
    const char *state = stg_json_string(progress, "state");
    json_int_t reserved_bytes = stg_json_int(progress, "reserved_bytes");
    json_int_t staged_bytes = stg_json_int(progress, "staged_bytes");
    bool admitted = want->state == STG_WANT_ADMITTED;
    bool reserved =
        version->kept == version->entries || (want->partial && admitted && version->kept);
    bool arriving = strcmp(state, "staging") == 0 || strcmp(state, "queued") == 0;
    summary->ready &= reserved && staged_bytes == reserved_bytes && !arriving;
    summary->bytes += reserved ? reserved_bytes : (json_int_t)version->bytes;
    summary->staged_bytes += staged_bytes;
    summary->bytes_per_second += stg_db_number(
        service->catalog->db, "SELECT rate FROM speeds WHERE version = ?", version->id);
    if (!reserved)
        note_refusal(service->catalog, version, want, summary);
    if (admitted) /* before that, a failure is of an earlier try */
        note(&summary->error, json_incref(json_object_get(progress, "error")));
    note(&summary->damage,
         json_incref(json_object_get(json_object_get(progress, "damage"), "error")));
    note(&summary->waiting_for, json_incref(json_object_get(progress, "waiting_for")));
    if (strcmp(state, "queued") == 0)
        note(&summary->waiting_for, json_string("data that is needed sooner"));

    bool visible = stg_may_see(service, reader, &target.dataset);
    summary->hidden |= !visible;
    json_array_append_new(summary->datasets,
                          json_pack("{s:s?, s:I, s:s, s:I, s:I, s:I}", "name",
                                    visible ? version->ref.name : NULL, "version",
                                    (json_int_t)version->ref.version, "state", state, "bytes",
                                    (json_int_t)version->bytes, "reserved_bytes", reserved_bytes,
                                    "staged_bytes", staged_bytes));
}

static struct summary summarise(struct stg_service *service, int64_t job,
                                const struct stg_caller *reader, const char *error)
{
    struct summary summary = { .datasets = json_array(), .ready = true };
    summary.error = error ? json_loads(error, 0, NULL) : NULL;
    summary.hidden = error != NULL;
    STG_EACH_ROW (
        service->catalog->db,
        "SELECT version, partial, state, refusal FROM wants WHERE job = ? ORDER BY position", job) {
        const struct want want = { stg_row_int(&row, 0), stg_row_int(&row, 1), stg_row_int(&row, 2),
                                   stg_row_text(&row, 3) };
        add_want(service, reader, &want, &summary);
    }
    if (summary.ready)
        note(&summary.error, json_incref(summary.damage));
    json_decref(STG_TAKE(summary.damage));
    summary.ready &=
        !summary.error && (json_array_size(summary.datasets) > 0 ||
                           stg_db_number(service->catalog->db,
                                         "SELECT output IS NOT NULL FROM jobs WHERE id = ?", job));
    return summary;
}

json_t *stg_describe_job(struct stg_service *service, int64_t job, const struct stg_caller *reader)
{
    static const char *const states[] = { "pending", "running", "ended" };
    STG_EACH_ROW (service->catalog->db,
                  "SELECT user, state, expected, error FROM jobs WHERE id = ?", job) {
        uid_t user = stg_row_int(&row, 0);
        enum stg_job_state state = stg_row_int(&row, 1) % STG_COUNT(states);
        struct summary summary = summarise(service, job, reader, stg_row_text(&row, 3));
        if (summary.error && summary.hidden && !reader->admin && reader->person.uid != user)
            json_object_update_new(summary.error,
                                   json_pack("{s:s, s:s}", "cause", "its data cannot be staged",
                                             "remedy", "`shardstage jobs` tells its owner why"));
        json_int_t left_bytes = summary.bytes - summary.staged_bytes;
        json_int_t rate = summary.ready ? 0 : summary.bytes_per_second;
        return json_pack("{s:o, s:o, s:s, s:o, s:b, s:o?, s:o?, s:I, s:I, s:I, s:o?, s:o, s:o}",
                         "job", json_sprintf("%lld", (long long)job), "user",
                         stg_json_from_text(stg_people_name(service->people, user)), "state",
                         states[state], "expected_start",
                         stg_describe_time(state == STG_JOB_PENDING ? stg_row_int(&row, 2) : 0),
                         "ready", summary.ready, "error", summary.error, "waiting_for",
                         summary.waiting_for, "bytes", summary.bytes, "staged_bytes",
                         summary.staged_bytes, "bytes_per_second", rate, "seconds_left",
                         rate > 0 ? json_integer((left_bytes + rate - 1) / rate) : NULL, "datasets",
                         summary.datasets, "output", stg_describe_job_output(service, job, reader));
    }
    return NULL;
}
