/* Slurm's TaskProlog, which runs as the job's user, for the batch script and for every task. It
 * calls nobody: it passes on the prolog's record and what the burst buffer put in the environment.
 *
 * Steps inherit the batch script's environment, and so do jobs that it submits. Hence each
 * variable that carries state starts with the id of the job that it is about:
 *
 *   SHARDSTAGE_JOB=ID MOUNT      the burst buffer has set the job variables
 *   SHARDSTAGE_WARNING=ID TEXT   from the burst buffer
 *   SHARDSTAGE_STARTED=ID NODE   the batch script's task prolog has run there, and has warned */
#include "slurm/hooks.h"

#include "slurm/mount.h"
#include "slurm/outcome.h"
#include "slurm/record.h"

#include <sysexits.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* What follows this job's id in a variable, or NULL if that is about another job. */
static const char *state_in(const char *name)
{
    const char *job = variable("SLURM_JOB_ID");
    const char *value = variable(name);
    if (!*job || !stg_starts_with(value, job))
        return NULL;
    value += strlen(job);
    return *value == ' ' ? value + 1 : *value ? NULL : value;
}

static bool is_first(const char *counter)
{
    return !*variable(counter) || strcmp(variable(counter), "0") == 0;
}

static void warn(const char *text)
{
    if (*text)
        cli_say("print shardstage: warning: %s", text);
}

static json_t *inherited_variables(const char *mount)
{
    json_t *variables = json_object();
    STG_AUTO_FREE char *folder = stg_format("%s/", mount);
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        bool ours = stg_starts_with(*entry, "SHARDSTAGE_DATA") ||
                    stg_starts_with(*entry, CLI_OUTPUT_VARIABLE "=");
        if (equals && ours && stg_starts_with(equals + 1, folder)) {
            STG_AUTO_FREE char *name = stg_format("%.*s", (int)(equals - *entry), *entry);
            json_object_set_new(variables, name, stg_json_from_text(equals + 1));
        }
    }
    return variables;
}

/* Does for a job of the burst buffer what the prolog, which cannot see #STAGE, does for others. */
static void add_burst_buffer(json_t *record, const char *mount)
{
    STG_AUTO_JSON json_t *variables = *mount ? inherited_variables(mount) : json_object();
    struct stg_error err;
    if (*mount && cli_slurm_mount_finish(cli_slurm_mount_start(mount, variables), mount, variables,
                                         &err) < 0) {
        STG_AUTO_FREE char *text = cli_outcome_text(&err);
        json_object_set_new(record, "node_warning", stg_json_from_text(text));
    }
    json_object_update_missing(variables, json_object_get(record, "variables"));
    json_object_set(record, "variables", variables);
    const char *warning = state_in("SHARDSTAGE_WARNING");
    if (warning && !*stg_json_string(record, "warning"))
        json_object_set_new(record, "warning", stg_json_from_text(warning));
}

/* A step keeps what it inherits, so that all see one version even if their prologs had to guess. */
static void export_variables(json_t *variables, bool started)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        if (json_is_string(value) && !(started && getenv(name)))
            cli_say("export %s=%s", name, json_string_value(value));
}

int cli_slurm_task_prolog(struct cli *cli, const char **operands, struct stg_error *err)
{
    (void)err;
    STG_AUTO_JSON json_t *record = cli_record_read(operands[0]);
    if (!record)
        record = json_object();
    const char *node = variable("SLURMD_NODENAME");
    const char *started_on = state_in("SHARDSTAGE_STARTED");
    if (*stg_json_string(record, "refusal")) {
        if (is_first("SLURM_LOCALID"))
            cli_say("print shardstage: not running, as on-error=hold asks: %s",
                    stg_json_string(record, "refusal"));
        return EX_TEMPFAIL;
    }
    bool speaks_for_node =
        is_first("SLURM_LOCALID") && !(started_on && strcmp(started_on, node) == 0);
    const char *mount = state_in("SHARDSTAGE_JOB");
    if (mount && (!started_on || speaks_for_node))
        add_burst_buffer(record, mount);
    if (!started_on && is_first("SLURM_STEP_ID") && is_first("SLURM_PROCID"))
        warn(stg_json_string(record, "warning"));
    if (speaks_for_node)
        warn(stg_json_string(record, "node_warning"));
    export_variables(json_object_get(record, "variables"), started_on != NULL);
    if (!started_on)
        cli_say("export SHARDSTAGE_STARTED=%s %s", variable("SLURM_JOB_ID"), node);
    if (!getenv("SHARDSTAGE_CONFIG") && cli_args_has(&cli->args, "config"))
        cli_say("export SHARDSTAGE_CONFIG=%s", cli_args_value(&cli->args, "config"));
    return 0;
}
