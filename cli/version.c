#include "version.h"

#include "local/direct.h"
#include "local/home.h"
#include "local/mounts.h"
#include "outputs/report.h"
#include "paths.h"

#include <sys/mman.h>

enum { DOWNLOAD_TIMEOUT_MS = 600000 };

static void warn_if_unmounted(const struct stg_config *config)
{
    static const char *const troubles[] = {
        [CLI_MOUNT_ABSENT] = "nothing is mounted at",
        [CLI_MOUNT_DEAD] = "the daemon has died behind the mount at",
        [CLI_MOUNT_SILENT] = "there is no answer from the mount at",
    };
    const char *trouble = troubles[cli_mount_probe(config->view.mount)];
    if (!trouble)
        return;
    STG_AUTO_FREE char *dir = cli_home_of(config->path);
    cli_warn("%s %s; %s", trouble, config->view.mount,
             dir ? "run `shardstage up`" : "this host needs a running shardstage-fuse");
}

int cli_version_path(struct cli *cli, const json_t *dataset, char **path, struct stg_error *err)
{
    if (cli_is_output(dataset) && cli_args_has(&cli->args, "direct"))
        return stg_fail(err, EINVAL, "leave out --direct",
                        "%s is an output, which only the mount can show", cli_title(dataset).text);
    if (!cli_is_output(dataset) && cli_direct_wanted(cli, stg_json_string(dataset, "name")))
        return cli_direct_build(cli, dataset, path, err);
    warn_if_unmounted(cli->config);
    STG_AUTO_FREE char *joined =
        stg_format("%s/%s", cli->config->view.mount, cli_title(dataset).text);
    *path = cli_path_join("/", joined);
    return 0;
}

/* Returns a descriptor of what was downloaded. */
static int download(struct cli *cli, const struct stg_ref *ref, const char *what,
                    struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = memfd_create(what, MFD_CLOEXEC);
    if (fd < 0)
        return stg_fail(err, errno, NULL, "cannot make room for the %s: %m", what);
    STG_AUTO_FREE char *path = stg_format("/v1/datasets/%s/%s", cli_ref_text(ref).text, what);
    int rc = stg_api_download(cli->api, path, fd, DOWNLOAD_TIMEOUT_MS, err);
    return rc < 0 ? rc : stg_take_fd(&fd);
}

int cli_version_manifest(struct cli *cli, const struct stg_ref *ref, struct stg_manifest **out,
                         struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = download(cli, ref, "manifest", err);
    return fd < 0 ? fd : stg_manifest_open(fd, out, err);
}

int cli_version_hints(struct cli *cli, const struct stg_ref *ref, struct stg_hints **out,
                      struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = download(cli, ref, "placement", err);
    return fd < 0 ? fd : stg_hints_open(fd, out, err);
}
