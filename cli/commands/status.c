#include "cli.h"
#include "commands/nodes.h"
#include "meter.h"
#include "outputs/report.h"
#include "table.h"

#include "shardstage/system.h"

#include <signal.h>

enum {
    WATCH_MS = 1000,
    METERS = 32,   /* staging versions whose rate is followed */
    ROWS_MAX = 16, /* of nodes or mounts; a larger cluster is summed up */
};

/* Rates come from successive looks, so only --watch shows them. */
struct meters {
    struct cli_ref_text titles[METERS];
    struct cli_meter meters[METERS];
};

static struct cli_meter *meter_for(struct meters *meters, const struct cli_ref_text *title)
{
    size_t oldest = 0;
    for (size_t i = 0; i < METERS; i++) {
        if (strcmp(meters->titles[i].text, title->text) == 0)
            return &meters->meters[i];
        if (meters->meters[i].latest.at_ms < meters->meters[oldest].latest.at_ms)
            oldest = i;
    }
    meters->titles[oldest] = *title;
    meters->meters[oldest] = (struct cli_meter){ 0 };
    return &meters->meters[oldest];
}

static void print_staging(const json_t *staging, struct meters *meters)
{
    for (size_t i = 0; i < json_array_size(staging); i++) {
        const json_t *progress = json_array_get(staging, i);
        struct cli_ref_text title = cli_title(progress);
        struct cli_meter *meter = meter_for(meters, &title);
        const char *obstacle = stg_json_string(progress, "waiting_for");
        cli_meter_update(meter, stg_now_ms(), stg_json_int(progress, "staged_bytes"),
                         stg_json_int(progress, "reserved_bytes"), obstacle[0]);
        STG_AUTO_FREE char *remark =
            stg_format("%s%s", obstacle[0] ? "waiting for " : "", obstacle);
        STG_AUTO_FREE char *line = cli_meter_line(meter, title.text, remark, 0);
        cli_field(i == 0 ? "staging" : "", "%s", line);
    }
    if (json_array_size(staging) == 0)
        cli_field("staging", "nothing");
}

static void print_views(const json_t *views)
{
    size_t count = json_array_size(views);
    if (count > 0 && count <= ROWS_MAX) {
        struct cli_table table = { .titles = { "HOST", "MOUNT", "LOCAL READS" } };
        for (size_t i = 0; i < count; i++) {
            const json_t *view = json_array_get(views, i);
            const char *reason = stg_json_string(view, "reason");
            cli_table_add(&table, "%s", stg_json_string(view, "name"));
            cli_table_add(&table, "%s", stg_json_string(view, "mount"));
            cli_table_add(&table, "%s%s%s",
                          stg_json_bool(view, "passthrough") ? "passthrough" : "copied",
                          reason[0] ? ": " : "", reason);
        }
        putchar('\n');
        cli_table_finish(&table, stdout);
    }
}

static json_t *nodes_not_up(const json_t *nodes)
{
    json_t *found = json_array();
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (strcmp(stg_json_string(json_array_get(nodes, i), "state"), "up") != 0)
            json_array_append(found, json_array_get(nodes, i));
    return found;
}

static void print_status(const json_t *status, struct meters *meters)
{
    const json_t *nodes = json_object_get(status, "nodes");
    const json_t *views = json_object_get(status, "views");
    STG_AUTO_JSON json_t *ailing = nodes_not_up(nodes);
    cli_say("Shardstage %s", stg_json_string(status, "version"));
    cli_field("cache", "%s used and %s reserved, of %s", cli_bytes_text(status, "used_bytes").text,
              cli_bytes_text(status, "reserved_bytes").text,
              cli_bytes_text(status, "capacity_bytes").text);
    if (stg_json_int(status, "unknown_bytes") > 0)
        cli_field("", "the catalog does not know %s of it; `shardstage catalog prune` frees it",
                  cli_bytes_text(status, "unknown_bytes").text);
    cli_field("nodes", "%zu of %zu up", json_array_size(nodes) - json_array_size(ailing),
              json_array_size(nodes));
    cli_field("mounts", "%zu", json_array_size(views));
    cli_field("datasets", "%" PRId64, stg_json_int(status, "datasets"));
    print_staging(json_object_get(status, "staging"), meters);
    cli_uploads_print(json_object_get(status, "outputs"));
    const json_t *listed = json_array_size(nodes) > ROWS_MAX ? ailing : nodes;
    if (json_array_size(listed) > 0) {
        putchar('\n');
        cli_nodes_print(listed);
    }
    print_views(views);
}

/* An orchestrator that is away is shown as such, since that is what one is watching for. */
static int print_frame(struct cli *cli, struct meters *meters, struct stg_error *err)
{
    STG_AUTO_JSON json_t *status = NULL;
    int rc = cli_get(cli, "/v1/status", &status, err);
    if (rc < 0 && rc != -EHOSTUNREACH && rc != -ETIMEDOUT)
        return rc;
    if (!cli->json && isatty(STDOUT_FILENO))
        fputs("\033[H\033[2J", stdout);
    if (rc < 0)
        cli_note("%s", err->cause);
    else if (cli->json)
        json_dumpf(status, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    else
        print_status(status, meters);
    if (rc == 0)
        putchar('\n');
    return fflush(stdout) == 0 ? 0 : stg_fail(err, errno, NULL, "cannot write the status: %m");
}

static int watch(struct cli *cli, struct meters *meters, struct stg_error *err)
{
    cli_catch(SIGINT);
    int rc = cli_connect(cli, err);
    while (rc == 0 && !cli_interrupted()) {
        rc = print_frame(cli, meters, err);
        if (rc == 0)
            usleep(WATCH_MS * 1000); /* a signal cuts it short */
    }
    return cli_interrupted() ? 0 : rc;
}

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_FREE struct meters *meters = stg_alloc(1, sizeof *meters);
    if (cli_args_has(&cli->args, "watch"))
        return watch(cli, meters, err);
    STG_AUTO_JSON json_t *status = NULL;
    int rc = cli_get(cli, "/v1/status", &status, err);
    if (rc == 0 && cli->json)
        cli_print_json(status);
    else if (rc == 0)
        print_status(status, meters);
    return rc;
}

const struct cli_command cli_command_status = {
    .name = "status",
    .summary = "Show space, staging, uploads, nodes and mounts",
    .options =
        (const struct cli_option[]){
            { "watch", NULL, "show it again every second, until Ctrl-C", false },
            { 0 },
        },
    .run = run,
};
