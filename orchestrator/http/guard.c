#include "http/guard.h"

#include "shardstage/log.h"
#include "shardstage/scope.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <search.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define STRANGERS_MAX 2048 /* connections that have not yet said who they are */
#define CONFINED_MAX 256
#define CONNECTIONS_MAX 16384
#define PENDING_BYTES_MAX (128 * STG_MIB)
/* From a request's first byte, or from the connection's start, to its last. */
#define REQUEST_S 10

struct connection {
    struct bufferevent *stream; /* the key */
    struct stg_guard *guard;
    struct evhttp_connection *http; /* NULL until it is adopted */
    struct event *timer;
    struct evbuffer_cb_entry *watch;
    size_t pending_bytes; /* of a request that is not whole */
    bool known;
    bool cut;
    TAILQ_ENTRY(connection) link;
};

struct stg_guard {
    void *by_stream;
    TAILQ_HEAD(, connection) all; /* the oldest first */
    size_t count;                 /* this and strangers leave out those that have been cut */
    size_t strangers;
    size_t pending_bytes;
    bool confined;
    struct stg_log_limit log;
};

static const struct timeval request_time = { .tv_sec = REQUEST_S };

/* Without a descriptor to spare, neither a refusal nor the catalog could be written. */
static size_t connections_max(void)
{
    struct rlimit files = { .rlim_cur = RLIM_INFINITY };
    getrlimit(RLIMIT_NOFILE, &files);
    return STG_MIN(files.rlim_cur - STG_MIN(files.rlim_cur / 4, 1024U), (rlim_t)CONNECTIONS_MAX);
}

static int compare_streams(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct connection *)left)->stream;
    uintptr_t b = (uintptr_t)((const struct connection *)right)->stream;
    return (a > b) - (a < b);
}

static void log_closing(struct connection *connection, const char *reason)
{
    char *address = NULL;
    ev_uint16_t port = 0;
    if (connection->http)
        evhttp_connection_get_peer(connection->http, &address, &port);
    stg_log_limited(&connection->guard->log, "closed a connection from %s: %s",
                    address && port ? address : "this host", reason);
}

static void clear_pending(struct connection *connection)
{
    connection->guard->pending_bytes -= connection->pending_bytes;
    connection->pending_bytes = 0;
}

static void uncount(struct connection *connection)
{
    connection->guard->count -= !connection->cut;
    connection->guard->strangers -= !connection->cut && !connection->known;
}

/* libevent then sees the end of the stream, and frees the connection in its own way. */
static void cut(struct connection *connection, const char *reason)
{
    if (!connection->cut)
        log_closing(connection, reason);
    uncount(connection);
    connection->cut = true;
    clear_pending(connection);
    shutdown(bufferevent_getfd(connection->stream), SHUT_RDWR);
}

static void forget(struct connection *connection)
{
    struct stg_guard *guard = connection->guard;
    clear_pending(connection);
    tdelete(connection, &guard->by_stream, compare_streams);
    TAILQ_REMOVE(&guard->all, connection, link);
    uncount(connection);
    evbuffer_remove_cb_entry(bufferevent_get_input(connection->stream), connection->watch);
    bufferevent_decref(connection->stream);
    event_free(connection->timer);
    free(connection);
}

static void on_close(struct evhttp_connection *http, void *context)
{
    (void)http;
    struct connection *connection = context;
    if (connection->pending_bytes > 0)
        log_closing(connection, "its request was malformed, too large or unfinished");
    forget(connection);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    (void)input;
    struct connection *connection = context;
    if (change->n_added == 0 || connection->cut)
        return;
    if (connection->pending_bytes == 0 && connection->known)
        evtimer_add(connection->timer, &request_time);
    connection->pending_bytes += change->n_added;
    connection->guard->pending_bytes += change->n_added;
    /* Heartbeats and commands are small, and get through whatever others are sending. */
    if (connection->guard->pending_bytes > PENDING_BYTES_MAX &&
        connection->pending_bytes > 16 * STG_KIB)
        cut(connection, "too many large requests are arriving at once");
}

static void cut_oldest_stranger(struct stg_guard *guard)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &guard->all, link) {
        if (!connection->known && !connection->cut) {
            cut(connection, "there are too many connections");
            return;
        }
    }
}

/* evhttp makes its connection after asking for the stream, and leaves it as the stream's
 * argument. This runs before the loop polls the new socket. */
static void adopt(struct connection *connection)
{
    void *http = NULL;
    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &http);
    if (!http) {
        forget(connection);
        return;
    }
    connection->http = http;
    evhttp_connection_set_closecb(http, on_close, connection);
    evtimer_add(connection->timer, &request_time);
    size_t most = connections_max();
    size_t most_strangers = STG_MIN(most / 2, (size_t)STRANGERS_MAX);
    if (connection->guard->confined)
        most_strangers = STG_MIN(most / 12, (size_t)CONFINED_MAX);
    if (connection->guard->strangers > most_strangers || connection->guard->count > most)
        cut_oldest_stranger(connection->guard);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *connection = context;
    if (connection->http)
        cut(connection, "it sent no whole request in time");
    else
        adopt(connection);
}

static struct bufferevent *on_accept(struct event_base *base, void *context)
{
    struct stg_guard *guard = context;
    struct connection *connection = stg_alloc(1, sizeof *connection);
    connection->guard = guard;
    connection->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    connection->timer = evtimer_new(base, on_timer, connection);
    if (!connection->stream || !connection->timer ||
        !tsearch(connection, &guard->by_stream, compare_streams))
        abort();
    bufferevent_incref(connection->stream);
    connection->watch =
        evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection);
    TAILQ_INSERT_TAIL(&guard->all, connection, link);
    guard->count++;
    guard->strangers++;
    event_active(connection->timer, EV_TIMEOUT, 0);
    return connection->stream;
}

struct stg_guard *stg_guard_new(struct evhttp *http)
{
    struct stg_guard *guard = stg_alloc(1, sizeof *guard);
    TAILQ_INIT(&guard->all);
    evhttp_set_bevcb(http, on_accept, guard);
    return guard;
}

void stg_guard_confine(struct stg_guard *guard)
{
    guard->confined = true;
}

void stg_guard_free(struct stg_guard *guard)
{
    while (guard && !TAILQ_EMPTY(&guard->all))
        forget(TAILQ_FIRST(&guard->all));
    free(guard);
}

static struct connection *find(struct stg_guard *guard, struct evhttp_request *request)
{
    const struct connection key = { .stream = evhttp_connection_get_bufferevent(
                                        evhttp_request_get_connection(request)) };
    struct connection **found = tfind(&key, &guard->by_stream, compare_streams);
    return found && (*found)->http ? *found : NULL;
}

int stg_guard_check_room(struct stg_guard *guard, struct evhttp_request *request,
                         struct stg_error *err)
{
    const struct connection *connection = find(guard, request);
    size_t most = connections_max() / 4 * 3;
    if (!connection || connection->known || guard->count - guard->strangers < most)
        return 0;
    return stg_fail(err, EHOSTUNREACH, "try again when fewer commands are running",
                    "the orchestrator has %zu connections, which is its limit", most);
}

void stg_guard_note(struct stg_guard *guard, struct evhttp_request *request, const char *refusal)
{
    struct connection *connection = find(guard, request);
    if (!connection)
        return;
    clear_pending(connection);
    if (refusal) {
        log_closing(connection, refusal);
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
        return;
    }
    if (guard->confined)
        return;
    evtimer_del(connection->timer);
    guard->strangers -= !connection->cut && !connection->known;
    connection->known = true;
}
