/* Control requests, one a line, sent to a real orchestrator in this process:
 *
 *     [person ]METHOD PATH [JSON]
 *
 * It has two nodes, a pinned dataset, and only a directory store, so it reaches no network. ^
 * stands for that store's folder, and <NAME> for the last value that a reply gave for that key.
 * Starting costs more than many requests, so one orchestrator serves several inputs; a finding that
 * does not recur from its file alone depends on those before it. */
#include "../fuzz.h"

#include "service.h"

#include <signal.h>

#define INPUTS_PER_START 100
#define REQUESTS_MAX 8
#define PATIENCE_MS 50 /* for calls that the orchestrator holds */

#define SYNC(node, more)                                                                           \
    "POST /v1/nodes/" node "/sync {'protocol':1,'boot':1,'session':1,'address':'" node ":1',"      \
    "'host':'" node "','rack':'a','room':64,'room_bytes':1073741824,'drives':[{'id':'" node "',"   \
    "'path':'/d','capacity_bytes':1073741824,'used_bytes':0}]," more "}\n"
#define JOIN(node) SYNC(node, "'inventory':'first'") SYNC(node, "'inventory':'done'")

static const struct stg_key key = { { 1 } };

static struct {
    struct stg_service *service;
    struct stg_api *daemon;
    struct stg_api *person;
    json_t *heard;
    unsigned inputs;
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
    assert_int_equal(make_scratch(NULL), 0);
    put_file("^/store/set/a.tar", "a");
    put_file("^/store/set/sub/b.tfrecord", "b");
    put_file("^/store/set/sub/dataset_info.json", "{}");
    put_file("^/store/runs/log.txt", "c");
    STG_AUTO(stg_config_releasep)
    struct stg_config *config =
        config_of("[cluster]\nrun_dir = ^\n[orchestrator]\nstate_dir = ^/state\n"
                  "[slurm]\npoll = 0s\n[store default]\nroot = ^/store\nallow = * ^/store/\n"
                  "[quota *]\nbytes = 1G\n",
                  "");
    struct stg_error err;
    assert_ok(stg_service_start(config, &key, &rig.service, &err));
    rig.daemon = stg_api_new(config, &key);
    rig.person = stg_api_new(config, NULL);
    rig.heard = json_object();
    char opening[] = JOIN("n1") JOIN("n2") "person PUT /v1/datasets/set {'source':'^/set/'}\n"
                                           "person POST /v1/datasets/set/pin";
    for (char *rest = opening; rest;)
        assert_ok(send_line(strsep(&rest, "\n"), 600000, &err));
}

void fuzz_one(char *text, size_t size)
{
    (void)size;
    if (rig.inputs == 0) {
        signal(SIGPIPE, SIG_IGN);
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

static const char *const scripts[] = {
    SYNC("n1", "'users':[{'user':0,'orders':1,'bytes':1}]") SYNC(
        "n1",
        "'reports':[{'id':'<id>','drive':'n1','slots':'1','bytes':1,'order':<order>,"
        "'damaged_stripes':1,'verdict':{'format':'tfrecord','compression':'none',"
        "'samples':2,'fields':{'jpg':2},'counts':{'b.tfrecord':3},'problems':[{"
        "'severity':'error','kind':'k','offset':1,'message':'m','remedy':'r'}]}}]") "GET "
                                                                                    "/v1/datasets/"
                                                                                    "set?readers="
                                                                                    "8\nGET "
                                                                                    "/v1/datasets/"
                                                                                    "set/"
                                                                                    "verdicts?from="
                                                                                    "0",
    SYNC("n2", "'wait_ms':0") SYNC(
        "n2",
        "'reports':[{'id':'<id>','drive':'n2','slots':'0','bytes':0,'order':<order>,"
        "'error':{'code':'ESTALE','cause':'c','remedy':'r'}}]") "GET "
                                                                "/v1/datasets/set/"
                                                                "progress?wait_ms=0\nGET "
                                                                "/v1/datasets/set/shards?from=1",
    JOIN("n3") "GET /v1/nodes\nGET /v1/status\nDELETE /v1/nodes/n3?stopped=1",
    "POST /v1/nodes/n2/drain\nGET /v1/status\nPOST /v1/nodes/n2/resume",
    "GET /v1/namespace?after=0&wait_ms=0\nPOST /v1/views/v1/report {'mount':'/m','reason':'r',"
    "'open':['<uid>'],'used':['<uid>'],'problems':[{'id':'<id>','url':'u','error':{'code':'EIO'}}]"
    "}",
    "person PUT /v1/datasets/b {'source':'^/set/{a,*}.tar','store':'default','stripe_size':65536,"
    "'layout':'whole','copies':2,'format':'raw','share':'public'}\n"
    "person POST /v1/datasets/b@1/stage {'partial':true}\nperson DELETE /v1/datasets/b",
    "person POST /v1/lists {'text':'^/set/a.tar\\n'}\n"
    "person POST /v1/lists {'text':'^/runs/log.txt','list':'<list>'}\n"
    "person PUT /v1/datasets/c {'source':'@l','list':'<list>'}\nPOST /v1/datasets/c/refresh",
    "person PATCH /v1/datasets/set {'layout':'mirrored','copies':1,'share':'group','group':'root',"
    "'owner':'root','format':'webdataset'}\nperson GET /v1/datasets",
    "person POST /v1/datasets/set/pin {'for_ms':1000,'partial':true}\nperson GET /v1/quota\n"
    "POST /v1/datasets/set/verify\nperson POST /v1/datasets/set/unpin {'user':'root'}",
    "person PUT /v1/datasets/set/leases/j {'partial':false}\nPOST /v1/datasets/set/evict\n"
    "person DELETE /v1/datasets/set/leases/j",
    "GET /v1/datasets/set/manifest\nGET /v1/datasets/set@1/placement",
    "POST /v1/jobs/check {'request':'dataset=set','user':7,'group':7}\n"
    "PUT /v1/jobs/12 {'request':'dataset=set wait=1h','user':7,'running':true,'array':11,"
    "'node':'n1'}\nGET /v1/jobs/12?wait_ms=0\nGET /v1/jobs?user=7\nPOST /v1/jobs/12/end "
    "{'node':'n1'}",
};

void fuzz_seeds(void)
{
    EACH (script, scripts)
        fuzz_seed_text(*script);
}
