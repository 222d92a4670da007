/* agents.c - keys from a container's agent, or from EC2's metadata service (IMDSv2).
 *
 * Both belong to this host, so neither is asked through a proxy. */
#include "keys/providers.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"
/* Off EC2 nothing answers, and a user who forgot the keys should soon be told. */
#define SESSION_TIMEOUT_MS 1000
#define INSTANCE_REMEDY                                                                            \
    "give the instance a role; from a container, the metadata service needs a hop limit of 2"

int stg_s3_ask_container(struct stg_s3_errand *errand, struct stg_error *err)
{
    const struct stg_s3_plan *plan = &errand->settings->plan;
    STG_AUTO(stg_s3_call_clear)
    struct stg_s3_call call = {
        .who = "the container's agent",
        .remedy = "check the AWS_CONTAINER_* variables, and that the task or pod has a role",
        .method = "GET",
        .url = plan->location,
    };
    STG_AUTO_FREE char *from_file = NULL;
    int rc = plan->token_file ? stg_s3_read_token(plan->token_file, &from_file, err) : 0;
    if (rc < 0)
        return rc;
    const char *token = STG_FIRST(from_file, plan->token);
    if (token && strpbrk(token, "\r\n"))
        return stg_fail(err, EACCES, call.remedy,
                        "the container's authorization token is not on one line");
    if (token)
        stg_s3_add_header(&call.headers, "Authorization", token);
    rc = stg_s3_call_make(errand, &call, err);
    return rc < 0 ? rc
                  : stg_s3_grant_from_json(call.body.data, call.body.size, false, call.who,
                                           &errand->grant, err);
}

/* Leaves in call the header that opens the session. */
static int open_session(struct stg_s3_errand *errand, struct stg_s3_call *call,
                        struct stg_error *err)
{
    STG_AUTO_FREE char *url = stg_format("%s/latest/api/token", errand->settings->plan.location);
    STG_AUTO(stg_s3_call_clear) struct stg_s3_call put = *call;
    put.method = "PUT";
    put.url = url;
    put.content = "";
    put.timeout_ms = SESSION_TIMEOUT_MS;
    stg_s3_add_header(&put.headers, "x-aws-ec2-metadata-token-ttl-seconds", "21600");
    int rc = stg_s3_call_make(errand, &put, err);
    if (rc < 0)
        return put.reply.status == 0 ? -(err->code = EHOSTUNREACH) : rc;
    const char *token = stg_trim(put.body.data);
    if (!*token || !stg_s3_is_token(token))
        return stg_fail(err, EACCES, call->remedy, "%s gave no session token", call->who);
    stg_s3_add_header(&call->headers, "x-aws-ec2-metadata-token", token);
    return 0;
}

static int get(struct stg_s3_errand *errand, struct stg_s3_call *call, const char *role,
               struct stg_error *err)
{
    STG_AUTO_FREE char *name = stg_percent_encode(role, "+=,@");
    STG_AUTO_FREE char *url =
        stg_format("%s" ROLES_PATH "%s", errand->settings->plan.location, name);
    call->url = url;
    int rc = stg_s3_call_make(errand, call, err);
    call->url = NULL;
    return rc;
}

int stg_s3_ask_instance(struct stg_s3_errand *errand, struct stg_error *err)
{
    STG_AUTO(stg_s3_call_clear)
    struct stg_s3_call call = { .who = "the instance's metadata service",
                                .remedy = INSTANCE_REMEDY,
                                .method = "GET" };
    int rc = open_session(errand, &call, err);
    if (rc == 0)
        rc = get(errand, &call, "", err);
    if (rc < 0 && call.reply.status == 404)
        return stg_fail(err, EACCES, INSTANCE_REMEDY, "this instance has no role");
    if (rc < 0)
        return rc;
    call.body.data[strcspn(call.body.data, "\r\n")] = '\0';
    rc = get(errand, &call, call.body.data, err);
    return rc < 0 ? rc
                  : stg_s3_grant_from_json(call.body.data, call.body.size, false, call.who,
                                           &errand->grant, err);
}
