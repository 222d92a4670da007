#include "libs3/call.h"

#include "s3/client.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TURN_MS 20
#define USE_V4 "; or remove `signature` if the store takes Signature Version 4"

int stg_libs3_check_settings(const struct stg_store_config *store,
                             const struct stg_s3_settings *settings, struct stg_error *err)
{
    const struct stg_s3_plan *plan = &settings->plan;
    const struct {
        bool applies;
        const char *lack, *remedy;
    } limits[] = {
        { !settings->endpoint.plain_http, "does not verify TLS certificates",
          "give an http:// endpoint on a network that you trust, or of a local TLS tunnel" USE_V4 },
        { settings->endpoint.base[0], "cannot sign for an endpoint that has a path",
          "give only a host and a port" USE_V4 },
        { store->anonymous, "signs every request", "remove `signature`: nothing is signed" },
        { !stg_s3_plan_is_fixed(plan) || plan->keys.token, "cannot use temporary credentials",
          "give the store long-term keys" USE_V4 },
        { store->requester_pays, "cannot agree to pay", "remove requester_pays" USE_V4 },
        { store->proxy, "takes its proxy only from the daemon's http_proxy",
          "remove `proxy`" USE_V4 },
    };
    for (size_t i = 0; i < STG_COUNT(limits); i++)
        if (limits[i].applies)
            return stg_fail(err, EINVAL, limits[i].remedy,
                            "store '%s' has signature = v2, and libs3 %s", store->name,
                            limits[i].lack);
    return 0;
}

void stg_libs3_call_advance(struct stg_libs3_call *call)
{
    call->advanced_ms = call->heard_ms = stg_now_ms();
    call->history.failures = call->history.stalls = 0;
    call->history.idle_ms = 0;
}

bool stg_libs3_call_reject(struct stg_libs3_call *call, enum stg_s3_fault fault, const char *detail)
{
    if (!call->rejected) {
        call->fault = fault;
        (void)snprintf(call->reply.detail, sizeof call->reply.detail, "%s", detail);
    }
    call->rejected = true;
    return false;
}

static S3Status on_properties(const S3ResponseProperties *properties, void *context)
{
    struct stg_libs3_call *call = context;
    call->heard_ms = stg_now_ms();
    call->reply.etag = stg_s3_etag_parse(properties->eTag ? properties->eTag : "");
    call->reply.length = properties->contentLength;
    call->reply.modified_s =
        properties->lastModified > 0 && properties->lastModified < INT32_MAX * 4L
            ? properties->lastModified
            : 0;
    return S3StatusOK;
}

static void on_complete(S3Status status, const S3ErrorDetails *details, void *context)
{
    struct stg_libs3_call *call = context;
    (void)details;
    call->status = status;
    call->ended = true;
}

const S3ResponseHandler stg_libs3_handler = { on_properties, on_complete };

/* libs3 hides the HTTP status, and knows only the codes that S3 had in 2011. */
static enum stg_s3_fault fault_of(S3Status status, struct stg_s3_reply *reply)
{
    const char *name = S3_get_status_name(status);
    switch (status) {
    case S3StatusNameLookupError:
    case S3StatusFailedToConnect:
        return STG_S3_UNREACHABLE;
    case S3StatusConnectionFailed:
    case S3StatusInternalError:
    case S3StatusXmlParseFailure:
    case S3StatusErrorUnknown:
    case S3StatusHttpErrorUnknown:
        return STG_S3_PASSING;
    case S3StatusErrorPreconditionFailed:
    case S3StatusErrorInvalidRange:
        return STG_S3_REPLACED;
    case S3StatusErrorAccessDenied:
    case S3StatusHttpErrorForbidden:
        return STG_S3_DENIED;
    case S3StatusHttpErrorNotFound:
        return STG_S3_NOT_S3;
    default:
        (void)snprintf(reply->code, sizeof reply->code, "%s",
                       name + (stg_starts_with(name, "Error") ? strlen("Error") : 0));
        return stg_s3_fault_of(reply);
    }
}

/* libcurl leaves out a socket that an fd_set cannot hold, so then this only pauses. */
static void wait_for_sockets(S3RequestContext *requests)
{
    fd_set readable, writable, failed;
    int last_fd = -1;
    FD_ZERO(&readable);
    FD_ZERO(&writable);
    FD_ZERO(&failed);
    S3_get_request_context_fdsets(requests, &readable, &writable, &failed, &last_fd);
    struct timeval pause = { .tv_usec = last_fd < 0 ? 500 : TURN_MS * 1000 };
    select(last_fd + 1, &readable, &writable, &failed, &pause);
}

