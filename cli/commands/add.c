#include "dataset.h"
#include "outputs/report.h"

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *dataset = NULL;
    int rc = cli_dataset_add(cli, &dataset, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *size = cli_dataset_size_text(dataset);
    if (cli->json)
        cli_print_json(dataset);
    else if (stg_json_bool(dataset, "created") && cli_is_output(dataset))
        cli_say("added the output %s, which holds %s; write to %s/%s", cli_title(dataset).text,
                size, cli->config->view.mount, cli_title(dataset).text);
    else if (stg_json_bool(dataset, "created"))
        cli_say("added %s: %s", cli_title(dataset).text, size);
    else
        cli_say("%s exists already: %s; `shardstage refresh %s` lists it again",
                cli_title(dataset).text, size, stg_json_string(dataset, "name"));
    return 0;
}

const struct cli_command cli_command_add = {
    .name = "add",
    .operands = "NAME SOURCE",
    .summary = "List a source and record it as a dataset, copying nothing",
    .details =
        "The dataset is readable at once, from the store. SOURCE is s3://bucket/prefix/, one "
        "object, a folder, @FILE with one URL a line, or a pattern in quotes: {000..999}, "
        "{a,b}, * or name@1024.\n\n"
        "With --output, SOURCE is a prefix or folder, which may be empty. What is written to the "
        "mount goes to the cache first, and from there to SOURCE in the background.",
    .options =
        (const struct cli_option[]){
            { "output", NULL, "make it writable, for checkpoints", false },
            { 0 },
        },
    .shared_options = cli_add_options,
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
