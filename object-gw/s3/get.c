/* get.c - a ranged GET that resumes where a failed attempt stopped. */
#include "s3/operations.h"

#include <errno.h>
#include <string.h>

struct get {
    struct stg_s3_request request;
    struct stg_gw_job *job;
    size_t received; /* these bytes are final */
    size_t position; /* of the next byte of this attempt */
};

static struct get *get_of(struct stg_s3_request *request)
{
    return STG_GW_OWNER(request, struct get, request);
}

static void prepare(struct stg_s3_request *request, struct stg_s3_message *message)
{
    struct get *get = get_of(request);
    const struct stg_fetch *fetch = get->job->fetch;
    /* A reply may fail after its last byte, and a range cannot be empty. */
    get->position = STG_MIN(get->received, fetch->length - 1);
    message->offset = fetch->offset + get->position;
    message->length = fetch->length - get->position;
    message->if_match = fetch->object->etag;
}

/* Nothing is copied until the reply has shown that it is the right range of the right object. */
static bool begin(struct stg_s3_request *request)
{
    const struct stg_s3_reply *reply = &request->reply;
    const struct stg_object *object = get_of(request)->job->fetch->object;
    struct stg_s3_message asked;
    prepare(request, &asked);
    if (!reply->etag.text[0])
        return stg_s3_request_reject(request, STG_S3_NOT_S3, "the reply has no ETag");
    if (strcmp(reply->etag.text, object->etag) != 0)
        return stg_s3_request_reject(request, STG_S3_REPLACED, "its ETag has changed");
    if ((reply->has_range && reply->total != object->size) ||
        (!reply->has_range && reply->status == 200 && reply->has_length &&
         reply->length != object->size))
        return stg_s3_request_reject(request, STG_S3_REPLACED, "its size has changed");
    bool as_asked = reply->has_range
                        ? reply->first == asked.offset && reply->last < asked.offset + asked.length
                        : reply->status == 200 && asked.length == object->size;
    return as_asked ||
           stg_s3_request_reject(request, STG_S3_REFUSED, "it did not send the range asked for");
}

static bool receive(struct stg_s3_request *request, const char *data, size_t size)
{
    struct get *get = get_of(request);
    struct stg_fetch *fetch = get->job->fetch;
    if (size > fetch->length - get->position)
        return stg_s3_request_reject(request, STG_S3_REFUSED, "it sent more than was asked for");
    get->position += size;
    if (get->position <= get->received)
        return true;
    memcpy(fetch->buffer + get->received, data, size);
    get->received += size;
    stg_s3_request_advance(request);
    stg_gw_job_progress(get->job, get->received);
    return true;
}

static bool finish(struct stg_s3_request *request)
{
    struct get *get = get_of(request);
    return get->received == get->job->fetch->length ||
           stg_s3_request_reject(request, STG_S3_PASSING, "the reply ended early");
}

static void done(struct stg_s3_request *request, const struct stg_error *error)
{
    struct get *get = get_of(request);
    stg_gw_job_end(get->job, error);
    free(get);
}

static const struct stg_s3_operation get_operation = {
    .action = "read",
    .prepare = prepare,
    .begin = begin,
    .receive = receive,
    .finish = finish,
    .done = done,
};

void stg_s3_fetch(struct stg_gw_job *job, const struct stg_gw_store *store)
{
    const struct stg_object *object = job->fetch->object;
    (void)store;
    if (!stg_s3_is_token(object->etag)) {
        struct stg_error err;
        stg_error_set(&err, EIO, NULL, "the ETag recorded for %s is malformed", object->url);
        stg_gw_job_end(job, &err);
        return;
    }
    struct get *get = stg_alloc(1, sizeof *get);
    get->job = job;
    get->request = (struct stg_s3_request){
        .operation = &get_operation,
        .stores = job->stores,
        .loop = job->loop,
        .store_name = object->store,
        .url = object->url,
    };
    job->state = get;
    stg_s3_request_start(&get->request);
}

void stg_s3_abandon(struct stg_gw_job *job)
{
    struct get *get = job->state;
    stg_s3_request_stop(&get->request);
    free(get);
}
