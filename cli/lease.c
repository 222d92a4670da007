#include "lease.h"

#include "shardstage/system.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

enum { RENEW_S = 5, RENEW_TIMEOUT_MS = 5000, RELEASE_TIMEOUT_MS = 2000 };

struct cli_leases {
    struct cli *cli;
    char *job_path;
    bool partial;
    struct stg_ref refs[CLI_LEASES_MAX];
    _Atomic size_t count; /* a ref is complete before it is counted */
    _Atomic bool ending;
    sem_t wake;
    pthread_t thread;
    bool renewing;
};

static bool is_ending(void *context)
{
    const struct cli_leases *leases = context;
    return leases->ending;
}

static int call(const struct cli_leases *leases, struct stg_api *api, const char *method,
                size_t index, int64_t timeout_ms)
{
    STG_AUTO_FREE char *path =
        stg_format("/v1/datasets/%s%s", cli_ref_text(&leases->refs[index]).text, leases->job_path);
    STG_AUTO_JSON json_t *body =
        strcmp(method, "PUT") == 0 ? json_pack("{s:b}", "partial", leases->partial) : NULL;
    struct stg_error ignored;
    return stg_api_call(api, method, path, body, timeout_ms, NULL, &ignored);
}

static bool rest(struct cli_leases *leases)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += RENEW_S;
    sem_clockwait(&leases->wake, CLOCK_MONOTONIC, &until);
    return !leases->ending;
}

/* A failed renewal is passed over: the command reads on without the orchestrator, and the next
 * renewal takes the lease again. */
static void *renew(void *context)
{
    struct cli_leases *leases = context;
    STG_AUTO(stg_api_freep) struct stg_api *api = stg_api_new(leases->cli->config, NULL);
    stg_api_on_wait(api, is_ending, leases);
    while (rest(leases))
        for (size_t i = 0; i < leases->count; i++)
            call(leases, api, "PUT", i, RENEW_TIMEOUT_MS);
    return NULL;
}

static int start_renewing(struct cli_leases *leases, struct stg_error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* signals are for the main thread */
    int code = pthread_create(&leases->thread, NULL, renew, leases);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    leases->renewing = code == 0;
    return code == 0 ? 0 : stg_fail(err, code, NULL, "cannot start renewing the lease: %m");
}

struct cli_leases *cli_leases_new(struct cli *cli)
{
    char host[64];
    stg_host_name(host);
    STG_AUTO_FREE char *encoded = stg_percent_encode(host, "");
    struct cli_leases *leases = stg_alloc(1, sizeof *leases);
    leases->cli = cli;
    leases->job_path = stg_format("/leases/run-%s-%d", encoded, getpid());
    leases->partial = cli_args_has(&cli->args, "partial");
    sem_init(&leases->wake, 0, 0);
    return leases;
}

int cli_leases_take(struct cli_leases *leases, const struct stg_ref *ref, json_t **progress,
                    struct stg_error *err)
{
    if (leases->count == CLI_LEASES_MAX)
        return stg_fail(err, E2BIG, NULL, "a job can have at most %d datasets", CLI_LEASES_MAX);
    STG_AUTO_JSON json_t *body = json_pack("{s:b}", "partial", leases->partial);
    struct cli_request request = {
        .method = "PUT",
        .ref = ref,
        .path = leases->job_path,
        .body = body,
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
        .activity = "reserving space",
    };
    int rc = cli_call(leases->cli, &request, progress, err);
    if (rc < 0)
        return rc;
    leases->refs[leases->count] = cli_ref_of(*progress);
    leases->count++;
    return leases->renewing ? 0 : start_renewing(leases, err);
}

void cli_leases_release(struct cli_leases *leases)
{
    leases->ending = true;
    sem_post(&leases->wake);
    if (leases->renewing)
        pthread_join(leases->thread, NULL);
    /* A client of its own, since Ctrl-C cancels the calls of the main one. */
    STG_AUTO(stg_api_freep) struct stg_api *api = stg_api_new(leases->cli->config, NULL);
    for (size_t i = 0; i < leases->count; i++)
        if (call(leases, api, "DELETE", i, RELEASE_TIMEOUT_MS) == -ETIMEDOUT)
            break;
    sem_destroy(&leases->wake);
    free(leases->job_path);
    free(leases);
}
