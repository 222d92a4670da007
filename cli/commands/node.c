#include "cli.h"

enum { DRAIN, RESUME, REMOVE };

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

static void say_waiting(struct cli *cli, const char *name)
{
    STG_AUTO_JSON json_t *nodes = NULL;
    struct stg_error ignored;
    cli_get(cli, "/v1/nodes", &nodes, &ignored);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (strcmp(stg_json_string(node, "name"), name) == 0 &&
            stg_json_int(node, "unflushed_bytes") > 0)
            cli_say("it holds %s that is not uploaded yet, and is drained only once the store or "
                    "another node has that too",
                    cli_bytes_text(node, "unflushed_bytes").text);
    }
}

static int run(struct cli *cli, struct stg_error *err)
{
    int verb = cli_choose("action", cli->args.operands[0], verbs, err);
    if (verb < 0)
        return verb;
    const char *node = cli->args.operands[1];
    if (!stg_label_valid(node))
        return stg_fail(err, EINVAL, "`shardstage nodes` lists them", "'%s' is not a node's name",
                        node);
    bool force = cli_args_has(&cli->args, "force");
    if (force && verb != REMOVE)
        return stg_fail(err, EINVAL, NULL, "--force is for `node remove`");
    STG_AUTO_FREE char *path =
        stg_format("/v1/nodes/%s%s%s", node, actions[verb].path, force ? "?force=1" : "");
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
    if (rc == 0 && !cli->json && verb == DRAIN)
        say_waiting(cli, node);
    return rc;
}

const struct cli_command cli_command_node = {
    .name = "node",
    .operands = "drain|resume|remove NODE",
    .summary = "Take a cache node out of service, or put it back",
    .details = "drain moves its data to other nodes in the background, while jobs read on. resume "
               "puts it back in service. remove forgets a node that is drained or down, unless it "
               "holds the only copy of a file that is not uploaded.",
    .options =
        (const struct cli_option[]){
            { "force", NULL, "remove it all the same, and lose those files", false },
            { 0 },
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
