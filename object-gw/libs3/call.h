/* call.h - one operation through libs3, attempted until it succeeds or there is no more hope.
 *
 * libs3 signs with Signature Version 2 only. A call blocks, but notices soon that it is no longer
 * wanted. It retries and explains its faults by the rules of the S3 backend. */
#pragma once

#include "backend.h"
#include "s3/retry.h"
#include "s3/settings.h"

#include <libs3.h>

/* The owner sets the first group and zeroes the rest. libs3's callbacks get the call. */
struct stg_libs3_call {
    const struct stg_gw_store *store;
    const char *action; /* for messages: "read" */
    const char *url;
    bool probing; /* see struct stg_s3_history */
    void (*start)(struct stg_libs3_call *call, const S3BucketContext *bucket,
                  S3RequestContext *requests);
    bool (*finish)(struct stg_libs3_call *call); /* optional; libs3 saw no error */
    bool (*wanted)(struct stg_libs3_call *call);

    /* Of the last attempt. */
    struct stg_s3_reply reply;
    enum stg_s3_fault fault;
    S3Status status;
    bool ended, rejected;
    int64_t heard_ms;

    struct stg_s3_history history;
    int64_t advanced_ms;
};

int stg_libs3_call_run(struct stg_libs3_call *call, struct stg_error *err);

/* For a callback of libs3, or for finish. */
void stg_libs3_call_advance(struct stg_libs3_call *call); /* as stg_s3_request_advance */
bool stg_libs3_call_reject(struct stg_libs3_call *call, enum stg_s3_fault fault,
                           const char *detail);

/* Keeps the reply's headers and its end in the call. */
extern const S3ResponseHandler stg_libs3_handler;

/* EINVAL if the store asks for what libs3 would get wrong, or do unsafely. */
int stg_libs3_check_settings(const struct stg_store_config *store,
                             const struct stg_s3_settings *settings, struct stg_error *err);
