/* uploader.c - turns the calls of upload.h into jobs, and leaves nothing unfinished behind them. */
#include "upload/job.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define FIRST_CHUNK (64 * STG_KIB)
#define AUTO_JOB STG_AUTO(clear_job) struct stg_up_job

struct stg_uploader {
    struct stg_stores *stores;
    struct stg_gw_loop *loop;
};

int stg_uploader_new(struct stg_stores *stores, struct stg_uploader **out, struct stg_error *err)
{
    struct stg_gw_loop *loop;
    int rc = stg_gw_loop_new(&loop, err);
    if (rc < 0)
        return rc;
    *out = stg_alloc(1, sizeof **out);
    **out = (struct stg_uploader){ .stores = stores, .loop = loop };
    return 0;
}

void stg_uploader_free(struct stg_uploader *uploader)
{
    if (!uploader)
        return;
    stg_gw_loop_free(uploader->loop);
    free(uploader);
}

static void clear_job(struct stg_up_job *job)
{
    stg_up_source_clear(&job->source);
    stg_gw_store_release(job->store);
}

static int open_job(struct stg_up_job *job, const struct stg_uploader *uploader,
                    const struct stg_upload *upload, struct stg_error *err)
{
    job->upload = job->source.upload = upload;
    job->stores = job->source.stores = uploader->stores;
    job->loop = uploader->loop;
    job->chunk = FIRST_CHUNK;
    job->unfinished = upload->resume != NULL;
    if (upload->resume)
        (void)snprintf(job->upload_id, sizeof job->upload_id, "%s", upload->resume);
    return stg_gw_store_acquire(uploader->stores, upload->store, upload->url, &job->store, err);
}

static const struct stg_up_backend *backend_of(const struct stg_up_job *job)
{
    return job->store->settings->root ? &stg_up_directory : &stg_up_s3;
}

/* The parts that were sent are worth keeping through an outage or a restart. */
static void tidy(struct stg_up_job *job, int rc)
{
    const _Atomic bool *suspended = job->upload->suspended;
    struct stg_error ignored;
    job->tidying = true;
    if (job->unfinished && job->store && rc != -EHOSTUNREACH && !(suspended && *suspended))
        job->unfinished = backend_of(job)->abort(job, &ignored) < 0;
}

static int put(struct stg_uploader *uploader, const struct stg_upload *upload,
               struct stg_up_source source, bool link, struct stg_upload_result *result,
               struct stg_error *err)
{
    AUTO_JOB job = { .source = source, .mark = stg_up_mark(upload, link) };
    int rc = open_job(&job, uploader, upload, err);
    if (rc == 0 && stg_up_is_marker(upload->url) && source.size > 0)
        rc = stg_fail(err, EINVAL, NULL, "%s names a folder, which holds no bytes", upload->url);
    if (rc == 0)
        rc = stg_up_check_wanted(upload, err);
    if (rc == 0)
        rc = backend_of(&job)->put(&job, err);
    tidy(&job, rc);
    *result = job.result;
    result->unfinished = job.unfinished;
    return rc;
}

int stg_upload_file(struct stg_uploader *uploader, const struct stg_upload *upload, int fd,
                    uint64_t size, struct stg_upload_result *result, struct stg_error *err)
{
    const struct stg_up_source source = { .size = size, .fd = fd };
    return put(uploader, upload, source, false, result, err);
}

int stg_upload_text(struct stg_uploader *uploader, const struct stg_upload *upload,
                    const char *text, bool link, struct stg_upload_result *result,
                    struct stg_error *err)
{
    const struct stg_up_source source = { .size = text ? strlen(text) : 0,
                                          .text = text ? text : "" };
    return put(uploader, upload, source, link, result, err);
}

int stg_upload_copy(struct stg_uploader *uploader, const struct stg_upload *upload,
                    const struct stg_object *from, struct stg_upload_result *result,
                    struct stg_error *err)
{
    struct stg_object object = *from;
    object.store = upload->store;
    STG_AUTO_FREE char *target = NULL;
    *result = (struct stg_upload_result){ .unfinished = upload->resume != NULL };
    int rc = stg_upload_read_link(uploader, &object, &target, err);
    if (rc < 0 && rc != -ESTALE) /* the copy may have been made before its source went */
        return rc;
    if (target)
        return stg_upload_text(uploader, upload, target, true, result, err);
    const struct stg_up_source source = { .size = object.size, .object = &object };
    return put(uploader, upload, source, false, result, err);
}

int stg_upload_delete(struct stg_uploader *uploader, const struct stg_upload *upload,
                      struct stg_error *err)
{
    AUTO_JOB job = { 0 };
    int rc = open_job(&job, uploader, upload, err);
    return rc < 0 ? rc : backend_of(&job)->delete (&job, err);
}

int stg_upload_abort(struct stg_uploader *uploader, const struct stg_upload *upload,
                     struct stg_error *err)
{
    AUTO_JOB job = { 0 };
    int rc = open_job(&job, uploader, upload, err);
    return rc < 0 ? rc : backend_of(&job)->abort(&job, err);
}

int stg_upload_read_link(struct stg_uploader *uploader, const struct stg_object *object,
                         char **target, struct stg_error *err)
{
    *target = NULL;
    if (object->size == 0 || object->size > STG_UPLOAD_LINK_MAX)
        return 0;
    const struct stg_upload upload = { .store = object->store, .url = object->url };
    AUTO_JOB job = { .source = { .size = object->size, .object = object } };
    bool link = false;
    int rc = open_job(&job, uploader, &upload, err);
    if (rc == 0)
        rc = backend_of(&job)->is_link(&job, &link, err);
    if (rc < 0 || !link)
        return rc;
    STG_AUTO_FREE char *text = stg_alloc(object->size + 1, 1);
    rc = stg_up_source_read(&job.source, text, object->size, 0, err);
    if (rc == 0 && strlen(text) == object->size)
        *target = STG_TAKE(text);
    return rc;
}
