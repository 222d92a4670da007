#include "cli.h"

static const char *const verbs[] = { "drain", "resume", "remove", NULL };

/* In the order of verbs. */
static const struct action {
    const char *method;
    const char *path;
    const char *outcome;
} actions[] = {
    { "POST", "/drain",
      "is moving its data to other nodes; `shardstage nodes` shows when it is drained" },
    { "POST", "/resume", "is back in service" },
    { "DELETE", "", "is forgotten" },
};

static int run(struct cli *cli, struct stg_error *err)
{
    int verb = cli_choose("action", cli->args.operands[0], verbs, err);
    if (verb < 0)
        return verb;
    const char *node = cli->args.operands[1];
    if (!stg_label_valid(node))
        return stg_fail(err, EINVAL, "`shardstage nodes` lists them", "'%s' is not a node's name",
                        node);
    STG_AUTO_FREE char *path = stg_format("/v1/nodes/%s%s", node, actions[verb].path);
    STG_AUTO_JSON json_t *reply = NULL;
    struct cli_request request = {
        .method = actions[verb].method,
        .path = path,
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
    };
    int rc = cli_call(cli, &request, &reply, err);
    if (rc == 0 && cli->json)
        cli_print_json(reply);
    else if (rc == 0)
        cli_say("%s %s", node, actions[verb].outcome);
    return rc;
}

const struct cli_command cli_command_node = {
    .name = "node",
    .operands = "drain|resume|remove NODE",
    .summary = "Take a cache node out of service, or put it back",
    .details = "drain moves its data to other nodes in the background, while jobs read on. resume "
               "puts it back in service. remove forgets a node that is drained or down.",
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
