#include "commands/nodes.h"

#include "cli.h"
#include "table.h"

static bool has_failed(const json_t *drive)
{
    return stg_json_string(drive, "error")[0] != '\0';
}

static void add_drives(struct cli_table *table, const json_t *drives)
{
    size_t working = 0;
    for (size_t i = 0; i < json_array_size(drives); i++)
        working += !has_failed(json_array_get(drives, i));
    if (working == json_array_size(drives))
        cli_table_add(table, "%zu", working);
    else
        cli_table_add(table, "%zu of %zu", working, json_array_size(drives));
}

static void add_scrub(struct cli_table *table, const json_t *drives)
{
    int64_t checked_bytes = 0;
    int64_t used_bytes = 0;
    const char *oldest = NULL;
    for (size_t i = 0; i < json_array_size(drives); i++) {
        const json_t *drive = json_array_get(drives, i);
        const json_t *scrub = json_object_get(drive, "scrub");
        const char *finished = stg_json_string(scrub, "finished");
        if (has_failed(drive))
            continue;
        if (!oldest || strcmp(finished, oldest) < 0)
            oldest = finished;
        if (stg_json_bool(scrub, "running")) {
            checked_bytes += stg_json_int(scrub, "checked_bytes");
            used_bytes += stg_json_int(drive, "used_bytes");
        }
    }
    if (used_bytes > 0)
        cli_table_add(table, "%d%%", cli_percent(STG_MIN(checked_bytes, used_bytes), used_bytes));
    else
        cli_table_add(table, "%.10s", oldest ? oldest : ""); /* the date */
}

static void print_unflushed(const json_t *node)
{
    const char *name = stg_json_string(node, "name");
    if (stg_json_int(node, "unflushed_bytes") <= 0)
        return;
    /* Another node may have uploaded its copy since. */
    if (strcmp(stg_json_string(node, "state"), "down") == 0)
        cli_say("%s: held %s that was not uploaded at its last call; `shardstage ls` shows what "
                "still waits",
                name, cli_bytes_text(node, "unflushed_bytes").text);
    else
        cli_say("%s: holds %s that is not uploaded yet", name,
                cli_bytes_text(node, "unflushed_bytes").text);
}

static void print_remarks(const json_t *node)
{
    print_unflushed(node);
    const json_t *drives = json_object_get(node, "drives");
    for (size_t i = 0; i < json_array_size(drives); i++) {
        const json_t *drive = json_array_get(drives, i);
        int64_t damaged = stg_json_int(json_object_get(drive, "scrub"), "damaged_stripes");
        if (damaged > 0)
            cli_say("%s: drive %s has had %s", stg_json_string(node, "name"),
                    stg_json_string(drive, "path"), cli_count_text(damaged, "damaged stripe").text);
        if (has_failed(drive))
            cli_say("%s: drive %s has failed: %s", stg_json_string(node, "name"),
                    stg_json_string(drive, "path"), stg_json_string(drive, "error"));
    }
}

void cli_nodes_print(const json_t *nodes)
{
    struct cli_table table = {
        .titles = { "NODE", "STATE", ">USED", ">CAPACITY", ">FULL", ">DRIVES", "SCRUB", "RACK",
                    "I/O", "ADDRESS" },
    };
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        int64_t used_bytes = stg_json_int(node, "used_bytes");
        cli_table_add(&table, "%s", stg_json_string(node, "name"));
        cli_table_add(&table, "%s", stg_json_string(node, "state"));
        cli_table_add(&table, "%s", cli_bytes_text(node, "used_bytes").text);
        cli_table_add(&table, "%s", cli_bytes_text(node, "capacity_bytes").text);
        cli_table_add(&table, "%d%%",
                      used_bytes ? cli_percent(used_bytes, stg_json_int(node, "capacity_bytes"))
                                 : 0);
        add_drives(&table, json_object_get(node, "drives"));
        add_scrub(&table, json_object_get(node, "drives"));
        cli_table_add(&table, "%s", stg_json_string(node, "rack"));
        cli_table_add(&table, "%s", stg_json_string(node, "io"));
        cli_table_add(&table, "%s", stg_json_string(node, "address"));
    }
    cli_table_finish(&table, stdout);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        print_remarks(json_array_get(nodes, i));
}

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *nodes = NULL;
    int rc = cli_get(cli, "/v1/nodes", &nodes, err);
    if (rc == 0 && !cli->json && json_array_size(nodes) == 0)
        cli_note("no cache node has joined yet");
    else if (rc == 0)
        (cli->json ? cli_print_json : cli_nodes_print)(nodes);
    return rc;
}

const struct cli_command cli_command_nodes = {
    .name = "nodes",
    .summary = "List the cache nodes",
    .run = run,
};
