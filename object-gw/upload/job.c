#include "upload/job.h"

#include "shardstage/system.h"

#include <errno.h>
#include <stdio.h>

static bool is_set(const _Atomic bool *flag)
{
    return flag && *flag;
}

int stg_up_check_in_time(const struct stg_upload *upload, struct stg_error *err)
{
    if (upload->deadline_ms && stg_now_ms() >= *upload->deadline_ms)
        return stg_fail(err, ECANCELED, NULL, "the order to change %s has lapsed", upload->url);
    return 0;
}

int stg_up_check_wanted(const struct stg_upload *upload, struct stg_error *err)
{
    if (is_set(upload->cancelled) || is_set(upload->suspended))
        return stg_fail(err, ECANCELED, NULL, "the change to %s was cancelled", upload->url);
    return stg_up_check_in_time(upload, err);
}

int stg_up_fail_changed(const struct stg_upload *upload, struct stg_error *err)
{
    return stg_fail(err, EAGAIN, NULL, "the file for %s changed while it was being uploaded",
                    upload->url);
}

int stg_up_check_unchanged(const struct stg_upload *upload, struct stg_error *err)
{
    bool unchanged = !upload->unchanged || upload->unchanged(upload->context);
    return unchanged ? 0 : stg_up_fail_changed(upload, err);
}

int stg_up_fail_conflict(const struct stg_upload *upload, struct stg_error *err)
{
    return stg_fail(err, EEXIST,
                    "rename the file to keep both, or run `shardstage flush NAME --overwrite` to "
                    "replace theirs",
                    "someone else has %s %s, so it was left as it is",
                    upload->expect ? "changed" : "created", upload->url);
}

int stg_up_turn(struct stg_up_job *job, struct stg_error *err)
{
    stg_gw_loop_turn(job->loop, -1, STG_UP_CHECK_MS);
    return job->tidying && !is_set(job->upload->suspended) ? 0
                                                           : stg_up_check_wanted(job->upload, err);
}

int stg_up_begin(struct stg_up_job *job, const char *upload_id, struct stg_error *err)
{
    const struct stg_upload *upload = job->upload;
    job->unfinished = true;
    (void)snprintf(job->upload_id, sizeof job->upload_id, "%s", upload_id);
    return upload->begun ? upload->begun(upload->context, job->upload_id, err) : 0;
}

int stg_up_take(struct stg_up_job *job, void *data, size_t size, uint64_t offset,
                struct stg_error *err)
{
    const struct stg_upload *upload = job->upload;
    int rc = stg_up_source_read(&job->source, data, size, offset, err);
    int64_t pause_ms = rc == 0 && upload->sent ? upload->sent(upload->context, size) : 0;
    job->chunk = stg_up_next_chunk(job->chunk, pause_ms);
    for (; rc == 0 && pause_ms > 0; pause_ms -= STG_UP_CHECK_MS) {
        stg_sleep_ms(STG_MIN(pause_ms, STG_UP_CHECK_MS));
        rc = stg_up_check_wanted(upload, err);
    }
    return rc;
}

void stg_up_succeed(struct stg_up_job *job, const char *etag)
{
    (void)snprintf(job->result.etag, sizeof job->result.etag, "%s", etag);
    job->result.size = job->source.size;
}
