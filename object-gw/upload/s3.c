/* s3.c - changes to an S3 store: which requests make each one.
 *
 * A listing shows no metadata. So a link goes up as a multipart upload, though it has one part:
 * its ETag then ends in "-1", as that of hardly any other small object does. */
#include "upload/s3_key.h"
#include "upload/s3_multipart.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* The store copies faster than we send, so fewer and larger requests do. */
#define COPY_PART_FACTOR 4

static int choose_part_size(const struct stg_up_job *job, uint64_t factor, uint64_t *part_size,
                            struct stg_error *err)
{
    const struct stg_store_config *store = job->store->settings;
    uint64_t least = STG_MIN((uint64_t)store->part_size * factor, STG_UP_PART_MAX);
    *part_size = stg_up_part_size(job->source.size, least, (uint64_t)store->max_parts);
    if (*part_size > 0)
        return 0;
    return stg_fail(err, EFBIG, "write smaller files, or raise the store's max_parts",
                    "cannot write %s: %s is more than %" PRId64 " parts of %s hold",
                    job->upload->url, stg_size_text(job->source.size).text, store->max_parts,
                    stg_size_text(STG_UP_PART_MAX).text);
}

static int send_whole(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err)
{
    struct stg_up_digest digest;
    uint64_t size = job->source.size;
    int rc = stg_up_source_digest(&job->source, 0, size, job->store->settings->upload_checksum,
                                  job->upload->suspended, &digest, err);
    /* From here on the checksum shows any change. */
    if (rc == 0)
        rc = stg_up_check_unchanged(job->upload, err);
    if (rc < 0)
        return rc;
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "write",
                              .message = { .method = "PUT", .body_size = size },
                              .labour_bytes = size };
    stg_up_call_vouch(&call, &digest);
    stg_s3_message_tell(&call.message, STG_S3_MARK_HEADER, job->mark.text);
    return stg_up_s3_commit(&call, found, err);
}

static int send_source(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err)
{
    uint64_t part_size = 0;
    int rc = choose_part_size(job, 1, &part_size, err);
    if (rc < 0)
        return rc;
    bool link = stg_up_mark_is_link(&job->mark) && job->source.size > 0;
    return link || job->source.size > part_size ? stg_up_s3_multipart(job, part_size, NULL, err)
                                                : send_whole(job, found, err);
}

static int copy_whole(struct stg_up_job *job, const struct stg_up_origin *origin,
                      struct stg_up_found *found, struct stg_error *err)
{
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "write",
                              .message.method = "PUT",
                              .labour_bytes = job->source.size,
                              .root = "CopyObjectResult" };
    stg_up_call_copy(&call, origin);
    stg_s3_message_tell(&call.message, "x-amz-metadata-directive", "REPLACE");
    stg_s3_message_tell(&call.message, STG_S3_MARK_HEADER, job->mark.text);
    int rc = stg_up_s3_commit(&call, found, err);
    return rc < 0 && rc == -call.error.code ? stg_up_call_explain_copy(&call, err) : rc;
}

static int copy_source(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err)
{
    const struct stg_object *from = job->source.object;
    if (!stg_starts_with(from->url, STG_S3_SCHEME) || !stg_s3_is_token(from->etag))
        return stg_fail(err, EINVAL, NULL, "cannot copy %s: its record is malformed", from->url);
    struct stg_up_origin origin STG_AUTO(stg_up_origin_clear) = stg_up_origin(from);
    uint64_t part_size = 0;
    int rc = choose_part_size(job, COPY_PART_FACTOR, &part_size, err);
    if (rc < 0)
        return rc;
    return from->size > part_size ? stg_up_s3_multipart(job, part_size, &origin, err)
                                  : copy_whole(job, &origin, found, err);
}

static int relay_source(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err)
{
    int rc = job->unfinished ? stg_up_s3_abort(job, err) : 0;
    job->unfinished &= rc < 0;
    return rc < 0 ? rc : send_source(job, found, err);
}

static int put(struct stg_up_job *job, struct stg_error *err)
{
    struct stg_up_found found;
    int rc = stg_up_s3_clear_way(job, &found, err);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    if (!job->source.object)
        return send_source(job, &found, err);
    rc = copy_source(job, &found, err);
    return rc == -ENOTSUP ? relay_source(job, &found, err) : rc;
}

static int delete_key(struct stg_up_job *job, struct stg_error *err)
{
    struct stg_up_found found;
    int rc = stg_up_s3_inspect(job, &found, err);
    if (rc < 0 || !found.exists)
        return rc;
    if (!stg_up_may_replace(job->upload, &found))
        return stg_up_fail_conflict(job->upload, err);
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "delete",
                              .message.method = "DELETE",
                              .only_if = job->upload->force ? NULL : &found };
    rc = stg_up_call_run(&call, err);
    if (rc == 0 || call.request.fault == STG_S3_NO_OBJECT)
        return 0;
    if (call.request.fault != STG_S3_REPLACED)
        return rc;
    rc = stg_up_s3_inspect(job, &found, err); /* an attempt whose reply was lost may have worked */
    return rc == 0 && found.exists ? stg_up_fail_conflict(job->upload, err) : rc;
}

static int is_link(struct stg_up_job *job, bool *link, struct stg_error *err)
{
    const char *parts = strrchr(job->source.object->etag, '-');
    struct stg_up_found found = { 0 };
    int rc = parts && strcmp(parts, "-1") == 0 ? stg_up_s3_inspect(job, &found, err) : 0;
    *link = stg_up_mark_is_link(&found.mark);
    return rc;
}

const struct stg_up_backend stg_up_s3 = {
    .put = put,
    .delete = delete_key,
    .abort = stg_up_s3_abort,
    .is_link = is_link,
};
