#include "lease.h"
#include "local/direct.h"
#include "version.h"
#include "waiting.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static const int forwarded_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

static bool is_ignored(int signal_number)
{
    struct sigaction current;
    return sigaction(signal_number, NULL, &current) == 0 && current.sa_handler == SIG_IGN;
}

/* All are leased before any is waited for, so that they stage together. */
static int lease_all(struct cli *cli, struct cli_leases *leases, json_t *progresses,
                     struct stg_error *err)
{
    STG_AUTO_FREE char *names = stg_copy(cli->args.operands[0]);
    for (char *rest = names; rest;) {
        struct stg_ref ref;
        json_t *progress = NULL;
        int rc = cli_ref_resolve(strsep(&rest, ","), &ref, err);
        if (rc == 0 && cli_direct_wanted(cli, ref.name))
            rc = cli_direct_possible(cli, err);
        if (rc == 0)
            rc = cli_leases_take(leases, &ref, &progress, err);
        json_array_append_new(progresses, progress);
        if (rc < 0)
            return rc;
    }
    return 0;
}

static void add_variable(struct stg_strings *variables, const char *name, const char *value)
{
    STG_AUTO_FREE char *entry = stg_format("%s=%s", name, value);
    stg_strings_add(variables, entry);
}

static int export_dataset(struct cli *cli, json_t *leased, struct stg_strings *variables,
                          struct stg_error *err)
{
    STG_AUTO_JSON json_t *progress = json_incref(leased);
    int rc = cli_wait_staged(cli, &(struct cli_wait){ .hurried = true }, &progress, err);
    if (rc == -EBADMSG) /* the command may know, and use `shards --good` */
        cli_warn("%s; %s", err->cause, err->remedy);
    else if (rc < 0)
        return rc;
    struct stg_ref ref = cli_ref_of(progress);
    STG_AUTO_JSON json_t *dataset = NULL;
    STG_AUTO_FREE char *path = NULL;
    if (cli_get_dataset(cli, &ref, &dataset, err) < 0 ||
        cli_version_path(cli, dataset, &path, err) < 0)
        return -err->code;
    if (variables->count == 0)
        add_variable(variables, "SHARDSTAGE_DATA", path);
    add_variable(variables, stg_job_variable(ref.name).text, path);
    return 0;
}

/* So that a shardstage inside the command talks to the same cluster. */
static void export_config(const struct cli *cli, struct stg_strings *variables)
{
    STG_AUTO_FREE char *path =
        cli_args_has(&cli->args, "config") ? realpath(cli->config->path, NULL) : NULL;
    if (path)
        add_variable(variables, "SHARDSTAGE_CONFIG", path);
}

static bool is_replaced(const char *entry, const struct stg_strings *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        if (strncmp(variables->items[i], entry, strcspn(entry, "=") + 1) == 0)
            return true;
    return false;
}

/* A copy, because setenv is not safe beside the thread that renews the leases. */
static char **environment_with(const struct stg_strings *variables)
{
    size_t inherited = 0;
    while (environ[inherited])
        inherited++;
    char **entries = stg_alloc(inherited + variables->count + 1, sizeof *entries);
    size_t count = 0;
    for (size_t i = 0; i < inherited; i++)
        if (!is_replaced(environ[i], variables))
            entries[count++] = environ[i];
    for (size_t i = 0; i < variables->count; i++)
        entries[count++] = variables->items[i];
    return entries;
}

static int spawn(char **program, char **environment, const sigset_t *mask, pid_t *child)
{
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, mask);
    int code = posix_spawnp(child, program[0], NULL, &attributes, program, environment);
    posix_spawnattr_destroy(&attributes);
    return code;
}

/* A key on the terminal signals the whole foreground group, and so has reached the command. */
static bool needs_forwarding(const siginfo_t *info)
{
    bool from_key = info->si_signo == SIGINT || info->si_signo == SIGQUIT;
    return info->si_signo != SIGCHLD && !(from_key && info->si_code == SI_KERNEL);
}

/* Returns the child's wait status. */
static int supervise(pid_t child, const sigset_t *signals)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(signals, &info) > 0 && needs_forwarding(&info))
            kill(child, info.si_signo);
    }
    return status;
}

/* Returns the wait status of the program, or of a shell that could not start it. */
static int execute(char **program, const struct stg_strings *variables, struct stg_error *err)
{
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < STG_COUNT(forwarded_signals); i++)
        sigaddset(&signals, forwarded_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    if (cli_interrupted())
        return stg_fail(err, ECANCELED, NULL, "interrupted before %s was started", program[0]);
    pid_t child;
    STG_AUTO_FREE char **environment = environment_with(variables);
    int code = spawn(program, environment, &before, &child);
    if (code == 0)
        return supervise(child, &signals);
    stg_error_set(err, code, NULL, "cannot run %s: %m", program[0]);
    stg_error_print("shardstage", err);
    return W_EXITCODE(code == ENOENT ? 127 : 126, 0);
}

static int run_leased(struct cli *cli, struct stg_error *err)
{
    int rc = cli_connect(cli, err);
    if (rc < 0)
        return rc;
    /* What nohup or the shell has made us ignore, the command is to ignore too. */
    bool in_background = is_ignored(SIGINT);
    static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
    for (size_t i = 0; i < STG_COUNT(endings); i++)
        if (!is_ignored(endings[i]))
            cli_catch(endings[i]);
    STG_AUTO(cli_leases_releasep) struct cli_leases *leases = cli_leases_new(cli);
    STG_AUTO_JSON json_t *progresses = json_array();
    STG_AUTO(stg_strings_clear) struct stg_strings variables = { 0 };
    rc = lease_all(cli, leases, progresses, err);
    for (size_t i = 0; rc == 0 && i < json_array_size(progresses); i++)
        rc = export_dataset(cli, json_array_get(progresses, i), &variables, err);
    if (rc < 0)
        return rc;
    export_config(cli, &variables);
    if (in_background)
        signal(SIGINT, SIG_IGN); /* the wait has caught it */
    return execute(cli->args.program, &variables, err);
}

static int run(struct cli *cli, struct stg_error *err)
{
    int status = run_leased(cli, err);
    if (status < 0)
        return status;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
        cli_end_by_signal(SIGINT);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

const struct cli_command cli_command_run = {
    .name = "run",
    .operands = "NAME[,NAME]... -- COMMAND...",
    .summary = "Stage a dataset, and keep it cached while a command runs",
    .details = "COMMAND finds the first dataset's folder in $SHARDSTAGE_DATA, and each in "
               "$SHARDSTAGE_DATA_<NAME>. Signals are passed on to it, and `run` exits as it does.",
    .options = (const struct cli_option[]){ CLI_OPTION_PARTIAL, CLI_OPTION_DIRECT, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .takes_program = true,
    .run = run,
};
