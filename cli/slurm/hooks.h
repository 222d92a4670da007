/* hooks.h - the actions of `shardstage slurm`. All but two are for the scripts that it writes.
 *
 * Each takes its operands after the action's name, and returns as a command does. */
#pragma once

#include "cli.h"

typedef int cli_slurm_action(struct cli *cli, const char **operands, struct stg_error *err);

cli_slurm_action cli_slurm_setup; /* DIR */
cli_slurm_action cli_slurm_check; /* SCRIPT */

/* On a compute node. The operand is the folder of the jobs' records. */
cli_slurm_action cli_slurm_prolog, cli_slurm_epilog, cli_slurm_task_prolog;

/* On the controller. They print text and then the verdict that burst-buffer.lua looks for. */
cli_slurm_action cli_slurm_bb_check;         /* SCRIPT UID GID */
cli_slurm_action cli_slurm_bb_setup;         /* JOB SCRIPT UID GID ARRAY */
cli_slurm_action cli_slurm_bb_data_in;       /* JOB SCRIPT */
cli_slurm_action cli_slurm_bb_test_data_in;  /* JOB SCRIPT */
cli_slurm_action cli_slurm_bb_paths;         /* JOB SCRIPT */
cli_slurm_action cli_slurm_bb_pre_run;       /* JOB SCRIPT */
cli_slurm_action cli_slurm_bb_data_out;      /* JOB SCRIPT */
cli_slurm_action cli_slurm_bb_test_data_out; /* JOB SCRIPT */
cli_slurm_action cli_slurm_bb_teardown;      /* JOB */
cli_slurm_action cli_slurm_bb_status;        /* the first three arguments of get_status */

#define CLI_SLURM_VERDICT "shardstage-verdict: "
