/* message.h - one signed HTTP request to an S3 store, as a libcurl handle. */
#pragma once

#include "s3/settings.h"
#include "s3/sigv4.h"

#include <curl/curl.h>

#define STG_S3_HEADERS_MAX 8

/* What an operation asks for. The strings are borrowed. */
struct stg_s3_message {
    const char *method;
    struct stg_sigv4_pair query[8];
    size_t query_count;
    uint64_t offset, length;                           /* a range, unless length is 0 */
    const char *if_match;                              /* an ETag without quotes, or NULL */
    struct stg_sigv4_pair headers[STG_S3_HEADERS_MAX]; /* signed; names in lower case */
    size_t header_count;
    /* Of a PUT or POST. The body is not signed: a signed header must hold its checksum. */
    uint64_t body_size;
    /* Uses a connection of its own: libcurl quietly asks again when one that it reused is cut. */
    bool unrepeated;
    bool wants_checksum;
    uint64_t expected_bytes; /* of the reply's body, if it may be large */
};

void stg_s3_message_ask(struct stg_s3_message *message, const char *name, const char *value);
void stg_s3_message_tell(struct stg_s3_message *message, const char *name, const char *value);

struct stg_s3_route {
    const struct stg_s3_settings *settings;
    struct stg_s3_keys keys;
    struct stg_s3_address address;
    struct stg_s3_region region;
    int64_t time_s;
};

/* Adds request's headers to lines and, unless keys are anonymous, the date, token and signature. */
void stg_s3_add_signed(struct curl_slist **lines, const struct stg_sigv4_request *request,
                       const struct stg_s3_keys *keys, const char *region, const char *service,
                       int64_t time_s);

/* Sets all but the callbacks on easy. The caller frees the headers once easy is cleaned up. */
struct curl_slist *stg_s3_message_apply(const struct stg_s3_message *message,
                                        const struct stg_s3_route *route, CURL *easy);