static void drive(struct stg_libs3_call *call, S3RequestContext *requests)
{
    for (int left; !call->ended; wait_for_sockets(requests)) {
        if (S3_runonce_request_context(requests, &left) != S3StatusOK || !call->wanted(call))
            stg_libs3_call_reject(call, STG_S3_PASSING, "libs3 was interrupted");
        if (!call->ended && stg_now_ms() - call->heard_ms > stg_s3_stall_ms(&call->history)) {
            stg_libs3_call_reject(call, STG_S3_PASSING, "the transfer stalled");
            call->history.stalls++;
        }
        if (call->ended || call->rejected)
            return;
    }
}

static bool attempt(struct stg_libs3_call *call, const struct stg_s3_settings *settings)
{
    STG_AUTO_FREE char *name =
        stg_format("%.*s", (int)stg_s3_bucket_size(call->url), call->url + strlen(STG_S3_SCHEME));
    const S3BucketContext bucket = {
        .hostName = settings->endpoint.host,
        .bucketName = name,
        .protocol = S3ProtocolHTTP,
        .uriStyle =
            settings->addressing == STG_ADDRESSING_VIRTUAL ? S3UriStyleVirtualHost : S3UriStylePath,
        .accessKeyId = settings->plan.keys.access_key,
        .secretAccessKey = settings->plan.keys.secret_key,
    };
    S3RequestContext *requests;
    call->reply = (struct stg_s3_reply){ 0 };
    call->ended = call->rejected = false;
    call->heard_ms = stg_now_ms();
    if (S3_create_request_context(&requests) != S3StatusOK)
        return stg_libs3_call_reject(call, STG_S3_PASSING, "libs3 cannot make a request");
    call->start(call, &bucket, requests);
    drive(call, requests);
    S3_destroy_request_context(requests);
    if (!call->rejected && call->status != S3StatusOK) {
        STG_AUTO_FREE char *detail = stg_format("libs3 says %s", S3_get_status_name(call->status));
        stg_libs3_call_reject(call, fault_of(call->status, &call->reply), detail);
    }
    return !call->rejected && (!call->finish || call->finish(call));
}

/* False if the call is to be given up. */
static bool back_off(struct stg_libs3_call *call)
{
    uint32_t random;
    stg_random(&random, sizeof random);
    call->history.idle_ms = stg_now_ms() - call->advanced_ms;
    /* That is also how a store refuses Signature Version 2 itself. */
    bool suspect = call->status == S3StatusErrorUnknown;
    enum stg_s3_fault fault = suspect ? STG_S3_UNREACHABLE : call->fault;
    int64_t delay_ms = stg_s3_retry_delay_ms(fault, &call->history, random);
    if (delay_ms == STG_S3_GIVE_UP)
        return false;
    call->history.failures++;
    int64_t due_ms = stg_now_ms() + delay_ms;
    int64_t last_ms = stg_now_ms() + stg_s3_patience_left_ms(fault, &call->history);
    for (int64_t now_ms; call->wanted(call) && (now_ms = stg_now_ms()) < last_ms;
         stg_sleep_ms(TURN_MS))
        if (now_ms >= due_ms && stg_s3_client_spend_retry(call->store->state))
            break;
    call->history.idle_ms = stg_now_ms() - call->advanced_ms;
    return true;
}

static int give_up(const struct stg_libs3_call *call, const struct stg_s3_settings *settings,
                   struct stg_error *err)
{
    STG_AUTO_FREE char *origin = stg_s3_endpoint_url(&settings->endpoint);
    const struct stg_s3_circumstances where = { call->action, call->url,
                                                call->store->settings->name, origin,
                                                settings->plan.origin };
    int rc = stg_s3_fault_explain(call->fault, &call->reply, &where, err);
    if (call->status == S3StatusErrorUnknown)
        stg_error_advise(err, "check that the store takes Signature Version 2" USE_V4);
    return rc;
}

static void start_libs3(void)
{
    S3_initialize("shardstage", S3_INIT_ALL, NULL);
}

int stg_libs3_call_run(struct stg_libs3_call *call, struct stg_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libs3);
    if (stg_s3_bucket_size(call->url) == 0)
        return stg_fail(err, EINVAL, NULL, "%s does not name a valid bucket", call->url);
    call->history = (struct stg_s3_history){ .timeout_ms = call->store->settings->timeout_ms,
                                             .probing = call->probing };
    call->advanced_ms = stg_now_ms();
    while (call->wanted(call)) {
        STG_AUTO(stg_s3_settings_releasep) struct stg_s3_settings *settings = NULL;
        int rc = stg_s3_client_settings(call->store->state, false, &settings, err);
        if (rc < 0 || (rc = stg_libs3_check_settings(call->store->settings, settings, err)) < 0)
            return rc;
        if (attempt(call, settings)) {
            stg_s3_client_note_success(call->store->state);
            return 0;
        }
        if (!back_off(call))
            return give_up(call, settings, err);
    }
    return stg_fail(err, ECANCELED, NULL, "the request was cancelled");
}
