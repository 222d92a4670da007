/* reply.h - what came of one HTTP request to an S3 store. Pure functions. */
#pragma once

#include "s3/address.h"
#include "s3/checksum.h"
#include "shardstage/object.h"

#include <curl/curl.h>

#define STG_S3_MARK_HEADER "x-amz-meta-shardstage"

struct stg_s3_etag {
    char text[STG_ETAG_MAX + 1]; /* without quotes; empty if there was no usable one */
};

/* Start it zeroed. */
struct stg_s3_reply {
    CURLcode result;
    char detail[CURL_ERROR_SIZE]; /* libcurl's account of a result that is not CURLE_OK */
    long status;                  /* 0 until a status line arrives */
    struct stg_s3_etag etag;
    bool has_length, has_range;
    uint64_t length;
    uint64_t first, last, total; /* of Content-Range */
    int64_t date_s, modified_s;  /* 0 if not given */
    struct stg_s3_region region; /* where the store says that the bucket is */
    char mark[96];               /* STG_S3_MARK_HEADER, which our own uploads bear */
    struct stg_s3_checksum checksum;
    long tunnel_status; /* the answer of a proxy to CONNECT, or 0 */
    char code[64];      /* of an <Error> */
    char message[160];
};

/* Takes the status line, which starts the reply afresh, or one header. */
void stg_s3_reply_take_line(struct stg_s3_reply *reply, const char *line, size_t size);
void stg_s3_reply_take_error(struct stg_s3_reply *reply, const char *body, size_t size);

struct stg_s3_etag stg_s3_etag_parse(const char *text);

/* Takes the decimal digits at *text, and moves past them. False if there are none or too many. */
bool stg_s3_take_number(const char **text, uint64_t *out);
