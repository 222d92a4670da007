#include "s3/message.h"

#include "shardstage/text.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* Few calls to recv, yet the bytes are still in the CPU's cache when they are copied out. */
#define RECEIVE_MAX (512 * STG_KIB)
#define RECEIVE_MIN (16 * STG_KIB)
#define SEND_MAX (512 * STG_KIB)

void stg_s3_message_ask(struct stg_s3_message *message, const char *name, const char *value)
{
    assert(message->query_count < STG_COUNT(message->query));
    message->query[message->query_count++] = (struct stg_sigv4_pair){ name, value };
}

void stg_s3_message_tell(struct stg_s3_message *message, const char *name, const char *value)
{
    assert(message->header_count < STG_COUNT(message->headers));
    message->headers[message->header_count++] = (struct stg_sigv4_pair){ name, value };
}

void stg_s3_add_signed(struct curl_slist **lines, const struct stg_sigv4_request *request,
                       const struct stg_s3_keys *keys, const char *region, const char *service,
                       int64_t time_s)
{
    const struct stg_sigv4_signer signer = { keys->access_key, keys->secret_key, region, service,
                                             stg_sigv4_time(time_s) };
    struct stg_sigv4_request full = *request;
    STG_AUTO_FREE struct stg_sigv4_pair *headers =
        stg_alloc(full.header_count + 2, sizeof *headers);
    full.headers = memcpy(headers, request->headers, full.header_count * sizeof *headers);
    if (keys->token)
        headers[full.header_count++] =
            (struct stg_sigv4_pair){ "x-amz-security-token", keys->token };
    if (keys->access_key) {
        headers[full.header_count++] = (struct stg_sigv4_pair){ "x-amz-date", signer.time.text };
        STG_AUTO_FREE char *authorization = stg_sigv4_authorization(&signer, &full);
        stg_s3_add_header(lines, "Authorization", authorization);
    }
    for (size_t i = 0; i < full.header_count; i++)
        stg_s3_add_header(lines, headers[i].name, headers[i].value);
}

static void add_signed(struct curl_slist **lines, const struct stg_s3_message *message,
                       const struct stg_s3_route *route)
{
    const char *payload = message->body_size > 0 ? "UNSIGNED-PAYLOAD" : STG_SIGV4_EMPTY_SHA256;
    const struct stg_sigv4_pair all[] = {
        { "host", route->address.host },
        { "x-amz-checksum-mode", message->wants_checksum ? "ENABLED" : NULL },
        { "x-amz-content-sha256", route->keys.access_key ? payload : NULL },
        { "x-amz-request-payer", route->settings->requester_pays ? "requester" : NULL },
    };
    struct stg_sigv4_pair headers[STG_COUNT(all) + STG_S3_HEADERS_MAX];
    size_t count = stg_sigv4_keep_given(all, STG_COUNT(all), headers);
    count += stg_sigv4_keep_given(message->headers, message->header_count, headers + count);
    const struct stg_sigv4_request request = {
        .method = message->method,
        .path = route->address.path,
        .query = message->query,
        .query_count = message->query_count,
        .headers = headers,
        .header_count = count,
        .payload_sha256 = payload,
    };
    stg_s3_add_signed(lines, &request, &route->keys, route->region.text, "s3", route->time_s);
}

static struct curl_slist *header_lines(const struct stg_s3_message *message,
                                       const struct stg_s3_route *route)
{
    struct curl_slist *lines = NULL;
    add_signed(&lines, message, route);
    if (message->length > 0) {
        STG_AUTO_FREE char *range = stg_format("bytes=%" PRIu64 "-%" PRIu64, message->offset,
                                               message->offset + message->length - 1);
        stg_s3_add_header(&lines, "Range", range);
    }
    if (message->if_match) {
        STG_AUTO_FREE char *quoted = stg_format("\"%s\"", message->if_match);
        stg_s3_add_header(&lines, "If-Match", quoted);
    }
    /* Or Google would unpack an object that was stored with Content-Encoding: gzip. */
    if (message->query_count == 0 && stg_s3_host_is_within(route->address.host, "googleapis.com"))
        stg_s3_add_header(&lines, "Accept-Encoding", "gzip");
    return lines;
}

static void set_method(CURL *easy, const struct stg_s3_message *message)
{
    if (strcmp(message->method, "HEAD") == 0)
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    else if (strcmp(message->method, "GET") != 0)
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, message->method);
    if (strcmp(message->method, "PUT") != 0 && strcmp(message->method, "POST") != 0)
        return;
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)message->body_size);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)STG_MIN(message->body_size, SEND_MAX));
}

struct curl_slist *stg_s3_message_apply(const struct stg_s3_message *message,
                                        const struct stg_s3_route *route, CURL *easy)
{
    STG_AUTO_FREE char *path = stg_sigv4_path(route->address.path);
    STG_AUTO_FREE char *query = stg_sigv4_query(message->query, message->query_count);
    STG_AUTO_FREE char *url =
        stg_format("%s%s%s%s", route->address.origin, path, *query ? "?" : "", query);
    struct curl_slist *lines = header_lines(message, route);
    uint64_t receive_bytes = STG_MIN(message->expected_bytes + RECEIVE_MIN, RECEIVE_MAX);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, lines);
    set_method(easy, message);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)receive_bytes);
    stg_s3_transport_apply(&route->settings->transport, easy);
    return lines;
}
