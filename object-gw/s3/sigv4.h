/* sigv4.h - AWS Signature Version 4, for signing a request or checking one. Pure functions.
 *
 * Names, values and paths are given raw. They are encoded here, once, and never normalised, as S3
 * requires. Every string returned is the caller's to free. */
#pragma once

#include <stddef.h>
#include <time.h>

#define STG_SIGV4_EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

struct stg_sigv4_pair {
    const char *name;
    const char *value;
};

struct stg_sigv4_request {
    const char *method;
    const char *path;
    const struct stg_sigv4_pair *query;
    size_t query_count;
    const struct stg_sigv4_pair *headers; /* those to sign, host and x-amz-date among them */
    size_t header_count;
    const char *payload_sha256; /* in hex, or "UNSIGNED-PAYLOAD" */
};

struct stg_sigv4_time {
    char text[17]; /* "20150830T123600Z" */
};

struct stg_sigv4_signer {
    const char *access_key;
    const char *secret_key;
    const char *region;
    const char *service;
    struct stg_sigv4_time time;
};

struct stg_sigv4_digest {
    char text[65];
};

struct stg_sigv4_time stg_sigv4_time(time_t seconds);
struct stg_sigv4_digest stg_sigv4_sha256(const void *data, size_t size);

/* Copies to out the pairs whose value is not NULL, and returns their number. */
size_t stg_sigv4_keep_given(const struct stg_sigv4_pair *pairs, size_t count,
                            struct stg_sigv4_pair *out);

/* The path and query as they are signed, and so as they must be sent. */
char *stg_sigv4_path(const char *path);
char *stg_sigv4_query(const struct stg_sigv4_pair *query, size_t count);

char *stg_sigv4_canonical_request(const struct stg_sigv4_request *request);
char *stg_sigv4_string_to_sign(const struct stg_sigv4_signer *signer, const char *canonical);
struct stg_sigv4_digest stg_sigv4_signature(const struct stg_sigv4_signer *signer,
                                            const char *string_to_sign);

/* The value of the Authorization header. */
char *stg_sigv4_authorization(const struct stg_sigv4_signer *signer,
                              const struct stg_sigv4_request *request);
