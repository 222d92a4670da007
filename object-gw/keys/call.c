/* call.c - one blocking HTTP request to a provider of keys. */
#include "io/loop.h"
#include "keys/providers.h"
#include "s3/fault.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define CANCEL_CHECK_MS 50
#define CALL_MAX_MS 10000

struct exchange {
    struct stg_gw_transfer transfer;
    CURLcode result;
    bool ended;
};

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    (void)one;
    stg_s3_reply_take_line(context, line, size);
    return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct stg_gw_buffer *body = context;
    (void)one;
    if (size > STG_S3_DOCUMENT_MAX - body->size)
        return 0;
    stg_gw_buffer_add(body, data, size);
    return size;
}

static void on_ended(struct stg_gw_transfer *transfer, CURLcode result)
{
    struct exchange *exchange = STG_GW_OWNER(transfer, struct exchange, transfer);
    exchange->result = result;
    exchange->ended = true;
}

static void prepare(const struct stg_s3_errand *errand, struct stg_s3_call *call, CURL *easy)
{
    const struct stg_s3_transport direct = { errand->settings->transport.ca_file, "", "" };
    int64_t timeout_ms = STG_MIN(errand->timeout_ms / 2, CALL_MAX_MS);
    stg_s3_transport_apply(call->transport ? call->transport : &direct, easy);
    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->content)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->content);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(call->timeout_ms ?: timeout_ms));
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, &call->reply);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &call->body);
}

static CURLcode transfer(const struct stg_s3_errand *errand, struct stg_s3_call *call,
                         struct stg_gw_loop *loop)
{
    struct exchange exchange = { { curl_easy_init(), on_ended }, .result = CURLE_FAILED_INIT };
    if (!exchange.transfer.easy)
        return exchange.result;
    prepare(errand, call, exchange.transfer.easy);
    if (stg_gw_transfer_add(loop, &exchange.transfer)) {
        while (!exchange.ended && !*errand->cancelled)
            stg_gw_loop_turn(loop, -1, CANCEL_CHECK_MS);
        stg_gw_transfer_remove(loop, &exchange.transfer);
    }
    curl_easy_cleanup(exchange.transfer.easy);
    return exchange.result;
}

static int explain(const struct stg_s3_call *call, struct stg_error *err)
{
    const struct stg_s3_reply *reply = &call->reply;
    enum stg_s3_fault fault = stg_s3_fault_of(reply);
    if (reply->result == CURLE_WRITE_ERROR)
        return stg_fail(err, EACCES, call->remedy, "%s sent too long an answer", call->who);
    if (reply->result != CURLE_OK) {
        int code = fault == STG_S3_UNTRUSTED || fault == STG_S3_BAD_CA_FILE ? EACCES
                   : fault == STG_S3_PASSING                                ? EAGAIN
                                                                            : EHOSTUNREACH;
        return stg_fail(err, code, call->remedy, "no answer from %s: %s", call->who,
                        curl_easy_strerror(reply->result));
    }
    /* Any other message may quote the token that was refused. */
    bool quote = strstr(reply->message, "is not authorized to perform") != NULL;
    return stg_fail(err, fault == STG_S3_PASSING ? EAGAIN : EACCES, call->remedy,
                    "%s answered HTTP %ld%s%s%s%s", call->who, reply->status,
                    reply->code[0] ? " " : "", reply->code, quote ? ": " : "",
                    quote ? reply->message : "");
}

int stg_s3_call_make(struct stg_s3_errand *errand, struct stg_s3_call *call, struct stg_error *err)
{
    STG_AUTO(stg_gw_loop_freep) struct stg_gw_loop *loop = NULL;
    int rc = stg_gw_loop_new(&loop, err);
    if (rc < 0)
        return rc;
    stg_gw_buffer_cut(&call->body, 0);
    CURLcode result = transfer(errand, call, loop);
    call->reply.result = result;
    if (call->reply.date_s)
        errand->skew_s = call->reply.date_s - stg_wall_ms() / 1000;
    if (result == CURLE_OK && call->reply.status == 200)
        return 0;
    stg_s3_reply_take_error(&call->reply, call->body.data, call->body.size);
    return explain(call, err);
}

void stg_s3_call_clear(struct stg_s3_call *call)
{
    curl_slist_free_all(STG_TAKE(call->headers));
    if (call->body.data)
        explicit_bzero(call->body.data, call->body.size);
    stg_gw_buffer_clear(&call->body);
}

int stg_s3_read_token(const char *path, char **token, struct stg_error *err)
{
    STG_AUTO_FREE char *text = NULL;
    size_t size;
    if (stg_read_file(path, STG_S3_DOCUMENT_MAX, &text, &size, err) < 0)
        return stg_fail(err, EACCES, "check the token file, and that the daemon's user may read it",
                        "%s", err->cause);
    *token = stg_copy(stg_trim(text));
    return 0;
}
