#include "cli.h"
#include "outputs/report.h"
#include "table.h"

static void add_claims(struct cli_table *table, const json_t *dataset)
{
    const json_t *pins = json_object_get(dataset, "pins");
    size_t jobs = json_array_size(json_object_get(dataset, "leases"));
    STG_AUTO_FREE char *pinned =
        json_array_size(pins) > 1
            ? stg_copy(cli_count_text((int64_t)json_array_size(pins), "pin").text)
            : stg_copy(stg_json_string(json_array_get(pins, 0), "user"));
    cli_table_add(table, "%s%s%s", pinned, pinned[0] && jobs ? ", " : "",
                  jobs ? cli_count_text((int64_t)jobs, "job").text : "");
}

static void print_datasets(const json_t *datasets)
{
    struct cli_table table = {
        .titles = { "NAME", ">VERSION", "STATE", ">FILES", ">SIZE", ">CACHED", "KEPT BY",
                    "SOURCE" },
    };
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        if (cli_is_output(dataset))
            continue;
        cli_table_add(&table, "%s", stg_json_string(dataset, "name"));
        cli_table_add(&table, "%" PRId64, stg_json_int(dataset, "version"));
        cli_table_add(&table, "%s", stg_json_string(dataset, "state"));
        cli_table_add(&table, "%s", cli_number_text(stg_json_int(dataset, "files")).text);
        cli_table_add(&table, "%s", cli_bytes_text(dataset, "bytes").text);
        cli_table_add(
            &table, "%d%%",
            cli_percent(stg_json_int(dataset, "cached_bytes"), stg_json_int(dataset, "bytes")));
        add_claims(&table, dataset);
        cli_table_add(&table, "%s", stg_json_string(dataset, "source"));
    }
    cli_table_finish(&table, stdout);
}

static void print_all(const json_t *datasets)
{
    size_t outputs = 0;
    for (size_t i = 0; i < json_array_size(datasets); i++)
        outputs += cli_is_output(json_array_get(datasets, i));
    bool others = outputs < json_array_size(datasets);
    if (others)
        print_datasets(datasets);
    if (others && outputs > 0)
        putchar('\n');
    if (outputs > 0)
        cli_outputs_print(datasets);
}

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *datasets = NULL;
    int rc = cli_get(cli, "/v1/datasets", &datasets, err);
    if (rc < 0)
        return rc;
    if (cli->json)
        cli_print_json(datasets);
    else if (json_array_size(datasets) > 0)
        print_all(datasets);
    else
        cli_note("no datasets yet; `shardstage pin NAME s3://BUCKET/PREFIX/` stages one");
    return 0;
}

const struct cli_command cli_command_ls = {
    .name = "ls",
    .summary = "List the datasets and outputs that you may read",
    .run = run,
};
