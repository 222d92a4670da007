#include "outputs/ask.h"

#include "outputs/spares.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define API_KEY "orchestrator"
#define BRIEF_MS 1500
#define SHORTEST_MS 200
#define SILENCE_MS 5000
#define BUSY_WAIT_MS 3000
#define HOME_TIMEOUT_MS 10000

json_t *stg_ask_encode(const char *name)
{
    STG_AUTO_FREE char *encoded = stg_percent_encode(name, "/");
    return json_string(encoded);
}

json_t *stg_ask_own_node(const struct stg_outputs *outputs)
{
    bool present = outputs->node_socket && access(outputs->node_socket, F_OK) == 0;
    return present ? json_string(outputs->config->view.node) : json_null();
}

/* No request makes the same kind of change twice, so this names the change, also when the kernel
 * sends the request again to another process. That one opens and commits afresh, though: the first
 * attempt's lease has been given back, and the file may have grown. */
static json_t *token_of(const struct stg_call *call, const char *op)
{
    uint64_t mount = stg_ledger_identity(call->outputs->ledger);
    bool afresh = strcmp(op, "open") == 0 || strcmp(op, "commit") == 0;
    return json_sprintf("%016" PRIx64 "%016" PRIx64, mount ^ stg_crc32c(0, op, strlen(op)),
                        afresh ? call->number : call->flight);
}

static bool gives_up(void *context)
{
    struct stg_call *call = context;
    if (stg_now_ms() - call->asked_ms > BRIEF_MS)
        call->outputs->silent_ms = stg_now_ms();
    return stg_call_abandoned(call);
}

static void release_api(void *api)
{
    stg_api_free(api);
}

static bool is_unanswered(int rc)
{
    return rc == -EHOSTUNREACH || rc == -ETIMEDOUT || rc == -ECANCELED;
}

static int attempt(struct stg_call *call, const char *path, const json_t *body, int64_t timeout_ms,
                   json_t **reply)
{
    struct stg_outputs *outputs = call->outputs;
    struct stg_api *api = stg_spares_take(outputs->spares, API_KEY);
    if (!api)
        api = stg_api_new(outputs->config, outputs->key);
    stg_api_on_wait(api, gives_up, call);
    call->asked_ms = stg_now_ms();
    int rc = stg_api_call(api, "POST", path, body, timeout_ms, reply, &call->err);
    stg_spares_put(outputs->spares, API_KEY, api, release_api);
    if (rc != -ECANCELED)
        outputs->silent_ms = is_unanswered(rc) ? stg_now_ms() : 0;
    return rc;
}

/* Asking one that is merely gone costs nothing, but the two cannot be told apart from afar. */
static bool is_silent(const struct stg_outputs *outputs)
{
    int64_t since_ms = outputs->silent_ms;
    return since_ms && stg_now_ms() - since_ms < SILENCE_MS;
}

int stg_ask(struct stg_call *call, const char *op, json_t *body, unsigned flags, json_t **reply)
{
    STG_AUTO_JSON json_t *question = body;
    bool brief = flags & STG_ASK_BRIEF;
    if (brief && is_silent(call->outputs))
        return stg_fail(&call->err, EIO, "check the orchestrator",
                        "the orchestrator does not answer");
    char path[64];
    snprintf(path, sizeof path, "/v1/outputs/%" PRIu64 "/%s", call->output, op);
    json_object_set_new(question, "view", json_string(call->outputs->config->name));
    json_object_set_new(question, "uid", json_integer(call->caller.uid));
    if (flags & STG_ASK_CHANGE)
        json_object_set_new(question, "request", token_of(call, op));
    int rc;
    do {
        int64_t left_ms = STG_MAX(call->deadline_ms - stg_now_ms(), SHORTEST_MS);
        rc = attempt(call, path, question, brief ? BRIEF_MS : left_ms, reply);
    } while ((is_unanswered(rc) || (rc == -ENOSPC && flags & STG_ASK_OWED)) && !brief &&
             stg_call_pause(call));
    if (is_unanswered(rc) || rc == -EPROTO)
        return stg_call_eio(call);
    stg_call_progress(call);
    return rc;
}

