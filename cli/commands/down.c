#include "local/fleet.h"
#include "local/home.h"

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_FREE char *dir = cli_home_choose(&cli->args, err);
    if (!dir)
        return -err->code;
    STG_AUTO(cli_fleet_clear) struct cli_fleet fleet = { .dir = dir };
    if (cli_home_exists(dir)) {
        STG_AUTO_CLOSE int lock = cli_home_lock(dir, err);
        int rc = lock < 0 ? lock : cli_fleet_stop(&fleet, err);
        if (rc < 0)
            return rc;
    }
    if (cli->json) {
        STG_AUTO_JSON json_t *result = json_pack("{s:o, s:o}", "dir", stg_json_from_text(dir),
                                                 "stopped", cli_strings_json(&fleet.stopped));
        cli_print_json(result);
    } else if (fleet.stopped.count > 0) {
        cli_say("Shardstage is down. Cached data and pins stay for the next `shardstage up`.");
    } else {
        cli_say("Nothing is running from %s.", dir);
    }
    return 0;
}

const struct cli_command cli_command_down = {
    .name = "down",
    .summary = "Stop the daemons of `up`, and unmount",
    .details = "Cached data, datasets and pins stay.",
    .options = (const struct cli_option[]){ CLI_OPTION_DIR, { 0 } },
    .run = run,
};
