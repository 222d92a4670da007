/* Control requests, one a line, sent to a real orchestrator in this process:
 *
 *     [person ]METHOD PATH [JSON]
 *
 * It has two nodes, a pinned dataset, an output, and only a directory store, so it reaches no
 * network. ^ stands for that store's folder, # for a new token, and <NAME> for the last value that
 * a reply gave for that key. Starting costs more than many requests, so one orchestrator serves
 * several inputs; a finding that does not recur from its file alone depends on those before it. */
#include "../fuzz.h"

#include "control_scripts.h"
#include "service.h"

#include <signal.h>

#define INPUTS_PER_START 100
#define REQUESTS_MAX 8
#define PATIENCE_MS 50 /* for calls that the orchestrator holds */

static const struct stg_key key = { { 1 } };

static struct {
    struct stg_service *service;
    struct stg_api *daemon;
    struct stg_api *person;
    json_t *heard;
    unsigned inputs;
    unsigned tokens;
} rig;

static void remember(json_t *reply)
{
    const char *name;
    json_t *value;
    json_object_foreach (reply, name, value) {
        if (json_is_string(value) || json_is_integer(value))
            json_object_set(rig.heard, name, value);
        remember(json_is_array(value) ? json_array_get(value, 0) : value);
    }
}

static char *fill_in(const char *line)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (; *line; line++) {
        size_t length = strcspn(line, ">");
        bool is_name = *line == '<' && line[length];
        const json_t *value = is_name ? json_object_getn(rig.heard, line + 1, length - 1) : NULL;
        if (json_is_string(value))
            fputs(json_string_value(value), out);
        else if (value)
            fprintf(out, "%lld", json_integer_value(value));
        else if (*line == '#')
            fprintf(out, "%032x", ++rig.tokens);
        else if (*line == '^')
            fputs(here("^/store"), out);
        else
            fputc(*line == '\'' ? '"' : *line, out);
        line += value ? length : 0;
    }
    fclose(out);
    return text;
}

static int send_line(const char *line, int64_t timeout_ms, struct stg_error *err)
{
    static const char *const methods[] = { "GET", "PUT", "POST", "PATCH", "DELETE" };
    bool person = stg_starts_with(line, "person ");
    STG_AUTO_FREE char *text = fill_in(line + (person ? strlen("person ") : 0));
    char *rest = text;
    const char *method = strsep(&rest, " ");
    const char *path = strsep(&rest, " ");
    STG_AUTO_JSON json_t *body = rest ? json_loads(rest, 0, NULL) : NULL;
    STG_AUTO_JSON json_t *reply = NULL;
    bool known = false;
    EACH (name, methods)
        known |= strcmp(*name, method) == 0;
    if (!known || !path || *path != '/' || (rest && !body))
        return stg_fail(err, EINVAL, NULL, "this is no request: %s", line);
    int rc =
        stg_api_call(person ? rig.person : rig.daemon, method, path, body, timeout_ms, &reply, err);
    remember(reply);
    return rc;
}

static void insist_on(const char *script)
{
    STG_AUTO_FREE char *copy = stg_copy(script);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct stg_error err;
        if (send_line(line, 600000, &err) < 0)
            stop_test("%s: %s", line, err.cause);
    }
}

static void stop(void)
{
    stg_api_free(rig.daemon);
    stg_api_free(rig.person);
    stg_service_stop(rig.service);
    json_decref(rig.heard);
    remove_scratch(NULL);
}

static void start(void)
{
    signal(SIGPIPE, SIG_IGN);
    setenv("TMPDIR", "/dev/shm", 1); /* the catalog syncs at most requests */
    assert_int_equal(make_scratch(NULL), 0);
    put_file("^/store/set/a.tar", "a");
    put_file("^/store/set/sub/b.tfrecord", "b");
    put_file("^/store/set/sub/dataset_info.json", "{}");
    put_file("^/store/runs/log.txt", "c");
    STG_AUTO(stg_config_releasep)
    struct stg_config *config = config_of(
        "[cluster]\nrun_dir = ^\n[orchestrator]\nstate_dir = ^/state\noutput_settle = 0s\n"
        "node_timeout = 1h\ndashboard_listen = 127.0.0.1:0\n"
        "[slurm]\npoll = 0s\n[store default]\nroot = ^/store\nallow = * ^/store/\n"
        "allow_write = * ^/store/\n"
        "[quota *]\nbytes = 1G\n",
        "");
    struct stg_error err;
    assert_ok(stg_service_start(config, &key, &rig.service, &err));
    rig.daemon = stg_api_new(config, &key);
    rig.person = stg_api_new(config, NULL);
    rig.heard = json_object();
    insist_on(opening);
    json_object_set(rig.heard, "output", json_object_get(rig.heard, "id"));
}

void fuzz_one(char *text, size_t size)
{
    (void)size;
    if (rig.inputs == 0) {
        start();
        atexit(stop);
    } else if (rig.inputs % INPUTS_PER_START == 0) {
        stop();
        start();
    }
    rig.inputs++;
    for (int sent = 0; text && sent < REQUESTS_MAX; sent++) {
        struct stg_error err;
        int rc = send_line(strsep(&text, "\n"), PATIENCE_MS, &err);
        if (!fuzz_accepted(rc, &err) && stg_starts_with(err.cause, here("cannot use ^/state")))
            stop_test("a request broke a statement: %s", err.cause);
    }
}

void fuzz_seeds(void)
{
    start();
    EACH (script, scripts)
        insist_on(*script);
    stop();
    EACH (script, scripts)
        fuzz_seed_text(*script);
    /* These wait for nodes, are refused, or have no JSON for an answer. */
    fuzz_seed_text(
        "person POST /v1/datasets/set/unpin\nPOST /v1/datasets/set/evict\nDELETE /v1/datasets/b");
    fuzz_seed_text(
        "POST /v1/datasets/runs/evict\nDELETE /v1/datasets/runs\nDELETE /v1/nodes/n1?force=1");
    fuzz_seed_text("GET /v1/datasets/set/manifest\nGET /v1/datasets/set@1/placement");
    fuzz_seed_text("POST /v1/catalog/prune\nPOST /v1/catalog/restore");
}
