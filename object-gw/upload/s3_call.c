#include "upload/s3_call.h"

#include "shardstage/system.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define REPLY_MAX (8 * STG_MIB) /* 1,000 uploads under keys of 1,024 bytes, each escaped */
#define RESENDS_MAX 2           /* of a body that the network has damaged */
#define LABOUR_BYTES_PER_MS (10 * STG_KIB) /* a slow store's rate of copying */

static struct stg_up_call *call_of(struct stg_s3_request *request)
{
    return STG_GW_OWNER(request, struct stg_up_call, request);
}

bool stg_up_call_failed_with(const struct stg_up_call *call, const char *code)
{
    return strcmp(call->request.reply.code, code) == 0;
}

static void prepare(struct stg_s3_request *request, struct stg_s3_message *message)
{
    struct stg_up_call *call = call_of(request);
    *message = call->message;
    call->attempts++;
    call->position = 0;
    stg_gw_buffer_cut(&call->reply, 0);
    if (call->only_if && call->only_if->exists) {
        (void)snprintf(call->condition, sizeof call->condition, "\"%s\"", call->only_if->etag);
        stg_s3_message_tell(message, "if-match", call->condition);
    } else if (call->only_if) {
        stg_s3_message_tell(message, "if-none-match", "*");
    }
}

static size_t supply(struct stg_s3_request *request, char *data, size_t size)
{
    struct stg_up_call *call = call_of(request);
    struct stg_up_job *job = call->job;
    size = STG_MIN(STG_MIN(size, job->chunk), call->message.body_size - call->position);
    int64_t started_ms = stg_now_ms();
    if (call->text)
        memcpy(data, call->text + call->position, size);
    else if (size > 0 &&
             stg_up_take(job, data, size, call->offset + call->position, &call->error) < 0)
        return stg_s3_request_reject(request, STG_S3_REFUSED, "the source failed");
    int64_t pause_ms = stg_now_ms() - started_ms;
    for (struct stg_up_call *each = LIST_FIRST(&job->calls); each; each = LIST_NEXT(each, link))
        stg_s3_request_excuse(&each->request, pause_ms);
    call->position += size;
    if (call->position > call->furthest) {
        call->furthest = call->position;
        stg_s3_request_advance(request);
    }
    return size;
}

static bool receive(struct stg_s3_request *request, const char *data, size_t size)
{
    struct stg_up_call *call = call_of(request);
    if (call->reply.size + size > REPLY_MAX)
        return stg_s3_request_reject(request, STG_S3_NOT_S3, "the reply does not end");
    stg_gw_buffer_add(&call->reply, data, size);
    return true;
}

static void take_etag(void *context, const char *path, const char *text)
{
    if (strcmp(path, "ETag") == 0)
        ((struct stg_up_call *)context)->etag = stg_s3_etag_parse(text);
}

static bool reject_document(struct stg_up_call *call)
{
    struct stg_s3_reply *reply = &call->request.reply;
    stg_s3_reply_take_error(reply, call->reply.data, call->reply.size);
    if (!reply->code[0])
        return stg_s3_request_reject(&call->request, STG_S3_PASSING, "the reply is incomplete");
    return stg_s3_request_reject(&call->request, stg_s3_fault_of(reply), "");
}

static bool finish(struct stg_s3_request *request)
{
    struct stg_up_call *call = call_of(request);
    struct stg_s3_xml xml = { .element = take_etag, .context = call };
    call->etag = request->reply.etag;
    if (call->position < call->message.body_size)
        return stg_s3_request_reject(request, STG_S3_NOT_S3, "it did not read what was sent");
    if (!call->root)
        return true;
    if (!stg_s3_xml_parse(&xml, call->reply.data, call->reply.size) ||
        strcmp(xml.root, call->root) != 0)
        return reject_document(call);
    xml = (struct stg_s3_xml){ .element = call->element, .context = call->context };
    return !call->element || stg_s3_xml_parse(&xml, call->reply.data, call->reply.size);
}

static bool was_damaged(const struct stg_up_call *call)
{
    return stg_up_call_failed_with(call, "BadDigest") ||
           stg_up_call_failed_with(call, "InvalidDigest") ||
           stg_up_call_failed_with(call, "XAmzContentChecksumMismatch");
}

