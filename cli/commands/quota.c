#include "cli.h"
#include "table.h"

static bool has(const json_t *quota, const char *key)
{
    return json_is_integer(json_object_get(quota, key));
}

static void add_left(struct cli_table *table, const json_t *quota)
{
    int64_t left_bytes = stg_json_int(quota, "limit_bytes") - stg_json_int(quota, "used_bytes");
    if (!has(quota, "limit_bytes") || !has(quota, "used_bytes"))
        cli_table_add(table, "%s", "");
    else
        cli_table_add(table, "%s%s", stg_size_text((uint64_t)imaxabs(left_bytes)).text,
                      left_bytes < 0 ? " over" : "");
}

static void print_quotas(const json_t *quotas)
{
    struct cli_table table = { .titles = { "QUOTA", ">USED", ">LIMIT", ">LEFT", ">LONGEST PIN" } };
    for (size_t i = 0; i < json_array_size(quotas); i++) {
        const json_t *quota = json_array_get(quotas, i);
        cli_table_add(&table, "%s", stg_json_string(quota, "name"));
        cli_table_add(&table, "%s",
                      has(quota, "used_bytes") ? cli_bytes_text(quota, "used_bytes").text : "");
        cli_table_add(&table, "%s",
                      has(quota, "limit_bytes") ? cli_bytes_text(quota, "limit_bytes").text
                                                : "unlimited");
        add_left(&table, quota);
        cli_table_add(&table, "%s",
                      has(quota, "max_pin_ms")
                          ? stg_duration_text(stg_json_int(quota, "max_pin_ms")).text
                          : "unlimited");
    }
    cli_table_finish(&table, stdout);
}

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *quotas = NULL;
    int rc = cli_get(cli, "/v1/quota", &quotas, err);
    if (rc == 0)
        (cli->json ? cli_print_json : print_quotas)(quotas);
    return rc;
}

const struct cli_command cli_command_quota = {
    .name = "quota",
    .summary = "Show how much you and your groups have pinned, and may pin",
    .details = "Pins, the leases of `run` and what outputs have yet to upload count, with their "
               "copies; the datasets of Slurm jobs do not. An "
               "administrator sees every quota.",
    .run = run,
};
