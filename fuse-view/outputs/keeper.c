/* The thread that keeps time. What may take long is left to the threads for chores. */
#include "outputs/ask.h"
#include "outputs/close.h"
#include "outputs/file.h"
#include "outputs/publish.h"
#include "outputs/spares.h"
#include "outputs/spool.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <stdatomic.h>

#define TICK_MS 250
#define QUIET_TICK_MS 1000
#define HEARTBEAT_MS 2000
#define HEARTBEAT_RETRY_MS 500
#define FAREWELL_MS 300
#define SWEEP_MS 1000
#define SPARE_IDLE_MS 10000

struct keeper {
    struct stg_outputs *outputs;
    struct stg_api *api;
    bool told_idle; /* the orchestrator knows that nothing is open here */
    int64_t beat_at_ms;
    int64_t sweep_at_ms;
};

static void reap(struct stg_outputs *outputs)
{
    for (size_t i = 0; i < STG_DUTIES; i++)
        stg_pool_reap(outputs->pools[i]);
}

static bool while_waiting(void *outputs)
{
    reap(outputs);
    return ((struct stg_outputs *)outputs)->stopping;
}

static void list_open(struct stg_outputs *outputs, json_t *writing, json_t *closed, json_t *reading)
{
    STG_HOLD(&outputs->lock);
    for (struct stg_file *file = NULL;
         (file = stg_ledger_next(outputs->ledger, STG_FILES, file));) {
        const struct stg_inode *inode = stg_ledger_find(outputs->ledger, STG_INODES, file->inode);
        bool held = file->leased || file->commit.request || stg_file_local(outputs, file)->claiming;
        if (held && file->writers == 0)
            json_array_append_new(closed, json_integer((json_int_t)inode->attr.ino));
        if (held)
            json_array_append_new(writing, json_integer((json_int_t)inode->attr.ino));
        else if (file->home != STG_HOME_NONE && stg_content_has_blob(&file->content))
            json_array_append_new(reading, json_string(stg_id_text(&file->content.blob).text));
    }
}

static bool has_outputs(struct stg_outputs *outputs)
{
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(outputs->view->mirror);
    return names->output_count > 0;
}

/* A lease that is not listed lapses, so the last heartbeat lists nothing. */
static int beat(struct keeper *keeper, bool last)
{
    struct stg_outputs *outputs = keeper->outputs;
    json_t *writing = json_array();
    json_t *closed = json_array();
    json_t *reading = json_array();
    json_int_t boot = (json_int_t)(stg_ledger_identity(outputs->ledger) >> 1);
    STG_AUTO_JSON json_t *body = json_pack("{s:I,s:o,s:o,s:o}", "boot", boot, "writing", writing,
                                           "closed", closed, "reading", reading);
    if (atomic_exchange(&outputs->lease_left, false))
        keeper->told_idle = false;
    if (!last)
        list_open(outputs, writing, closed, reading);
    bool idle = json_array_size(writing) + json_array_size(reading) == 0;
    if (idle && ((keeper->told_idle && !outputs->silent_ms) || !has_outputs(outputs)))
        return 0;
    STG_AUTO_FREE char *name = stg_percent_encode(outputs->config->name, "");
    STG_AUTO_FREE char *path = stg_format("/v1/views/%s/outputs", name);
    struct stg_error err;
    int rc = stg_api_call(keeper->api, "POST", path, body, last ? FAREWELL_MS : HEARTBEAT_MS, NULL,
                          &err);
    keeper->told_idle = idle && rc == 0;
    if (rc == 0)
        outputs->silent_ms = 0;
    return rc;
}

static int serve_settle(struct stg_call *call)
{
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (!turn)
        return 0;
    stg_wind_down(call);
    stg_commit(call, STG_ASK_BRIEF);
    return 0;
}

/* The next file after *cursor that has something left to do and nobody doing it, held by a call. */
static struct stg_call *next_unsettled(struct stg_outputs *outputs, struct stg_file **cursor)
{
    STG_HOLD(&outputs->lock);
    for (struct stg_file *file; (file = stg_ledger_next(outputs->ledger, STG_FILES, *cursor));) {
        *cursor = file;
        bool unsettled =
            file->opens == 0 || file->commit.request || (file->leased && !file->writers);
        if (!unsettled || stg_file_local(outputs, file)->users > 0)
            continue;
        struct stg_inode *inode = stg_ledger_find(outputs->ledger, STG_INODES, file->inode);
        struct stg_call *call = stg_call_new_background(outputs, inode->output, inode->attr.ino);
        call->inode = inode;
        stg_file_hold_locked(call, false);
        return call;
    }
    return NULL;
}

static void settle_files(struct stg_outputs *outputs)
{
    struct stg_file *cursor = NULL;
    for (struct stg_call *call; !outputs->silent_ms && (call = next_unsettled(outputs, &cursor));)
        stg_call_submit(call, STG_DUTY_CHORES, serve_settle);
}

static int serve_sweep(struct stg_call *call)
{
    struct stg_outputs *outputs = call->outputs;
    if (atomic_exchange(&outputs->sweeping, true))
        return 0;
    outputs->spool_in_use = false;
    if (stg_spool_sweep(outputs))
        outputs->spool_in_use = true;
    outputs->sweeping = false;
    return 0;
}

static void tick(struct keeper *keeper)
{
    struct stg_outputs *outputs = keeper->outputs;
    int64_t now_ms = stg_now_ms();
    reap(outputs);
    if (now_ms >= keeper->beat_at_ms || outputs->silent_ms)
        keeper->beat_at_ms = now_ms + (beat(keeper, false) < 0 ? HEARTBEAT_RETRY_MS : HEARTBEAT_MS);
    settle_files(outputs);
    if (outputs->spool_in_use && now_ms >= keeper->sweep_at_ms) {
        keeper->sweep_at_ms = now_ms + SWEEP_MS;
        stg_call_submit(stg_call_new_background(outputs, 0, 0), STG_DUTY_CHORES, serve_sweep);
    }
    stg_spares_trim(outputs->spares, SPARE_IDLE_MS);
}

void *stg_keeper_run(void *argument)
{
    struct stg_outputs *outputs = argument;
    STG_AUTO(stg_api_freep) struct stg_api *api = stg_api_new(outputs->config, outputs->key);
    struct keeper keeper = { .outputs = outputs, .api = api };
    stg_api_on_wait(api, while_waiting, outputs);
    while (!outputs->stopping) {
        tick(&keeper);
        int64_t until_ms = stg_now_ms() + (has_outputs(outputs) ? TICK_MS : QUIET_TICK_MS);
        STG_HOLD(&outputs->lock);
        if (!outputs->stopping)
            stg_wait_until(&outputs->keeper_wake, &outputs->lock, until_ms);
    }
    stg_api_on_wait(api, NULL, NULL);
    beat(&keeper, true);
    return NULL;
}
