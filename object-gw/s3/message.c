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

/* Takes line. */
static void add_line(struct curl_slist **lines, char *line)
{
    *lines = curl_slist_append(*lines, line);
    if (!*lines)
        abort(); /* as stg_alloc does */
    free(line);
}

static void add_signature(struct curl_slist **lines, const struct stg_s3_message *message,
                          const struct stg_s3_route *route)
{
    const struct stg_s3_credentials *keys = &route->settings->credentials;
    const struct stg_sigv4_signer signer = { keys->access_key, keys->secret_key, route->region.text,
                                             "s3", stg_sigv4_time(route->time_s) };
    const char *payload = message->body_size > 0 ? "UNSIGNED-PAYLOAD" : STG_SIGV4_EMPTY_SHA256;
    struct stg_sigv4_pair headers[STG_S3_HEADERS_MAX + 4] = {
        { "x-amz-content-sha256", payload },
        { "x-amz-date", signer.time.text },
    };
    size_t count = 2;
    if (keys->token)
        headers[count++] = (struct stg_sigv4_pair){ "x-amz-security-token", keys->token };
    for (size_t i = 0; i < count; i++)
        add_line(lines, stg_format("%s: %s", headers[i].name, headers[i].value));
    headers[count++] = (struct stg_sigv4_pair){ "host", route->address.host };
    for (size_t i = 0; i < message->header_count; i++)
        headers[count++] = message->headers[i];
    const struct stg_sigv4_request request = {
        .method = message->method,
        .path = route->address.path,
        .query = message->query,
        .query_count = message->query_count,
        .headers = headers,
        .header_count = count,
        .payload_sha256 = payload,
    };
    STG_AUTO_FREE char *authorization = stg_sigv4_authorization(&signer, &request);
    add_line(lines, stg_format("Authorization: %s", authorization));
}

static struct curl_slist *header_lines(const struct stg_s3_message *message,
                                       const struct stg_s3_route *route)
{
    struct curl_slist *lines = NULL;
    add_line(&lines, stg_format("Host: %s", route->address.host));
    if (message->length > 0)
        add_line(&lines, stg_format("Range: bytes=%" PRIu64 "-%" PRIu64, message->offset,
                                    message->offset + message->length - 1));
    if (message->if_match)
        add_line(&lines, stg_format("If-Match: \"%s\"", message->if_match));
    for (size_t i = 0; i < message->header_count; i++)
        add_line(&lines, stg_format("%s: %s", message->headers[i].name, message->headers[i].value));
    if (route->settings->credentials.access_key)
        add_signature(&lines, message, route);
    return lines;
}

/* libcurl parses its bundle of authorities anew for each connection if it also has a folder. */
static void set_trust(CURL *easy, const char *ca_file)
{
    char *bundle = NULL;
#if CURL_AT_LEAST_VERSION(7, 84, 0)
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &bundle);
#endif
    if (ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
    if (ca_file || bundle)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

static void set_transport(CURL *easy, const struct stg_s3_settings *settings)
{
    /* Both are always set, or libcurl would read the process's own environment. */
    curl_easy_setopt(easy, CURLOPT_PROXY, settings->proxy);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, settings->no_proxy);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    /* Parallel ranges need a TCP connection each, which HTTP/2 would deny them. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "shardstage");
    set_trust(easy, settings->ca_file);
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
    uint64_t receive_bytes = STG_MIN(message->length + RECEIVE_MIN, RECEIVE_MAX);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, lines);
    set_method(easy, message);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)receive_bytes);
    set_transport(easy, route->settings);
    return lines;
}
