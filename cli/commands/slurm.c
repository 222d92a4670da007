#include "slurm/hooks.h"

static const struct action {
    const char *name;
    size_t operands;
    cli_slurm_action *run;
} actions[] = {
    { "setup", 1, cli_slurm_setup },
    { "check", 1, cli_slurm_check },
    { "prolog", 1, cli_slurm_prolog },
    { "epilog", 1, cli_slurm_epilog },
    { "task-prolog", 1, cli_slurm_task_prolog },
    { "bb-check", 3, cli_slurm_bb_check },
    { "bb-setup", 5, cli_slurm_bb_setup },
    { "bb-data-in", 2, cli_slurm_bb_data_in },
    { "bb-test-data-in", 2, cli_slurm_bb_test_data_in },
    { "bb-paths", 2, cli_slurm_bb_paths },
    { "bb-pre-run", 2, cli_slurm_bb_pre_run },
    { "bb-data-out", 2, cli_slurm_bb_data_out },
    { "bb-test-data-out", 2, cli_slurm_bb_test_data_out },
    { "bb-teardown", 1, cli_slurm_bb_teardown },
    { "bb-status", 3, cli_slurm_bb_status },
};

static int run(struct cli *cli, struct stg_error *err)
{
    static const char usage[] = "usage: shardstage slurm setup DIR | check SCRIPT";
    const char *name = cli->args.operands[0];
    for (size_t i = 0; i < STG_COUNT(actions); i++) {
        if (strcmp(actions[i].name, name) != 0)
            continue;
        if (cli->args.operand_count - 1 != actions[i].operands)
            return stg_fail(err, EINVAL, usage, "too %s arguments for slurm %s",
                            cli->args.operand_count > actions[i].operands ? "many" : "few", name);
        return actions[i].run(cli, cli->args.operands + 1, err);
    }
    return stg_fail(err, EINVAL, usage, "unknown action '%s'", name);
}

const struct cli_command cli_command_slurm = {
    .name = "slurm",
    .operands = "setup DIR | check SCRIPT",
    .summary = "Write Slurm's hooks, or check a job's script",
    .details =
        "DIR is the folder of slurm.conf, which then includes DIR/shardstage.slurm.conf. "
        "The site's own files and settings are left alone, and setup says how to chain to "
        "them. Run it again after an upgrade, or when the program or its configuration "
        "has moved.\n\n"
        "check finds a #STAGE line that Slurm would ignore, and keys and names that are wrong.",
    .min_operands = 1,
    .max_operands = 6,
    .run = run,
};
