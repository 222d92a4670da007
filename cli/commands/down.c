#include "local/fleet.h"
#include "local/home.h"
#include "outputs/leaving.h"

enum { UPLOAD_WAIT_MS = 600000 };

static int run(struct cli *cli, struct stg_error *err)
{
    int64_t wait_ms = UPLOAD_WAIT_MS;
    if (cli_args_duration(&cli->args, "timeout", &wait_ms, err) < 0)
        return -EINVAL;
    if (cli_args_has(&cli->args, "no-wait"))
        wait_ms = 0;
    STG_AUTO_JSON json_t *left = NULL;
    STG_AUTO_FREE char *dir = cli_home_choose(&cli->args, err);
    if (!dir)
        return -err->code;
    STG_AUTO(cli_fleet_clear) struct cli_fleet fleet = { .dir = dir };
    if (cli_home_exists(dir)) {
        /* Before the lock, which would keep another `down --no-wait` waiting. */
        if (cli_outputs_leave(cli, dir, wait_ms, &left, err) < 0)
            return -err->code;
        STG_AUTO_CLOSE int lock = cli_home_lock(dir, err);
        int rc = lock < 0 ? lock : cli_fleet_stop(&fleet, err);
        if (rc < 0)
            return rc;
    }
    if (cli->json) {
        STG_AUTO_JSON json_t *result =
            json_pack("{s:o, s:o, s:O?}", "dir", stg_json_from_text(dir), "stopped",
                      cli_strings_json(&fleet.stopped), "unflushed_bytes",
                      json_object_get(left, "unflushed_bytes"));
        cli_print_json(result);
    } else if (fleet.stopped.count > 0) {
        cli_say("Shardstage is down. Cached data and pins stay for the next `shardstage up`.");
    } else {
        cli_say("Nothing is running from %s.", dir);
    }
    cli_outputs_warn_left(left);
    return 0;
}

const struct cli_command cli_command_down = {
    .name = "down",
    .summary = "Stop the daemons of `up`, and unmount",
    .details = "Cached data, datasets and pins stay. It first waits for the uploads of outputs, "
               "unless they are failing, and says what is left. That stays in the cache, and the "
               "next `up` uploads it.",
    .options =
        (const struct cli_option[]){
            CLI_OPTION_DIR,
            { "timeout", "DURATION", "wait at most this long for uploads (default 10m)", false },
            { "no-wait", NULL, "do not wait for uploads", false },
            { 0 },
        },
    .run = run,
};
