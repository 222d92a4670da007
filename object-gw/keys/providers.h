/* providers.h - obtaining keys as a plan says. All of it blocks, so it runs on a keyring's thread.
 *
 * A failure is EACCES if the provider refused or made no sense, EHOSTUNREACH if it could not be
 * reached, and EAGAIN if it was there but failing. No message holds a key or a token. */
#pragma once

#include "io/buffer.h"
#include "keys/grant.h"
#include "s3/reply.h"
#include "s3/settings.h"

#define STG_S3_DOCUMENT_MAX (256 << 10)

struct stg_s3_errand {
    const struct stg_config *config;
    const struct stg_s3_settings *settings;
    int64_t timeout_ms;
    const _Atomic bool *cancelled;
    int64_t skew_s;            /* of the provider's clock from ours; its replies update it */
    struct stg_s3_grant grant; /* what each step has obtained, for the next */
};

int stg_s3_run_process(struct stg_s3_errand *errand, struct stg_error *err);
int stg_s3_ask_container(struct stg_s3_errand *errand, struct stg_error *err);
int stg_s3_ask_instance(struct stg_s3_errand *errand, struct stg_error *err);
/* With the keys obtained so far, or with the plan's web identity if there are none. */
int stg_s3_assume_role(struct stg_s3_errand *errand, const struct stg_s3_role *role,
                       struct stg_error *err);

/* One HTTP request. The caller sets the first group, zeroes the rest, and clears it. */
struct stg_s3_call {
    const char *who; /* for messages */
    const char *remedy;
    const char *method;
    const char *url;
    const char *content;                      /* or NULL */
    const struct stg_s3_transport *transport; /* NULL goes direct */
    struct curl_slist *headers;
    int64_t timeout_ms; /* 0 leaves it to the errand */

    struct stg_s3_reply reply;
    struct stg_gw_buffer body;
};

/* Fails unless the status is 200. */
int stg_s3_call_make(struct stg_s3_errand *errand, struct stg_s3_call *call, struct stg_error *err);
void stg_s3_call_clear(struct stg_s3_call *call);

/* A file's contents less the white space around them, for the caller to free. */
int stg_s3_read_token(const char *path, char **token, struct stg_error *err);
