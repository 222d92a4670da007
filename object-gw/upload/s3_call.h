/* s3_call.h - one S3 request of an upload: its body, and its reply read as XML. */
#pragma once

#include "s3/request.h"
#include "s3/xml.h"
#include "upload/job.h"

#define STG_UP_AUTO_CALL STG_AUTO(stg_up_call_clear) struct stg_up_call

/* The owner sets the first group and zeroes the rest. All is borrowed. */
struct stg_up_call {
    struct stg_up_job *job;
    const char *action; /* for messages: "write" */
    const char *url;    /* if not the job's */
    struct stg_s3_message message;
    const char *text; /* the body; if NULL, the source's bytes from offset on */
    uint64_t offset;
    const struct stg_up_found *only_if; /* what the key must still hold, where the store can tell */
    uint64_t labour_bytes;              /* what the store must move or join before it answers */
    /* The root element of a good reply, since S3 may send an error with status 200. NULL if the
     * reply is not XML. element, which is optional, sees only a good reply. */
    const char *root;
    void (*element)(void *context, const char *path, const char *text);
    void *context;
    /* Optional. Sees each failed attempt, and returns true to try again at once. */
    bool (*rephrase)(struct stg_up_call *call);

    bool running;
    unsigned attempts;
    struct stg_error error;  /* its code is 0 on success */
    struct stg_s3_etag etag; /* from the reply's XML, or else its headers */
    struct stg_s3_request request;

    struct stg_s3_operation operation;
    struct stg_gw_buffer reply;
    char condition[STG_ETAG_MAX + 3];
    uint64_t position, furthest;
    unsigned resends;
    LIST_ENTRY(stg_up_call) link;
};

void stg_up_call_start(struct stg_up_call *call);
void stg_up_call_clear(struct stg_up_call *call); /* stops it, if it runs */
/* Starts it, waits for it, and stops it if the job is cancelled. It may then be run again. */
int stg_up_call_run(struct stg_up_call *call, struct stg_error *err);

bool stg_up_call_failed_with(const struct stg_up_call *call, const char *code);

/* Adds the header with which the store checks the body. digest must outlive the call. */
void stg_up_call_vouch(struct stg_up_call *call, const struct stg_up_digest *digest);

/* Makes the call copy the source's object, in place of sending a body. */
struct stg_up_origin {
    char *path, *etag;
};

struct stg_up_origin stg_up_origin(const struct stg_object *object);
void stg_up_origin_clear(struct stg_up_origin *origin);
void stg_up_call_copy(struct stg_up_call *call, const struct stg_up_origin *origin);
/* For a failed copy: ESTALE if it is the source that has changed, ENOTSUP if the store can't. */
int stg_up_call_explain_copy(const struct stg_up_call *call, struct stg_error *err);
