#include "slurm/mount.h"

#include "cli.h"
#include "local/mounts.h"
#include "slurm/outcome.h"

#include <sys/statfs.h>

/* The view gives a hung orchestrator a second before it reads a link from what it knows. */
enum { TIMEOUT_MS = 1500 };

struct question {
    const char *mount;
    const json_t *variables;
};

static void follow_link(const char *mount, json_t *path)
{
    const char *link = json_string_value(path);
    char target[sizeof(struct cli_ref_text)] = "";
    struct stg_ref ref;
    struct stg_error ignored;
    if (strchr(strrchr(link, '/'), '@') || readlink(link, target, sizeof target - 1) < 0 ||
        stg_ref_parse(target, &ref, &ignored) < 0)
        return;
    STG_AUTO_FREE char *frozen = stg_format("%s/%s", mount, target);
    json_string_set(path, frozen);
}

/* The kernel never answers statfs from its caches. */
static json_t *examine(const void *context)
{
    const struct question *question = context;
    const char *mount = question->mount;
    struct statfs status;
    if (!cli_mount_present(mount))
        return json_pack("{ss}", "trouble", "nothing is mounted at");
    if (statfs(mount, &status) < 0 && (errno == ENOTCONN || errno == ECONNABORTED))
        return json_pack("{ss}", "trouble", "the daemon has died behind the mount at");
    json_t *variables = json_deep_copy(question->variables);
    const char *name;
    json_t *path;
    json_object_foreach (variables, name, path)
        if (strcmp(name, CLI_OUTPUT_VARIABLE) != 0)
            follow_link(mount, path);
    return json_pack("{so}", "variables", variables);
}

struct cli_bounded cli_slurm_mount_start(const char *mount, const json_t *variables)
{
    return cli_bounded_start(examine, &(struct question){ mount, variables }, TIMEOUT_MS);
}

int cli_slurm_mount_finish(struct cli_bounded started, const char *mount, json_t *variables,
                           struct stg_error *err)
{
    STG_AUTO_JSON json_t *result = cli_bounded_finish(started);
    if (json_object_update(variables, json_object_get(result, "variables")) == 0)
        return 0;
    const char *node = getenv("SLURMD_NODENAME");
    return stg_fail(err, EIO, "the node needs a running shardstage-fuse", "%s %s on %s",
                    result ? stg_json_string(result, "trouble")
                           : "there is no answer from the mount at",
                    mount, node ? node : "this node");
}
