#include "http/state.h"

#include "shardstage/system.h"
#include "timer.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <inttypes.h>
#include <string.h>

static void move_to(struct stg_call *call, struct stg_calls *list)
{
    LIST_REMOVE(call, link);
    LIST_INSERT_HEAD(list, call, link);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_call *call = context;
    stg_call_resume(call, call->handler);
}

struct stg_call *stg_call_new(struct stg_server *server, struct evhttp_request *request)
{
    struct stg_call *call = stg_alloc(1, sizeof *call);
    call->server = server;
    call->request = request;
    call->arrived_ms = stg_now_ms();
    call->timer = stg_timer_new(server->setup.base, on_timer, call);
    LIST_INSERT_HEAD(&server->running, call, link);
    return call;
}

void stg_call_free(struct stg_call *call)
{
    LIST_REMOVE(call, link);
    if (call->state)
        call->free_state(call->server->setup.service, call->state);
    event_free(call->timer);
    json_decref(call->body);
    json_decref(call->reply);
    free(call->caller.person.gids);
    for (size_t i = 0; i < STG_COUNT(call->parts); i++)
        free(call->parts[i]);
    free(call);
}

int64_t stg_call_query(const struct stg_call *call, const char *name)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->request));
    struct evkeyvalq fields;
    evhttp_parse_query_str(query ? query : "", &fields);
    const char *text = evhttp_find_header(&fields, name);
    int64_t number = text ? strtoll(text, NULL, 10) : 0;
    evhttp_clear_headers(&fields);
    return STG_MAX(number, 0);
}

int stg_call_wait(struct stg_call *call, enum stg_topic topic, int64_t deadline_ms,
                  stg_handler *handler)
{
    call->handler = handler;
    call->woken = false;
    move_to(call, &call->server->waiting[topic]);
    stg_timer_set(call->timer, STG_MAX(deadline_ms - stg_now_ms(), 0) + 1);
    return STG_CALL_WAITS;
}

/* Progress changes with every report, so its callers are woken less often the more there are. */
void stg_server_wake(struct stg_server *server, enum stg_topic topic,
                     bool (*filter)(const struct stg_service *service, const struct stg_call *call))
{
    struct stg_call *call;
    int64_t delay_ms = 0;
    LIST_FOREACH (call, &server->waiting[topic], link)
        delay_ms +=
            (topic == STG_TOPIC_PROGRESS || topic == STG_TOPIC_UPLOADS) && LIST_NEXT(call, link);
    LIST_FOREACH (call, &server->waiting[topic], link) {
        if (!call->woken && (!filter || filter(server->setup.service, call))) {
            call->woken = true;
            stg_timer_set(call->timer, delay_ms);
        }
    }
}

struct evbuffer *stg_call_raw_reply(struct stg_call *call, const char *type,
                                    const struct stg_digest *digest)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(call->request);
    struct evbuffer *body = evhttp_request_get_output_buffer(call->request);
    evhttp_remove_header(headers, "Content-Type");
    evhttp_add_header(headers, "Content-Type", type);
    evbuffer_drain(body, evbuffer_get_length(body));
    call->raw = true;
    call->digest = *digest;
    return body;
}

static void set_json_body(struct stg_call *call)
{
    STG_AUTO_FREE char *text = call->reply ? json_dumps(call->reply, JSON_COMPACT) : stg_copy("{}");
    if (!text)
        abort();
    struct stg_digest digest = stg_digest_of(text, call->caller.daemon ? strlen(text) : 0);
    evbuffer_add(stg_call_raw_reply(call, "application/json", &digest), text, strlen(text));
}

void stg_server_set_term(struct stg_server *server, struct stg_term term)
{
    snprintf(server->term, sizeof server->term, "%" PRId64 " %" PRId64, term.number,
             term.last_version);
}

static void answer(struct stg_call *call, int status)
{
    struct evhttp_request *request = call->request;
    if (!call->raw)
        set_json_body(call);
    if (call->caller.daemon) {
        const char *authorization =
            evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
        STG_AUTO_FREE char *subject = stg_format("%s%s", authorization, call->server->term);
        evhttp_add_header(evhttp_request_get_output_headers(request), STG_TERM_HEADER,
                          call->server->term);
        STG_AUTO_FREE char *proof =
            stg_proof_of_reply(call->server->setup.key, subject, status, &call->digest);
        evhttp_add_header(evhttp_request_get_output_headers(request), STG_PROOF_HEADER, proof);
    }
    stg_call_free(call);
    evhttp_send_reply(request, status, status == HTTP_OK ? "OK" : "Refused", NULL);
}

static int status_of(int code)
{
    static const struct {
        int code;
        int status;
    } statuses[] = {
        { EINVAL, 400 },    { EACCES, 403 }, { EPERM, 403 },  { ENOENT, 404 },
        { EEXIST, 409 },    { EBUSY, 409 },  { E2BIG, 413 },  { EHOSTUNREACH, 503 },
        { ETIMEDOUT, 504 }, { ENOSPC, 507 }, { EDQUOT, 507 },
    };
    for (size_t i = 0; i < STG_COUNT(statuses); i++)
        if (statuses[i].code == code)
            return statuses[i].status;
    return HTTP_INTERNAL;
}

void stg_call_fail(struct stg_call *call, const struct stg_error *error)
{
    json_decref(call->reply);
    call->reply = json_pack("{s:o}", "error", stg_json_from_error(error));
    call->raw = false;
    answer(call, status_of(error->code));
}

void stg_call_resume(struct stg_call *call, stg_handler *handler)
{
    struct stg_error error;
    call->handler = handler;
    move_to(call, &call->server->running);
    int rc = call->server->setup.run(call->server->setup.service, call, &error);
    if (rc < 0)
        stg_call_fail(call, &error);
    else if (rc == 0)
        answer(call, HTTP_OK);
}
