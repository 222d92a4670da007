/* get.c - a ranged GET through libs3, which resumes where a failed attempt stopped. */
#include "libs3/operations.h"
#include "reading.h"

#include <errno.h>
#include <string.h>

#define GRACE_MS 1000

struct download {
    struct stg_libs3_call call;
    struct stg_gw_reading *reading;
    size_t position; /* of the next byte, from the start of the fetch */
    size_t asked;    /* by this attempt */
};

static struct download *download_of(struct stg_libs3_call *call)
{
    return STG_GW_OWNER(call, struct download, call);
}

/* libs3 hides Content-Range, so the length must show that the range was honoured. */
static bool is_as_asked(struct download *download, size_t size)
{
    struct stg_libs3_call *call = &download->call;
    if (!call->reply.etag.text[0])
        return stg_libs3_call_reject(call, STG_S3_REFUSED,
                                     "libs3 finds no header spelt ETag in the reply");
    if (strcmp(call->reply.etag.text, download->reading->etag) != 0)
        return stg_libs3_call_reject(call, STG_S3_REPLACED, "its ETag has changed");
    return (call->reply.length == download->asked &&
            size <= download->reading->length - download->position) ||
           stg_libs3_call_reject(call, STG_S3_REFUSED, "it did not send the range asked for");
}

static S3Status on_data(int size, const char *data, void *context)
{
    struct download *download = download_of(context);
    if (!is_as_asked(download, (size_t)size) ||
        !stg_gw_reading_deliver(download->reading, download->position, data, (size_t)size))
        return S3StatusAbortedByCallback;
    download->position += (size_t)size;
    stg_libs3_call_advance(&download->call);
    return S3StatusOK;
}

static void start(struct stg_libs3_call *call, const S3BucketContext *bucket,
                  S3RequestContext *requests)
{
    struct download *download = download_of(call);
    const struct stg_gw_reading *reading = download->reading;
    STG_AUTO_FREE char *quoted = stg_format("\"%s\"", reading->etag);
    const S3GetConditions conditions = { -1, -1, quoted, NULL };
    const S3GetObjectHandler handler = { stg_libs3_handler, on_data };
    /* A reply may fail after its last byte, and a range cannot be empty. */
    download->position = STG_MIN(download->position, reading->length - 1);
    download->asked = reading->length - download->position;
    S3_get_object(bucket, stg_s3_key(call->url), &conditions, reading->offset + download->position,
                  download->asked, requests, &handler, call);
}

static bool finish(struct stg_libs3_call *call)
{
    const struct download *download = download_of(call);
    return download->position == download->reading->length ||
           stg_libs3_call_reject(call, STG_S3_PASSING, "the reply ended early");
}

static bool wanted(struct stg_libs3_call *call)
{
    return stg_gw_reading_wanted(download_of(call)->reading);
}

static int read_range(struct stg_gw_reading *reading, struct stg_error *err)
{
    const char *problem = stg_s3_is_token(reading->etag) ? stg_libs3_key_problem(reading->url)
                                                         : "its recorded ETag is malformed";
    if (problem)
        return stg_fail(err, EIO, NULL, "cannot read %s: %s", reading->url, problem);
    struct download download = {
        .call = { .store = reading->store,
                  .action = "read",
                  .url = reading->url,
                  .start = start,
                  .finish = finish,
                  .wanted = wanted },
        .reading = reading,
    };
    return stg_libs3_call_run(&download.call, err);
}

void stg_libs3_fetch(struct stg_gw_job *job, const struct stg_gw_store *store)
{
    static const struct stg_gw_reader reader = { .read = read_range,
                                                 .remedy = "check the store and the network",
                                                 .grace_ms = GRACE_MS };
    stg_gw_reading_start(job, store, &reader);
}
