#include "upload/s3_key.h"

#include <errno.h>
#include <string.h>

#define COMMITS_MAX 3

/* An error to HEAD has no body, so a GET of one byte must tell what is wrong. A 404 is taken at
 * its word where no object is expected, which saves a request for each new file. */
static bool rephrase(struct stg_up_call *call)
{
    struct stg_s3_request *request = &call->request;
    long status = request->reply.status;
    bool by_get = call->message.length > 0;
    if (!by_get && status == 404 && !call->job->upload->expect) {
        request->fault = STG_S3_NO_OBJECT;
        return false;
    }
    if (by_get ? status != 416 : status < 300 || request->fault == STG_S3_PASSING)
        return false;
    call->message = (struct stg_s3_message){ .method = by_get ? "HEAD" : "GET", .length = !by_get };
    return true;
}

int stg_up_s3_inspect(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err)
{
    STG_UP_AUTO_CALL call = {
        .job = job, .action = "look at", .message.method = "HEAD", .rephrase = rephrase
    };
    const struct stg_s3_reply *reply = &call.request.reply;
    int rc = stg_up_call_run(&call, err);
    *found = (struct stg_up_found){ .exists = rc == 0 };
    if (rc < 0)
        return call.request.fault == STG_S3_NO_OBJECT ? 0 : rc;
    found->size = reply->has_range ? reply->total : reply->length;
    memcpy(found->etag, reply->etag.text, sizeof found->etag);
    memcpy(found->mark.text, reply->mark, sizeof found->mark.text);
    return 0;
}

int stg_up_s3_clear_way(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err)
{
    int rc = stg_up_s3_inspect(job, found, err);
    if (rc < 0)
        return rc;
    enum stg_up_verdict verdict = stg_up_judge(job->upload, &job->mark, job->source.size, found);
    if (verdict != STG_UP_DONE)
        return verdict == STG_UP_GO ? 0 : stg_up_fail_conflict(job->upload, err);
    stg_up_succeed(job, found->etag);
    return STG_UP_ALREADY;
}

/* Each of these also follows when an earlier attempt worked and its reply was lost. */
static bool was_overtaken(const struct stg_up_call *call)
{
    long status = call->request.reply.status;
    return status == 404 || status == 409 || status == 412 ||
           stg_up_call_failed_with(call, "PreconditionFailed") ||
           stg_up_call_failed_with(call, "NoSuchUpload");
}

int stg_up_s3_commit(struct stg_up_call *call, struct stg_up_found *found, struct stg_error *err)
{
    struct stg_up_job *job = call->job;
    call->only_if = job->upload->force ? NULL : found;
    for (unsigned round = 1;; round++) {
        int rc = stg_up_call_run(call, err);
        if (rc == 0 && call->etag.text[0]) {
            stg_up_succeed(job, call->etag.text);
            return 0;
        }
        if (rc < 0 && !was_overtaken(call))
            return rc;
        const struct stg_up_found before = *found;
        int way = stg_up_s3_clear_way(job, found, err);
        if (way != 0)
            return way < 0 ? way : 0;
        if (rc == 0)
            return stg_fail(err, EIO, "check the store's endpoint",
                            "the store accepted %s but does not hold it", job->upload->url);
        bool moved = strcmp(before.etag, found->etag) != 0 || call->request.reply.status == 409;
        if (!moved || round == COMMITS_MAX) {
            *err = call->error;
            return rc;
        }
    }
}