static bool rephrase(struct stg_s3_request *request)
{
    struct stg_up_call *call = call_of(request);
    if (call->error.code)
        return false;
    if (call->only_if && request->reply.status == 501) {
        call->only_if = NULL;
        return true;
    }
    if (was_damaged(call))
        return stg_up_check_unchanged(call->job->upload, &call->error) == 0 &&
               call->resends++ < RESENDS_MAX;
    return call->rephrase && call->rephrase(call);
}

static void done(struct stg_s3_request *request, const struct stg_error *error)
{
    struct stg_up_call *call = call_of(request);
    call->running = false;
    LIST_REMOVE(call, link);
    if (!error || call->error.code)
        return;
    call->error = *error;
    if (request->fault == STG_S3_DENIED)
        stg_error_advise(&call->error, "to write, the credentials need s3:PutObject, s3:GetObject, "
                                       "s3:DeleteObject, s3:ListBucket, s3:AbortMultipartUpload, "
                                       "s3:ListMultipartUploadParts and "
                                       "s3:ListBucketMultipartUploads");
    else if (was_damaged(call))
        stg_error_advise(&call->error, "bytes are being damaged on their way: check this host's "
                                       "memory and drives, and any proxy");
}

void stg_up_call_start(struct stg_up_call *call)
{
    struct stg_up_job *job = call->job;
    call->operation = (struct stg_s3_operation){ .action = call->action,
                                                 .prepare = prepare,
                                                 .supply = supply,
                                                 .receive = receive,
                                                 .finish = finish,
                                                 .rephrase = rephrase,
                                                 .done = done };
    call->request = (struct stg_s3_request){
        .operation = &call->operation,
        .stores = job->stores,
        .loop = job->loop,
        .store_name = job->upload->store,
        .url = call->url ? call->url : job->upload->url,
        .labour_ms = (int64_t)(call->labour_bytes / LABOUR_BYTES_PER_MS),
    };
    if (call->text)
        call->message.body_size = strlen(call->text);
    stg_gw_buffer_add_text(&call->reply, "");
    call->error.code = 0;
    LIST_INSERT_HEAD(&job->calls, call, link);
    call->running = true;
    stg_s3_request_start(&call->request);
}

void stg_up_call_clear(struct stg_up_call *call)
{
    if (call->running) {
        stg_s3_request_stop(&call->request);
        LIST_REMOVE(call, link);
    }
    call->running = false;
    stg_gw_buffer_clear(&call->reply);
}

int stg_up_call_run(struct stg_up_call *call, struct stg_error *err)
{
    if (stg_up_check_in_time(call->job->upload, &call->error) == 0)
        stg_up_call_start(call);
    while (call->running) {
        int rc = stg_up_turn(call->job, err);
        if (rc < 0 && call->running) {
            stg_up_call_clear(call);
            call->error = *err;
        }
    }
    if (call->error.code)
        *err = call->error;
    return -call->error.code;
}

void stg_up_call_vouch(struct stg_up_call *call, const struct stg_up_digest *digest)
{
    bool md5 = call->job->store->settings->upload_checksum == STG_UPLOAD_MD5;
    stg_s3_message_tell(&call->message, md5 ? "content-md5" : "x-amz-checksum-crc32c",
                        digest->base64);
}

struct stg_up_origin stg_up_origin(const struct stg_object *object)
{
    return (struct stg_up_origin){ stg_percent_encode(object->url + strlen(STG_S3_SCHEME) - 1, "/"),
                                   stg_format("\"%s\"", object->etag) };
}

void stg_up_origin_clear(struct stg_up_origin *origin)
{
    free(origin->path);
    free(origin->etag);
}

void stg_up_call_copy(struct stg_up_call *call, const struct stg_up_origin *origin)
{
    stg_s3_message_tell(&call->message, "x-amz-copy-source", origin->path);
    stg_s3_message_tell(&call->message, "x-amz-copy-source-if-match", origin->etag);
}

int stg_up_call_explain_copy(const struct stg_up_call *call, struct stg_error *err)
{
    enum stg_s3_fault fault = call->request.fault;
    *err = call->error;
    if (fault == STG_S3_REPLACED || fault == STG_S3_NO_OBJECT ||
        stg_up_call_failed_with(call, "PreconditionFailed"))
        return stg_fail(err, ESTALE, "run `shardstage refresh` on the output",
                        "cannot copy %s: someone else has replaced or deleted it",
                        call->job->source.object->url);
    if (fault == STG_S3_REFUSED && err->code == EIO)
        err->code = ENOTSUP;
    return -err->code;
}
