#include "version.h"

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *dataset = NULL;
    STG_AUTO_FREE char *path = NULL;
    int rc = cli_get_operand(cli, &dataset, err);
    if (rc == 0)
        rc = cli_version_path(cli, dataset, &path, err);
    if (rc < 0)
        return rc;
    STG_AUTO_JSON json_t *result =
        json_pack("{s:O?, s:O?, s:o}", "name", json_object_get(dataset, "name"), "version",
                  json_object_get(dataset, "version"), "path", stg_json_from_text(path));
    if (cli->json)
        cli_print_json(result);
    else
        cli_print_path(path);
    return 0;
}

const struct cli_command cli_command_path = {
    .name = "path",
    .operands = "NAME",
    .summary = "Print the folder that holds a dataset's files",
    .details = "The path names one version, so what is read through it never changes. An output "
               "has one path, to be written to.\n\n"
               "--direct gives disk speed without root. It needs a pin and the one node of a plain "
               "`up`, and is the default where FUSE is missing.",
    .options = (const struct cli_option[]){ CLI_OPTION_DIRECT, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
