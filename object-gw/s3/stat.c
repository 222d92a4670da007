/* stat.c - HEAD for many objects at once, reported in order. */
#include "s3/operations.h"

#include <string.h>

#define WINDOW 32

struct lookup {
    struct stg_s3_request request;
    bool by_get, with_checksum;
    bool ended, failed;
    struct stg_error error;
};

static struct lookup *lookup_of(struct stg_s3_request *request)
{
    return STG_GW_OWNER(request, struct lookup, request);
}

static void prepare(struct stg_s3_request *request, struct stg_s3_message *message)
{
    if (lookup_of(request)->by_get)
        message->length = 1;
    else
        message->method = "HEAD";
    message->wants_checksum = lookup_of(request)->with_checksum;
}

static bool begin(struct stg_s3_request *request)
{
    const struct stg_s3_reply *reply = &request->reply;
    bool sized = lookup_of(request)->by_get ? reply->has_range || reply->length == 0 : true;
    return (sized && (reply->has_range || reply->has_length)) ||
           stg_s3_request_reject(request, STG_S3_NOT_S3, "the reply does not give the size");
}

static bool finish(struct stg_s3_request *request)
{
    (void)request;
    return true;
}

/* An error to HEAD has no body, so a GET of one byte must tell a missing key from a missing
 * bucket, or a wrong secret from an expired token. An empty object has no such byte. */
static bool rephrase(struct stg_s3_request *request)
{
    struct lookup *lookup = lookup_of(request);
    long status = request->reply.status;
    bool other = lookup->by_get ? status == 416 : status >= 300 && request->fault != STG_S3_PASSING;
    lookup->by_get ^= other;
    return other;
}

static void done(struct stg_s3_request *request, const struct stg_error *error)
{
    struct lookup *lookup = lookup_of(request);
    lookup->ended = true;
    lookup->failed = error != NULL;
    if (error)
        lookup->error = *error;
}

static const struct stg_s3_operation stat_operation = {
    .action = "read",
    .prepare = prepare,
    .begin = begin,
    .finish = finish,
    .rephrase = rephrase,
    .done = done,
};

static int report(struct stg_gw_survey *survey, const struct lookup *lookup, stg_gw_visit *visit,
                  void *context, struct stg_error *err)
{
    const struct stg_s3_reply *reply = &lookup->request.reply;
    if (lookup->failed && lookup->request.fault != STG_S3_NO_OBJECT) {
        *err = lookup->error;
        return -err->code;
    }
    const struct stg_gw_entry entry = {
        .url = lookup->request.url,
        .resolved = lookup->request.url,
        .etag = reply->etag.text,
        .size = reply->has_range ? reply->total : reply->length,
        .mtime_ns = reply->modified_s * 1000000000,
        .unusable = lookup->failed ? NULL : stg_s3_etag_problem(&reply->etag),
        .missing = lookup->failed,
        .checksum = !lookup->by_get && stg_s3_checksum_usable(&reply->checksum, reply->etag.text)
                        ? &reply->checksum
                        : NULL,
    };
    survey->answered = true;
    return visit(context, &entry, err);
}

int stg_s3_stat(struct stg_gw_survey *survey, char *const *urls, size_t count, stg_gw_visit *visit,
                void *context, struct stg_error *err)
{
    STG_AUTO_FREE struct lookup *window = stg_alloc(WINDOW, sizeof *window);
    size_t started = 0, reported = 0;
    int rc = 0;
    while (rc == 0 && reported < count) {
        for (; started < count && started - reported < WINDOW; started++) {
            struct lookup *lookup = &window[started % WINDOW];
            *lookup = (struct lookup){
                .request = stg_s3_survey_request(survey, &stat_operation, urls[started]),
                .with_checksum = survey->with_checksums,
            };
            stg_s3_request_start(&lookup->request);
        }
        if (window[reported % WINDOW].ended)
            rc = report(survey, &window[reported++ % WINDOW], visit, context, err);
        else
            rc = stg_s3_survey_turn(survey, err);
    }
    for (; reported < started; reported++)
        stg_s3_request_stop(&window[reported % WINDOW].request);
    return rc;
}