int stg_ask_attr(struct stg_call *call, const char *op, json_t *body, unsigned flags,
                 struct stg_attr *attr, json_t **reply)
{
    STG_AUTO_JSON json_t *answer = NULL;
    int rc = stg_ask(call, op, body, flags, &answer);
    if (rc < 0)
        return rc;
    const json_t *held = json_object_get(answer, "attr");
    if (stg_attr_parse(held ? held : answer, attr, &call->err) < 0)
        return stg_call_eio(call);
    if (reply)
        *reply = STG_TAKE(answer);
    return 0;
}

int stg_ask_open(struct stg_call *call, bool write, bool truncate, unsigned flags,
                 struct stg_attr *attr, json_t **reply)
{
    int64_t until_ms = stg_now_ms() + BUSY_WAIT_MS;
    STG_AUTO_JSON json_t *body =
        json_pack("{s:I,s:b,s:b,s:o}", "ino", (json_int_t)call->ino, "write", write, "truncate",
                  truncate, "node", stg_ask_own_node(call->outputs));
    flags |= write ? STG_ASK_CHANGE : 0;
    int rc;
    do
        rc = stg_ask_attr(call, "open", json_copy(body), flags, attr, reply);
    while (rc == -EBUSY && stg_now_ms() < until_ms && stg_call_pause(call));
    if (rc != -ENOSPC || write)
        return rc;
    /* A full catalog cannot order a restore, but it can say where the object is. */
    json_object_set_new(body, "no_restore", json_true());
    return stg_ask_attr(call, "open", json_copy(body), flags, attr, reply);
}

struct stg_line stg_line_home(struct stg_call *call, bool patient)
{
    return (struct stg_line){ .call = call,
                              .address = call->outputs->node_socket,
                              .timeout_ms = HOME_TIMEOUT_MS,
                              .patient = patient };
}

static void release_link(void *link)
{
    stg_link_close(link);
}

static int dial(struct stg_line *line)
{
    struct stg_call *call = line->call;
    const struct stg_config *config = call->outputs->config;
    int rc;
    do
        rc = stg_link_connect(line->address, call->outputs->key, config->name,
                              (int)config->view.node_timeout_ms, &line->link, &call->err);
    while (rc < 0 && line->patient && stg_call_pause(call));
    return rc < 0 ? -EHOSTUNREACH : 0;
}

/* Whether the attempt that ended with rc is worth another. Gives up the link if it is spent. */
static bool goes_on(struct stg_line *line, int rc)
{
    struct stg_call *call = line->call;
    if (stg_link_broken(line->link)) {
        stg_link_close(STG_TAKE(line->link));
        /* An idle link may date from before the node's last start. */
        bool stale = line->reused && rc != -ETIMEDOUT && rc != -ECANCELED;
        line->reused = false;
        if (rc < 0 && rc != -EAGAIN)
            return stale || (line->patient && stg_call_pause(call));
    }
    /* The node has waited for room, and says ENOSPC once it is time to stop. */
    if (rc == -EAGAIN && !line->brief && !stg_call_abandoned(call)) {
        stg_call_progress(call);
        return true;
    }
    if (line->link)
        stg_spares_put(call->outputs->spares, line->address, STG_TAKE(line->link), release_link);
    return false;
}

bool stg_line_next(struct stg_line *line, int *rc)
{
    if (!line->address) {
        *rc = stg_fail(&line->call->err, ENODEV, NULL, "this host has no cache node");
        return false;
    }
    if (!line->link) {
        line->link = stg_spares_take(line->call->outputs->spares, line->address);
        line->reused = line->link != NULL;
    } else if (!goes_on(line, *rc)) {
        return false;
    }
    if (!line->link && (*rc = dial(line)) < 0)
        return false;
    stg_link_set_timeout(line->link, line->timeout_ms);
    stg_flight_allow(line->call->outputs->view->board, line->call->flight, line->timeout_ms);
    return true;
}
