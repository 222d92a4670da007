#include "bench/actions.h"
#include "bench/report.h"
#include "bench/writing.h"

#include "shardstage/object.h"

#include <limits.h>
#include <mntent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void bench_clear(struct cli_bench *bench)
{
    stg_strings_clear(&bench->made);
    stg_strings_clear(&bench->backing);
    free(bench->scratch);
    json_decref(bench->report);
}

static int require_folder(const char *path, struct stg_error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return stg_fail(err, errno, NULL, "cannot use %s: %m", path);
    return S_ISDIR(status.st_mode) ? 0 : stg_fail(err, EINVAL, NULL, "%s is not a folder", path);
}

/* A later mount covers the earlier ones above it. */
static void find_file_system(struct cli_bench *bench)
{
    STG_AUTO_FREE char *real = realpath(bench->dir, NULL);
    FILE *table = real ? setmntent("/proc/self/mounts", "re") : NULL;
    struct mntent entry;
    char strings[5 * PATH_MAX];
    size_t longest = 0;
    while (table && getmntent_r(table, &entry, strings, sizeof strings)) {
        size_t length = strlen(entry.mnt_dir);
        if (length >= longest && stg_starts_with(real, entry.mnt_dir) &&
            (length == 1 || real[length] == '/' || real[length] == '\0')) {
            longest = length;
            snprintf(bench->file_system, sizeof bench->file_system, "%s", entry.mnt_type);
        }
    }
    if (table)
        endmntent(table);
}

static int find_backing(const struct cli *cli, struct cli_bench *bench, struct stg_error *err)
{
    const char *folder;
    for (size_t i = 0; (folder = cli_args_nth(&cli->args, "backing", i)); i++) {
        if (require_folder(folder, err) < 0)
            return stg_error_wrap(err, "--backing");
        stg_strings_add(&bench->backing, folder);
    }
    if (bench->backing.count == 0 && cli->config &&
        strcmp(bench->file_system, "fuse.shardstage") == 0)
        for (size_t i = 0; i < cli->config->cache.drives.count; i++)
            stg_strings_add(&bench->backing, cli->config->cache.drives.items[i].path);
    return 0;
}

/* Tasks that were told different things would wait for each other at different points. */
static int require_same_options(const struct cli_args *args, const char *action,
                                struct cli_team *team, struct stg_error *err)
{
    uint64_t plan = stg_crc32c(0, action, strlen(action));
    for (size_t i = 0; i < args->given_count; i++) {
        const char *name = args->given[i].option->name;
        STG_AUTO_FREE char *word = stg_format("%s=%s", name, args->given[i].value);
        if (strcmp(name, "rank") && strcmp(name, "leader") && strcmp(name, "backing") &&
            strcmp(name, "config"))
            plan += stg_crc32c(0, word, strlen(word));
    }
    uint64_t extremes[] = { plan, ~plan };
    if (cli_team_max(team, extremes, STG_COUNT(extremes), err) < 0)
        return -err->code;
    if (extremes[0] != ~extremes[1])
        return stg_fail(err, EINVAL, "give all the same action and options",
                        "the tasks were started with different options");
    return 0;
}

/* Each reader holds a file open, and task 0 a socket for each task. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

/* The tasks join before they look at the directory, so that all hear what one finds wrong. */
static int measure(struct cli *cli, const struct cli_bench_action *action, struct cli_bench *bench,
                   struct stg_error *err)
{
    const char *munge_socket = cli->config ? cli->config->cluster.munge_socket : NULL;
    if (cli_team_join(&bench->team, munge_socket, err) < 0 ||
        require_same_options(&cli->args, action->name, &bench->team, err) < 0 ||
        (action->solitary && cli_writing_top_folder(bench, err) < 0) ||
        require_folder(bench->dir, err) < 0)
        return -err->code;
    find_file_system(bench);
    bench->report = cli_bench_report_new(bench);
    if (find_backing(cli, bench, err) < 0 || action->run(bench, err) < 0)
        return -err->code;
    cli_writing_remove(bench, STG_MIN(bench->made.count, 1U));
    return cli_team_meet(&bench->team, err);
}

static int run(struct cli *cli, struct stg_error *err)
{
    const struct cli_args *args = &cli->args;
    const struct cli_bench_action *action = NULL;
    STG_AUTO(bench_clear)
    struct cli_bench bench = { .dir = args->operands[args->operand_count - 1],
                               .file_system = "unknown",
                               .team = { .place = { .world = 1 } } };
    int rc = cli_bench_action_find(args, &action, err);
    if (rc < 0)
        return rc;
    if (cli_bench_settings_parse(args, &bench.settings, err) < 0 ||
        (!action->solitary && cli_place_find(args, &bench.team.place, err) < 0) ||
        (cli_connect(cli, err) < 0 && cli_args_has(args, "config")))
        return -err->code;
    bench.team.timeout_ms = bench.settings.timeout_ms;
    allow_many_files();
    cli_catch(SIGINT);
    cli_catch(SIGTERM);
    cli_catch(SIGHUP);
    cli_catch(SIGPIPE);
    rc = measure(cli, action, &bench, err);
    cli_team_leave(&bench.team, rc < 0 ? err : NULL);
    cli_writing_remove(&bench, 0);
    if (rc < 0 || bench.team.place.rank > 0)
        return rc;
    if (cli->json)
        cli_print_json(bench.report);
    else
        cli_bench_print(bench.report);
    return stg_json_bool(bench.report, "passed") ? 0 : 1;
}

const struct cli_command cli_command_bench = {
    .name = "bench",
    .operands = "[ACTION] DIR",
    .summary = "Test whether a directory keeps accelerators fed",
    .details = "Works on any directory, with no daemon, on one host or in all tasks of srun. It "
               "overwrites nothing, and exits 1 if a workload misses its pass mark. ACTION is:\n\n"
               "all: the default; every test below that DIR allows\n"
               "generate: write data for the workloads, to test here or to copy to a bucket\n"
               "train: emulate accelerators that read MLPerf-shaped workloads\n"
               "files: list, examine and read small files\n"
               "metadata: create, rename and remove small files\n"
               "checkpoint: save a checkpoint, and restart from it\n"
               "restart: read a checkpoint that is in DIR",
    .options = cli_bench_options,
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
