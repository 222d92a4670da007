#include "jobs/queue.h"

#include "jobs/privacy.h"
#include "jobs/reconcile.h"
#include "jobs/squeue.h"
#include "routes/describe.h"
#include "shardstage/account.h"
#include "shardstage/system.h"
#include "timer.h"
#include "work/directory.h"
#include "work/threads.h"

#define USUAL_CONF "/etc/slurm/slurm.conf"
#define IDLE_MS 1000       /* between looks at a configuration that has reading off */
#define OWNERS_WAIT_MS 500 /* for the directory, before a reading goes on without its answers */
#define OWNERS_POLL_MS 5
#define PAUSE_MIN_MS 250
#define PAUSE_PER_COST 10 /* keeps readings to a tenth of slurmctld's time, and of ours */

struct stg_queue {
    struct stg_thread thread;
    struct stg_service *service;
    struct event *timer;
    struct event *owners_timer;
    int64_t owners_deadline_ms;
    struct stg_config *config; /* held while a reading runs */
    char *text;
    struct stg_queue_listing listing;
    int64_t began_ms;
    int64_t began_wall_ms;
    int64_t last_began_ms; /* of the last that has ended */
    int64_t earliest_ms;
    int64_t read_wall_ms;
    bool hurried;
    bool demanded;
    bool saw_others; /* some reading had another user's job */
    struct stg_error failure;
};

static const char *slurm_conf(const struct stg_config *config)
{
    const char *inherited = getenv("SLURM_CONF");
    if (config->slurm.poll_ms == 0)
        return NULL;
    if (config->slurm.conf || (inherited && *inherited))
        return config->slurm.conf ? config->slurm.conf : inherited;
    return access(USUAL_CONF, R_OK) == 0 ? USUAL_CONF : NULL;
}

/* A listing that leaves jobs out would end their leases while they run. Whether our user is one of
 * Slurm's operators, who see all, shows only once someone else has a job. */
static int check_sight(struct stg_queue *queue, const char *conf, struct stg_error *err)
{
    for (size_t i = 0; i < queue->listing.count; i++)
        queue->saw_others |= queue->listing.jobs[i].user != geteuid();
    if (queue->saw_others || geteuid() == 0 || stg_account_is_ours(queue->config->slurm.user) ||
        !stg_slurm_hides_jobs(conf))
        return 0;
    return stg_fail(err, EACCES, "unless the queue is empty, make that user an operator in Slurm",
                    "%s has PrivateData=jobs, and the orchestrator's user sees no other's job",
                    conf);
}

static int read_queue(struct stg_thread *thread, const _Atomic bool *cancelled,
                      struct stg_error *err)
{
    struct stg_queue *queue = (struct stg_queue *)thread;
    const char *program = queue->config->slurm.squeue;
    const char *found = slurm_conf(queue->config);
    const char *conf = found ? found : USUAL_CONF;
    struct stg_id random;
    stg_random(&random, sizeof random);
    STG_AUTO_FREE char *mark = stg_format("<%.16s>", stg_id_text(&random).text);
    STG_AUTO_FREE char *format = stg_queue_format(mark);
    int rc = stg_squeue_run(program, conf, format, cancelled, &queue->text, err);
    if (rc == 0 && stg_queue_parse(queue->text, mark, &queue->listing, err) < 0)
        return stg_error_wrap(err, "cannot understand %s", program);
    return rc < 0 ? rc : check_sight(queue, conf, err);
}

static void clear_reading(struct stg_queue *queue)
{
    stg_config_release(STG_TAKE(queue->config));
    free(STG_TAKE(queue->listing.jobs));
    free(STG_TAKE(queue->text));
}

