#include "http/guard.h"
#include "http/replays.h"
#include "http/state.h"

#include "shardstage/net.h"
#include "shardstage/text.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#define IDLE_S 60
#define HEADERS_BYTES_MAX 16384

STG_DEFINE_AUTO(struct stg_server *, stg_server_free)

static const struct {
    enum evhttp_cmd_type type;
    const char *name;
} methods[] = {
    { EVHTTP_REQ_GET, "GET" },     { EVHTTP_REQ_POST, "POST" },     { EVHTTP_REQ_PUT, "PUT" },
    { EVHTTP_REQ_PATCH, "PATCH" }, { EVHTTP_REQ_DELETE, "DELETE" },
};

static const char *method_of(const struct evhttp_request *request)
{
    for (size_t i = 0; i < STG_COUNT(methods); i++)
        if (methods[i].type == evhttp_request_get_command(request))
            return methods[i].name;
    return "";
}

static bool match(const char *pattern, const char *path, char **parts)
{
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;
        if (length == 0)
            return false;
        if (*pattern == '*' && parts) {
            STG_AUTO_FREE char *part = stg_format("%.*s", (int)length, path);
            if (!(*parts++ = stg_percent_decode(part)))
                return false;
        }
        path += length;
    }
    return *path == '\0';
}

static int find_route(struct stg_call *call, const char *method, struct stg_error *err)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(call->request));
    path = path ? path : "";
    for (const struct stg_route *route = call->server->setup.routes; route->method; route++) {
        if (strcmp(route->method, method) != 0 || !match(route->pattern, path, NULL))
            continue;
        call->route = route;
        if (!match(route->pattern, path, call->parts))
            return stg_fail(err, EINVAL, NULL, "the path %s has a malformed escape", path);
        return 0;
    }
    return stg_fail(err, ENOENT, "docs/api.md lists the routes", "there is no route %s %s", method,
                    path);
}

static int parse_body(struct stg_call *call, const char *body, size_t size, struct stg_error *err)
{
    if (!stg_json_is_modest(body, size))
        return stg_fail(err, E2BIG, "send less at a time", "the request has more than %d values",
                        STG_JSON_VALUES_MAX);
    json_error_t problem;
    call->body = size > 0 ? json_loadb(body, size, 0, &problem) : json_object();
    if (!json_is_object(call->body))
        return stg_fail(err, EINVAL, "send a JSON object", "the request's body is malformed: %s",
                        call->body ? "it is an array" : problem.text);
    return 0;
}

static int admit(struct stg_call *call, struct stg_error *err)
{
    struct stg_server *server = call->server;
    struct evbuffer *input = evhttp_request_get_input_buffer(call->request);
    const char *method = method_of(call->request);
    size_t size = evbuffer_get_length(input);
    const char *body = (const char *)evbuffer_pullup(input, -1);
    int rc = stg_identify(call, method, body, size, err);
    if (rc == 0 && !call->caller.daemon)
        rc = stg_guard_check_room(server->guard, call->request, err);
    stg_guard_note(server->guard, call->request, rc < 0 ? err->cause : NULL);
    if (rc < 0)
        return rc;
    if (find_route(call, method, err) < 0 || parse_body(call, body, size, err) < 0)
        return -err->code;
    evbuffer_drain(input, size);
    return 0;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct stg_call *call = stg_call_new(context, request);
    struct stg_error error;
    if (admit(call, &error) < 0)
        stg_call_fail(call, &error);
    else
        stg_call_resume(call, call->route->handler);
}

static int listen_on(struct stg_server *server, const char *address, struct stg_error *err)
{
    int fd = stg_listen(address, err);
    if (fd < 0)
        return fd;
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* connections inherit it */
    /* Not evhttp_accept_socket, which would shorten the backlog to 128. */
    struct evconnlistener *listener = evconnlistener_new(
        server->setup.base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    if (!listener || !evhttp_bind_listener(server->http, listener))
        abort();
    return 0;
}

int stg_server_start(const struct stg_server_setup *setup, struct stg_server **out,
                     struct stg_error *err)
{
    STG_AUTO(stg_server_freep) struct stg_server *server = stg_alloc(1, sizeof *server);
    server->setup = *setup;
    server->config = stg_config_hold(setup->config);
    server->replays = stg_replays_new(2 * STG_PROOF_WINDOW_MS);
    server->http = evhttp_new(setup->base);
    if (!server->http)
        abort();
    server->guard = stg_guard_new(server->http);
    ev_uint16_t allowed = 0;
    for (size_t i = 0; i < STG_COUNT(methods); i++)
        allowed |= methods[i].type;
    evhttp_set_allowed_methods(server->http, allowed);
    evhttp_set_max_body_size(server->http, STG_API_BODY_MAX);
    evhttp_set_max_headers_size(server->http, HEADERS_BYTES_MAX);
    evhttp_set_timeout(server->http, IDLE_S);
    evhttp_set_gencb(server->http, on_request, server);

    const struct stg_config *config = server->config;
    const char *address =
        config->orchestrator.listen ? config->orchestrator.listen : config->cluster.orchestrator;
    if (address && listen_on(server, address, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *socket_path = stg_config_orchestrator_socket(config);
    if (listen_on(server, socket_path, err) < 0)
        return -err->code;
    server->socket_path = STG_TAKE(socket_path);
    *out = STG_TAKE(server);
    return 0;
}

static void drop_calls(struct stg_calls *calls)
{
    for (struct stg_call *call = LIST_FIRST(calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        /* A request whose client has gone belongs to no connection, which would free it. */
        if (!evhttp_request_get_connection(call->request))
            evhttp_request_free(call->request);
        stg_call_free(call);
    }
}

void stg_server_free(struct stg_server *server)
{
    if (!server)
        return;
    if (server->socket_path)
        unlink(server->socket_path);
    drop_calls(&server->running);
    for (size_t i = 0; i < STG_TOPICS; i++)
        drop_calls(&server->waiting[i]);
    evhttp_free(server->http);
    stg_guard_free(server->guard);
    stg_replays_free(server->replays);
    stg_config_release(server->config);
    free(server->socket_path);
    free(server);
}
