/* The checks of the Slurm that is running, which need not be the one that its files describe. */
#include "doctor/slurm.h"

#include "doctor/trap.h"
#include "slurm/calls.h"
#include "slurm/site.h"

#include "shardstage/system.h"

#include <pwd.h>
#include <sys/stat.h>

/* Of a log's end: what can be read within a check's time. */
#define LOG_BYTES_MAX (256 * (off_t)STG_MIB)

/* The lines are "KEY = VALUE", or in later releases "KEY[0] = VALUE". */
static bool shows(const char *config, const char *key, const char *value)
{
    STG_AUTO_FREE char *copy = stg_copy(config);
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        if (stg_starts_with(line, key) && strchr(" [", line[strlen(key)]) && strstr(line, value))
            return true;
    }
    return false;
}

void cli_check_slurm_controller(const struct cli_patient *patient, struct cli_findings *findings)
{
    static const char *const keys[] = { "Prolog", "Epilog", "TaskProlog", "BurstBufferType",
                                        "JobSubmitPlugins" };
    STG_AUTO(cli_site_clear) struct cli_site site = { 0 };
    if (!cli_site_open_hooked(patient, &site, findings))
        return;
    struct stg_error err;
    STG_AUTO_FREE char *config = CLI_SITE_ASK(&site, &err, "scontrol", "show", "config");
    if (!config) {
        cli_found_error(findings, CLI_FAILED, &err);
        return;
    }
    struct cli_roll others = { 0 };
    for (size_t i = 0; i < STG_COUNT(keys); i++) {
        const char *value = cli_site_get(&site.settings, keys[i]);
        if (value && !shows(config, keys[i], value))
            cli_roll_add(&others, "%s", keys[i]);
    }
    if (others.count > 0)
        cli_found(findings, CLI_FAILED,
                  "give every Slurm host the same files, and restart slurmctld and each slurmd",
                  "slurmctld runs without what %s says for %s", site.conf, others.text);
    cli_found_nothing(findings, "slurmctld runs with the hooks of this host's slurm.conf");
}

/* Operators see every job too, but only the accounting database knows who they are. */
static void check_privacy(const struct cli_site *site, struct cli_findings *findings)
{
    const struct cli_patient *patient = site->patient;
    const struct passwd *slurm = getpwnam(patient->config->slurm.user);
    if (patient->roles[CLI_ORCHESTRATOR] && cli_site_has(site, "PrivateData", "jobs") &&
        patient->daemon_uid != 0 && !(slurm && slurm->pw_uid == patient->daemon_uid))
        cli_found(findings, CLI_WARNING,
                  "run the orchestrator as root, or make its user an operator of Slurm",
                  "with PrivateData=jobs, the orchestrator's user may see no jobs, and would end "
                  "their leases");
}

void cli_check_slurm_queue(const struct cli_patient *patient, struct cli_findings *findings)
{
    STG_AUTO(cli_site_clear) struct cli_site site = { 0 };
    if (!cli_site_open_hooked(patient, &site, findings))
        return;
    STG_AUTO_JSON json_t *reply = NULL;
    struct stg_error err;
    if (!patient->status || patient->config->slurm.poll_ms == 0) {
        cli_not_applicable(findings, patient->status ? "slurm.poll is 0s" : CLI_NEEDS_ORCHESTRATOR);
        return;
    }
    int rc = cli_patient_get(patient, "/v1/jobs", &reply, &err);
    const json_t *queue = json_object_get(reply, "queue"), *error = json_object_get(queue, "error");
    if (rc < 0)
        cli_found_error(findings, CLI_FAILED, &err);
    else if (json_is_object(error))
        cli_found(findings, CLI_FAILED, stg_json_string(error, "remedy"),
                  "the orchestrator cannot read the queue: %s", stg_json_string(error, "cause"));
    else if (!stg_json_bool(queue, "watched"))
        cli_found(findings, CLI_WARNING,
                  "install Slurm's commands on its host, and set conf under [slurm]",
                  "the orchestrator does not read the queue, so it stages nothing ahead");
    check_privacy(&site, findings);
    cli_found_nothing(findings, "the orchestrator reads the queue");
}

static void read_log(const struct cli_site *site, struct cli_trap_signs *signs)
{
    const char *path = cli_site_get(&site->settings, "SlurmctldLogFile");
    struct stat status;
    bool is_file = path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    FILE *log = is_file ? fopen(path, "re") : NULL;
    signs->leaked = log ? 0 : -1;
    if (!log)
        return;
    fseeko(log, STG_MAX(status.st_size - LOG_BYTES_MAX, 0), SEEK_SET);
    char line[4096];
    while (fgets(line, sizeof line, log))
        cli_trap_read_log(signs, line);
    fclose(log);
}

void cli_check_slurm_stage_in(const struct cli_patient *patient, struct cli_findings *findings)
{
    STG_AUTO(cli_site_clear) struct cli_site site = { 0 };
    if (!cli_site_open_hooked(patient, &site, findings))
        return;
    if (!cli_site_has(&site, "BurstBufferType", "burst_buffer/lua")) {
        cli_not_applicable(findings, "the site has no burst buffer");
        return;
    }
    struct stg_error err;
    STG_AUTO_FREE char *version = CLI_SITE_ASK(&site, &err, "squeue", "--version");
    if (version && cli_slurm_release_parse(version) >= CLI_SLURM_RELEASE(23, 2, 7)) {
        cli_found(findings, CLI_OK, NULL, "%s keeps staging however many jobs are cancelled",
                  stg_trim(version));
        return;
    }
    STG_AUTO_FREE char *queue = CLI_SITE_ASK(&site, &err, "squeue", "--all", "--noheader",
                                             "--states=PENDING", CLI_TRAP_FORMAT);
    if (!queue) {
        cli_not_applicable(findings, CLI_NEEDS_SLURM);
        return;
    }
    struct cli_trap_signs signs = { 0 };
    read_log(&site, &signs);
    cli_trap_read_queue(&signs, queue, stg_wall_ms() / 1000);
    cli_trap_judge(&signs, findings);
}

void cli_check_slurm_mounts(const struct cli_patient *patient, struct cli_findings *findings)
{
    STG_AUTO(cli_site_clear) struct cli_site site = { 0 };
    if (!cli_site_open_hooked(patient, &site, findings))
        return;
    struct stg_error err;
    STG_AUTO_FREE char *text = patient->status
                                   ? CLI_SITE_ASK(&site, &err, "sinfo", "--all", "--noheader",
                                                  "--responding", "--Node", "--format=%N %n")
                                   : NULL;
    if (!text) {
        cli_not_applicable(findings, patient->status ? CLI_NEEDS_SLURM : CLI_NEEDS_ORCHESTRATOR);
        return;
    }
    STG_AUTO_JSON json_t *known = json_object(); /* views, and nodes that have been looked at */
    CLI_EACH (view, json_object_get(patient->status, "views"))
        json_object_set_new(known, stg_json_string(view, "name"), json_true());
    struct cli_roll bare = { 0 };
    for (char *rest = text; rest;) {
        char *host = strsep(&rest, "\n");
        const char *node = strsep(&host, " ");
        if (host && !json_object_get(known, node) && !json_object_get(known, strsep(&host, "."))) {
            cli_roll_add(&bare, "%s", node);
            json_object_set_new(known, node, json_true());
        }
    }
    if (bare.count > 0)
        cli_found(findings, CLI_WARNING, "start shardstage-fuse there, at boot",
                  "a job would find no mount on %s", bare.text);
    cli_found_nothing(findings, "every compute node has reported a mount");
}