static void end_reading(struct stg_queue *queue, const struct stg_error *error)
{
    struct stg_service *service = queue->service;
    if (error && !queue->failure.code)
        stg_log(STG_LOG_WARNING, "cannot read Slurm's queue: %s; %s", error->cause, error->remedy);
    if (!error && (queue->failure.code || !queue->read_wall_ms))
        stg_log(STG_LOG_INFO, "reading Slurm's queue");
    queue->failure = error ? *error : (struct stg_error){ 0 };
    struct stg_error logged;
    stg_catalog_begin(service->catalog, false);
    if (error) {
        stg_jobs_believe_hooks(service->catalog);
    } else {
        stg_jobs_reconcile(service, &queue->listing, queue->began_wall_ms);
        queue->read_wall_ms = queue->began_wall_ms;
    }
    stg_service_finish(service, 0, &logged);
    clear_reading(queue);

    int64_t now_ms = stg_now_ms();
    int64_t poll_ms = service->config->slurm.poll_ms;
    int64_t pause_ms = STG_MAX(PAUSE_PER_COST * (now_ms - queue->began_ms), PAUSE_MIN_MS);
    pause_ms = queue->demanded ? 0 : STG_MIN(pause_ms, poll_ms);
    queue->last_began_ms = queue->began_ms;
    queue->earliest_ms = now_ms + pause_ms;
    stg_timer_set(queue->timer, queue->hurried ? pause_ms : poll_ms);
    stg_server_wake(service->server, STG_TOPIC_THREADS, NULL);
}

static void on_owners(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_queue *queue = context;
    if (stg_directory_busy(queue->service->directory) && stg_now_ms() < queue->owners_deadline_ms)
        stg_timer_set(queue->owners_timer, OWNERS_POLL_MS);
    else
        end_reading(queue, NULL);
}

static void on_read(struct stg_service *service, struct stg_thread *thread,
                    const struct stg_error *error)
{
    struct stg_queue *queue = (struct stg_queue *)thread;
    queue->owners_deadline_ms = stg_now_ms() + OWNERS_WAIT_MS;
    if (!error && stg_jobs_need_owners(service, &queue->listing))
        stg_timer_set(queue->owners_timer, OWNERS_POLL_MS);
    else
        end_reading(queue, error);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_queue *queue = context;
    struct stg_service *service = queue->service;
    if (!slurm_conf(service->config)) {
        stg_timer_set(queue->timer, IDLE_MS);
        return;
    }
    queue->config = stg_config_hold(service->config);
    queue->hurried = queue->demanded = false;
    queue->began_ms = stg_now_ms();
    queue->began_wall_ms = stg_wall_ms();
    queue->thread = (struct stg_thread){ .run = read_queue, .done = on_read };
    struct stg_error error;
    if (stg_thread_start(service->threads, &queue->thread, &error) < 0)
        end_reading(queue, &error);
}

struct stg_queue *stg_queue_new(struct stg_service *service)
{
    struct stg_queue *queue = stg_alloc(1, sizeof *queue);
    queue->service = service;
    queue->timer = stg_timer_new(service->base, on_due, queue);
    queue->owners_timer = stg_timer_new(service->base, on_owners, queue);
    stg_timer_set(queue->timer, 0);
    return queue;
}

void stg_queue_free(struct stg_queue *queue)
{
    if (!queue)
        return;
    clear_reading(queue);
    event_free(queue->timer);
    event_free(queue->owners_timer);
    free(queue);
}

bool stg_queue_usable(const struct stg_queue *queue)
{
    return slurm_conf(queue->service->config) && !queue->failure.code;
}

void stg_queue_hurry(struct stg_queue *queue)
{
    queue->hurried = true;
    if (!queue->config)
        stg_timer_set(queue->timer, queue->earliest_ms - stg_now_ms());
}

void stg_queue_demand(struct stg_queue *queue)
{
    queue->demanded = true;
    queue->earliest_ms = stg_now_ms();
    stg_queue_hurry(queue);
}

bool stg_queue_read_since(const struct stg_queue *queue, int64_t now_ms)
{
    return queue->last_began_ms > now_ms;
}

json_t *stg_queue_describe(const struct stg_queue *queue)
{
    bool watched = slurm_conf(queue->service->config) != NULL;
    return json_pack("{s:b, s:o, s:o}", "watched", watched, "read",
                     stg_describe_time(queue->read_wall_ms), "error",
                     watched && queue->failure.code ? stg_json_from_error(&queue->failure)
                                                    : json_null());
}
