/* fault.h - what a failed S3 request means, and what to tell the user. Pure functions. */
#pragma once

#include "s3/reply.h"

enum stg_s3_fault {
    STG_S3_PASSING, /* throttling, a server error, a cut or stalled transfer */
    STG_S3_UNREACHABLE,
    STG_S3_NO_TLS,
    STG_S3_UNTRUSTED,
    STG_S3_BAD_CA_FILE,
    STG_S3_PROXY_REFUSED,
    STG_S3_NOT_S3,
    STG_S3_WRONG_REGION,
    STG_S3_SKEWED,
    STG_S3_EXPIRED,
    STG_S3_BAD_KEY,
    STG_S3_BAD_SECRET,
    STG_S3_BAD_TOKEN,
    STG_S3_DENIED,
    STG_S3_NO_BUCKET,
    STG_S3_BAD_BUCKET,
    STG_S3_NO_OBJECT,
    STG_S3_REPLACED,
    STG_S3_ARCHIVED,
    STG_S3_CORRUPT,
    STG_S3_REFUSED, /* any other error that S3 defines */
};

enum stg_s3_fault stg_s3_fault_of(const struct stg_s3_reply *reply);

struct stg_s3_circumstances {
    const char *action; /* "read", "list" */
    const char *url;
    const char *store;
    const char *origin;      /* of the endpoint */
    const char *keys_origin; /* NULL if anonymous */
};

/* Fills err with the code that store.h promises, and returns it negated. */
int stg_s3_fault_explain(enum stg_s3_fault fault, const struct stg_s3_reply *reply,
                         const struct stg_s3_circumstances *where, struct stg_error *err);
