#include "outputs/origin.h"

#include "outputs/ask.h"
#include "outputs/spares.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define FETCHER_KEY "store"
#define NODES_MAX 8
#define SHUN_MS 5000
#define RENEW_INTERVAL_MS 250
#define MOVE_WAIT_MS 1000
#define RESTORE_STALL_MS 15000
#define STORE_POLL_MS 100

struct stg_origin {
    struct stg_blob_label label;
    pthread_mutex_t lock; /* guards the rest */
    struct stg_content content;
    json_t *place; /* of that content; never changed, only replaced */
    int64_t failed_ms[NODES_MAX];
    int64_t renewed_ms;
    bool replaced; /* the file has other content now, so the place cannot be renewed */
};

struct stg_origin *stg_origin_new(const struct stg_blob_label *label,
                                  const struct stg_content *content, const json_t *reply)
{
    struct stg_origin *origin = stg_alloc(1, sizeof *origin);
    origin->label = *label;
    pthread_mutex_init(&origin->lock, NULL);
    origin->content = *content;
    origin->place = json_deep_copy(json_object_get(reply, "place"));
    return origin;
}

void stg_origin_free(struct stg_origin *origin)
{
    json_decref(origin->place);
    free(origin);
}

/* One attempt's view of the origin. */
struct attempt {
    json_t *place;
    unsigned shunned; /* a bit for each node */
    bool behind;      /* the place is that of an earlier generation */
    bool replaced;
    char *url;
    struct stg_object object; /* its url is NULL if the store lacks the content */
};

static void clear_attempt(struct attempt *attempt)
{
    json_decref(attempt->place);
    free(attempt->url);
}

static struct attempt begin(struct stg_origin *origin, const struct stg_content *content)
{
    STG_HOLD(&origin->lock);
    struct attempt attempt = {
        .place = json_deep_copy(origin->place),
        .behind = !stg_id_equal(&origin->content.blob, &content->blob) ||
                  origin->content.generation < content->generation,
        .replaced = origin->replaced,
    };
    for (size_t i = 0; i < NODES_MAX; i++) {
        if (origin->failed_ms[i] && stg_now_ms() - origin->failed_ms[i] < SHUN_MS)
            attempt.shunned |= 1U << i;
    }
    const json_t *object = json_object_get(attempt.place, "object");
    if (!json_is_object(object) || attempt.behind)
        return attempt;
    attempt.url = stg_percent_decode(stg_json_string(object, "url"));
    attempt.object = (struct stg_object){ .store = stg_json_string(object, "store"),
                                          .url = attempt.url,
                                          .etag = stg_json_string(object, "etag"),
                                          .size = origin->content.size,
                                          .stripe_size = STG_STRIPE_DEFAULT };
    if (attempt.url)
        attempt.object.id = stg_object_identify(&attempt.object);
    return attempt;
}

static ssize_t from_node(struct stg_origin *origin, struct stg_call *call,
                         const struct attempt *attempt, size_t index, const struct stg_range *range)
{
    const struct stg_outputs *outputs = call->outputs;
    const json_t *node = json_array_get(json_object_get(attempt->place, "nodes"), index);
    bool restores = stg_json_bool(attempt->place, "restore") && attempt->url;
    const struct stg_blob_read read = { .blob = range->content.blob,
                                        .generation = range->content.generation,
                                        .offset = range->offset,
                                        .length = (uint32_t)range->length,
                                        .object = restores ? &attempt->object : NULL,
                                        .label = restores ? &origin->label : NULL };
    STG_AUTO_JSON json_t *own = stg_ask_own_node(outputs);
    struct stg_line line = {
        .call = call,
        .address = json_equal(own, json_object_get(node, "name"))
                       ? outputs->node_socket
                       : stg_json_string(node, "address"),
        .timeout_ms = restores ? RESTORE_STALL_MS : (int)outputs->config->view.node_timeout_ms,
    };
    int rc = 0;
    while (stg_line_next(&line, &rc)) {
        rc = stg_blob_send_read(line.link, &read, &call->err);
        if (rc == 0)
            rc = (int)stg_blob_receive_read(line.link, &read, range->buffer, &call->err);
    }
    if (rc < 0) {
        STG_HOLD(&origin->lock);
        origin->failed_ms[index] = stg_now_ms();
    }
    return rc;
}

/* Nodes that failed of late are passed over while the store has the bytes, and else come last. */
static ssize_t from_nodes(struct stg_origin *origin, struct stg_call *call,
                          const struct attempt *attempt, const struct stg_range *range)
{
    size_t count = STG_MIN(json_array_size(json_object_get(attempt->place, "nodes")), NODES_MAX);
    ssize_t got = stg_fail(&call->err, ENOENT, "see `shardstage nodes`", "no node has it");
    for (unsigned shunned = 0; shunned <= !attempt->url; shunned++) {
        for (size_t i = 0; got < 0 && i < count; i++) {
            if ((attempt->shunned >> i & 1) == shunned)
                got = from_node(origin, call, attempt, i, range);
        }
    }
    return got;
}

