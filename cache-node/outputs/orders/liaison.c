#include "outputs/orders/liaison.h"

#include "base/threads.h"
#include "control/calls.h"
#include "shardstage/system.h"

#include <string.h>

#define PROTOCOL 1
#define REPORTS_MAX 256 /* with the longest labels, half of what a request may hold */
#define RESULTS_MAX 1024
#define HOLD_MS 2000
#define ACTIVE_MS 1000 /* after news or an order, when more is likely */
#define BUSY_POLL_MS 100
#define GAP_MS 5 /* lets news gather */
#define CALL_TIMEOUT_MS 15000

struct stg_liaison {
    struct stg_vault *vault;
    struct stg_agenda *agenda;
    struct stg_caller caller;
    pthread_t thread;
    bool holding; /* the orchestrator may be holding the call */
    bool inventory_due;
    bool in_inventory;
    size_t inventory_left;
    int64_t active_ms;
};

static bool gives_up(void *context)
{
    struct stg_liaison *liaison = context;
    return liaison->caller.stopping || (liaison->holding && stg_vault_has_news(liaison->vault));
}

/* Takes news into blobs, and returns the call's place in an inventory, if it has one. */
static const char *list_blobs(struct stg_liaison *liaison, json_t *blobs)
{
    bool first = stg_vault_take_overflow(liaison->vault) || liaison->inventory_due;
    if (first) {
        stg_vault_repeat_news(liaison->vault, NULL);
        liaison->inventory_left = stg_vault_news_count(liaison->vault);
        liaison->inventory_due = false;
        liaison->in_inventory = true;
    }
    stg_vault_take_news(liaison->vault, REPORTS_MAX, blobs);
    if (!liaison->in_inventory)
        return NULL;
    liaison->inventory_left -= STG_MIN(liaison->inventory_left, json_array_size(blobs));
    liaison->in_inventory = first || liaison->inventory_left > 0;
    return first ? "first" : liaison->in_inventory ? "more" : "done";
}

static json_t *compose(struct stg_liaison *liaison)
{
    /* Results first: the news that an order made then never comes after its result... */
    json_t *results = stg_agenda_results(liaison->agenda, RESULTS_MAX);
    json_t *blobs = json_array();
    const char *inventory = list_blobs(liaison, blobs);
    if (json_array_size(results) > 0) /* ...and a blob that was dropped stays so. */
        stg_vault_sync(liaison->vault, &(struct stg_error){ 0 });
    if (json_array_size(blobs) > 0 || stg_agenda_count(liaison->agenda) > 0)
        liaison->active_ms = stg_now_ms();
    liaison->caller.quiet = json_array_size(blobs) + json_array_size(results) == 0;
    /* A held call cannot carry news, so only a quiet node lets the orchestrator hold it. */
    liaison->holding = !inventory && stg_now_ms() - liaison->active_ms > ACTIVE_MS;
    return json_pack("{s:i, s:I, s:I, s:i, s:s?, s:o, s:o, s:o, s:o}", "protocol", PROTOCOL, "boot",
                     (json_int_t)liaison->caller.boot, "session",
                     (json_int_t)liaison->caller.session, "wait_ms", liaison->holding ? HOLD_MS : 0,
                     "inventory", inventory, "drives", stg_vault_describe_drives(liaison->vault),
                     "blobs", blobs, "results", results, "sending",
                     stg_agenda_progress(liaison->agenda));
}

static void take_reply(struct stg_liaison *liaison, const json_t *reply)
{
    const json_t *drives = json_object_get(reply, "drives");
    for (size_t i = 0; i < json_array_size(drives); i++) {
        const json_t *drive = json_array_get(drives, i);
        int64_t bytes = stg_json_int(drive, "reserved_bytes");
        stg_vault_reserve(liaison->vault, stg_json_string(drive, "id"), STG_MAX(bytes, 0));
    }
    stg_agenda_take_orders(liaison->agenda, json_object_get(reply, "orders"));
}

/* Whether the next call should follow at once. */
static bool call(struct stg_liaison *liaison)
{
    STG_AUTO_JSON json_t *body = compose(liaison);
    STG_AUTO_JSON json_t *reply = NULL;
    bool lists_inventory = json_is_string(json_object_get(body, "inventory"));
    int64_t began_ms = stg_now_ms();
    if (!stg_caller_post(&liaison->caller, body, CALL_TIMEOUT_MS, &reply)) {
        liaison->inventory_due |= lists_inventory;
        stg_vault_repeat_news(liaison->vault, json_object_get(body, "blobs"));
        return true;
    }
    stg_agenda_delivered(liaison->agenda, json_array_size(json_object_get(body, "results")));
    stg_agenda_renew(liaison->agenda, began_ms + stg_json_int(reply, "valid_ms"));
    take_reply(liaison, reply);
    liaison->inventory_due |= stg_json_bool(reply, "inventory") && !lists_inventory;
    if (liaison->inventory_due || liaison->in_inventory)
        return true;
    stg_agenda_sweep(liaison->agenda, stg_now_ms());
    return stg_now_ms() - began_ms >= BUSY_POLL_MS;
}

static void *run(void *argument)
{
    struct stg_liaison *liaison = argument;
    while (!liaison->caller.stopping) {
        if (call(liaison))
            continue;
        stg_vault_await_news(liaison->vault, stg_now_ms() + BUSY_POLL_MS);
        if (stg_vault_news_count(liaison->vault) < REPORTS_MAX)
            stg_sleep_ms(GAP_MS);
    }
    return NULL;
}

struct stg_liaison *stg_liaison_start(const struct stg_config *config, const struct stg_key *key,
                                      struct stg_vault *vault, struct stg_agenda *agenda)
{
    struct stg_liaison *liaison = stg_alloc(1, sizeof *liaison);
    liaison->vault = vault;
    liaison->agenda = agenda;
    liaison->inventory_due = true;
    stg_caller_init(&liaison->caller, config, key, "outputs");
    stg_api_on_wait(liaison->caller.api, gives_up, liaison);
    liaison->thread = stg_thread_start("outputs", run, liaison);
    return liaison;
}

void stg_liaison_interrupt(struct stg_liaison *liaison)
{
    if (!liaison)
        return;
    liaison->caller.stopping = true;
    stg_vault_nudge(liaison->vault);
}

void stg_liaison_stop(struct stg_liaison *liaison)
{
    if (!liaison)
        return;
    stg_liaison_interrupt(liaison);
    pthread_join(liaison->thread, NULL);
    stg_caller_clear(&liaison->caller);
    free(liaison);
}