static bool may_renew(struct stg_origin *origin, bool behind)
{
    STG_HOLD(&origin->lock);
    if (origin->replaced || (!behind && stg_now_ms() - origin->renewed_ms < RENEW_INTERVAL_MS))
        return false;
    origin->renewed_ms = stg_now_ms();
    return true;
}

/* Asks where the content is now. Returns whether that is news. */
static bool renew(struct stg_origin *origin, struct stg_call *call,
                  const struct stg_content *content, bool behind)
{
    if (!may_renew(origin, behind))
        return false;
    STG_AUTO_JSON json_t *reply = NULL;
    const struct stg_error cause = call->err;
    int64_t deadline_ms = call->deadline_ms;
    struct stg_attr attr;
    int rc = stg_ask_open(call, false, false, STG_ASK_BRIEF, &attr, &reply);
    call->err = cause;
    call->deadline_ms = deadline_ms;
    const json_t *place = json_object_get(reply, "place");
    STG_HOLD(&origin->lock);
    origin->replaced =
        rc == -ESTALE || (rc == 0 && !stg_id_equal(&attr.content.blob, &content->blob));
    if (rc < 0 || origin->replaced ||
        (json_equal(place, origin->place) && stg_content_equal(&attr.content, &origin->content)))
        return false;
    json_decref(origin->place);
    origin->place = json_deep_copy(place);
    origin->content = attr.content;
    memset(origin->failed_ms, 0, sizeof origin->failed_ms);
    return true;
}

struct download {
    struct stg_fetch fetch;
    struct stg_error *err;
    bool done;
    int rc;
};

static void on_downloaded(struct stg_fetch *fetch, const struct stg_error *error)
{
    struct download *download = fetch->context;
    download->done = true;
    if (error) {
        *download->err = *error;
        download->rc = -error->code;
    }
}

static void release_fetcher(void *fetcher)
{
    stg_fetcher_free(fetcher);
}

static ssize_t from_store(struct stg_call *call, const struct stg_object *object,
                          const struct stg_range *range)
{
    struct stg_outputs *outputs = call->outputs;
    if (range->offset >= object->size)
        return 0;
    struct stg_fetcher *fetcher = stg_spares_take(outputs->spares, FETCHER_KEY);
    if (!fetcher && stg_fetcher_new(outputs->stores, &fetcher, &call->err) < 0)
        return -call->err.code;
    struct download download = { .err = &call->err };
    download.fetch =
        (struct stg_fetch){ .object = object,
                            .offset = range->offset,
                            .length = STG_MIN(range->length, object->size - range->offset),
                            .buffer = range->buffer,
                            .done = on_downloaded,
                            .context = &download };
    stg_fetcher_start(fetcher, &download.fetch);
    for (bool cancelled = false; !download.done;) {
        if (!cancelled && (cancelled = stg_call_abandoned(call)))
            stg_fetcher_cancel(fetcher, &download.fetch);
        stg_fetcher_poll(fetcher, -1, STORE_POLL_MS);
    }
    stg_spares_put(outputs->spares, FETCHER_KEY, fetcher, release_fetcher);
    return download.rc < 0 ? download.rc : (ssize_t)download.fetch.length;
}

/* The store has had its own retries. But an object that is no longer there may just have been
 * moved after a rename, which the orchestrator will soon say. */
static bool is_hopeless(const struct attempt *attempt, ssize_t got, int64_t waited_ms)
{
    if (got != -ENOENT && got != -ESTALE)
        return attempt->url != NULL;
    return attempt->replaced || (attempt->url && waited_ms > MOVE_WAIT_MS);
}

ssize_t stg_origin_fetch(struct stg_origin *origin, struct stg_call *call,
                         const struct stg_range *range, bool patient)
{
    int64_t started_ms = stg_now_ms();
    for (bool renewed = false;;) {
        STG_AUTO(clear_attempt) struct attempt attempt = begin(origin, &range->content);
        ssize_t got = from_nodes(origin, call, &attempt, range);
        if (got < 0 && !renewed && (renewed = renew(origin, call, &range->content, attempt.behind)))
            continue;
        if (got < 0 && attempt.url)
            got = from_store(call, &attempt.object, range);
        if (got >= 0) {
            stg_call_progress(call);
            return got;
        }
        if (!patient || is_hopeless(&attempt, got, stg_now_ms() - started_ms) ||
            !stg_call_pause(call)) {
            stg_error_wrap(&call->err, "cannot read %s/%s", origin->label.name, origin->label.path);
            return stg_call_eio(call);
        }
        renewed = false;
    }
}
