#include "local/direct.h"

#include "dataset.h"
#include "local/home.h"
#include "paths.h"
#include "version.h"
#include "waiting.h"

#include "shardstage/link.h"
#include "shardstage/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { LINK_TIMEOUT_MS = 10000, LOCK_TIMEOUT_MS = 600000, LOCK_POLL_MS = 10 };

/* No dataset's name starts with a dot. */
#define NEW_FOLDER ".new"
#define NEW_LINK ".link"

struct builder {
    const char *root; /* DIR/direct */
    const struct stg_manifest *manifest;
    struct stg_link *link;
};

static char *root_of(const struct cli *cli)
{
    STG_AUTO_FREE char *dir = cli_home_of(cli->config->path);
    return dir ? stg_format("%s/direct", dir) : NULL;
}

bool cli_direct_wanted(const struct cli *cli, const char *name)
{
    if (cli_args_has(&cli->args, "direct"))
        return true;
    STG_AUTO_FREE char *dir = cli_home_of(cli->config->path);
    if (!dir)
        return false;
    const char *job_path = getenv(stg_job_variable(name).text);
    STG_AUTO_FREE char *prefix = stg_format("%s/direct/", dir);
    return cli_home_lacks_fuse(dir) || (job_path && stg_starts_with(job_path, prefix));
}

int cli_direct_possible(const struct cli *cli, struct stg_error *err)
{
    STG_AUTO_FREE char *root = root_of(cli);
    if (!root)
        return stg_fail(err, EINVAL, "read through the mount: leave out --direct",
                        "direct paths need the daemons of `shardstage up`, and %s is a site's "
                        "configuration",
                        cli->config->path);
    if (strcmp(cli->config->view.node, "none") == 0)
        return stg_fail(err, EINVAL, "read through the mount, or run `shardstage up --nodes off`",
                        "direct paths need one node that holds whole files, and this is a --nodes "
                        "cluster");
    if (access(cli->config->cluster.key_file, R_OK) < 0)
        return stg_fail(err, EACCES, "read through the mount: leave out --direct",
                        "direct paths are only for the user who ran `shardstage up`");
    return 0;
}

static int lock_root(const char *root, struct stg_error *err)
{
    int rc = stg_make_dirs(root, 0700, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *path = stg_format("%s/.lock", root);
    STG_AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int64_t deadline_ms = stg_now_ms() + LOCK_TIMEOUT_MS;
    while (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || stg_now_ms() > deadline_ms || cli_interrupted())
            return stg_fail(err, errno, NULL, "cannot lock %s: %m", path);
        stg_sleep_ms(LOCK_POLL_MS);
    }
    return stg_take_fd(&fd);
}

static bool read_link(int dir_fd, const char *name, char target[static PATH_MAX])
{
    ssize_t length = readlinkat(dir_fd, name, target, PATH_MAX - 1);
    target[STG_MAX(length, 0)] = '\0';
    return length > 0;
}

static int put_link(const struct builder *builder, int dir_fd, const char *name,
                    const struct stg_entry *entry, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = stg_link_open_whole(builder->link, &entry->object, err);
    if (fd == -ENOENT)
        return stg_fail(err, EIO, "pin the dataset again", "%s is not in the cache", entry->path);
    if (fd < 0)
        return fd;
    char target[PATH_MAX];
    char current[PATH_MAX];
    STG_AUTO_FREE char *handle = stg_format("/proc/self/fd/%d", fd);
    STG_AUTO_FREE char *fresh = stg_format("%s/" NEW_LINK, builder->root);
    bool done = read_link(AT_FDCWD, handle, target);
    if (done && !read_link(dir_fd, name, current)) {
        done = symlinkat(target, dir_fd, name) == 0;
    } else if (done && strcmp(current, target) != 0) {
        unlink(fresh);
        done = symlink(target, fresh) == 0 && renameat(AT_FDCWD, fresh, dir_fd, name) == 0;
    }
    return done ? 0 : stg_fail(err, errno, NULL, "cannot link %s: %m", entry->path);
}

static int fill_folder(const struct builder *builder, int parent_fd, const char *name,
                       const struct stg_place *folder, struct stg_error *err);

static int put_child(const struct builder *builder, int dir_fd, const char *name,
                     const struct stg_place *child, struct stg_error *err)
{
    if (cli_interrupted())
        return stg_fail(err, ECANCELED, NULL, "interrupted");
    if (child->is_folder)
        return fill_folder(builder, dir_fd, name, child, err);
    struct stg_entry entry = stg_manifest_entry(builder->manifest, child->first);
    if (entry.object.size > 0)
        return put_link(builder, dir_fd, name, &entry, err);
    if (mknodat(dir_fd, name, S_IFREG | 0444, 0) < 0 && errno != EEXIST)
        return stg_fail(err, errno, NULL, "cannot create %s: %m", entry.path);
    return 0;
}

static int fill_folder(const struct builder *builder, int parent_fd, const char *name,
                       const struct stg_place *folder, struct stg_error *err)
{
    if (mkdirat(parent_fd, name, 0755) < 0 && errno != EEXIST)
        return stg_fail(err, errno, NULL, "cannot create the folder %s: %m", name);
    STG_AUTO_CLOSE int fd =
        openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return stg_fail(err, errno, NULL, "cannot open the folder %s: %m", name);
    struct stg_place child = { 0 };
    char child_name[256];
    int rc = 0;
    while (rc == 0 && stg_manifest_child(builder->manifest, folder, child.end, &child, child_name))
        rc = put_child(builder, fd, child_name, &child, err);
    return rc;
}

/* A link beside the folder names the listing that it was made from: a catalog that was deleted and
 * begun again counts versions from 1 once more. */
static int fill_version(const struct builder *builder, const char *path, struct stg_error *err)
{
    struct stg_place top = stg_manifest_root(builder->manifest);
    struct stg_id_text uid = stg_id_text(&stg_manifest_info(builder->manifest)->uid);
    STG_AUTO_FREE char *stamp = stg_format("%s/.%s", builder->root, basename(path));
    char stamped[PATH_MAX];
    read_link(AT_FDCWD, stamp, stamped);
    if (strcmp(stamped, uid.text) == 0 && access(path, F_OK) == 0)
        return fill_folder(builder, AT_FDCWD, path, &top, err);
    STG_AUTO_FREE char *fresh = stg_format("%s/" NEW_FOLDER, builder->root);
    if (stg_remove_tree(fresh, err) < 0 || fill_folder(builder, AT_FDCWD, fresh, &top, err) < 0 ||
        stg_remove_tree(path, err) < 0 || stg_remove_tree(stamp, err) < 0)
        return -err->code;
    if (symlink(uid.text, stamp) < 0 || rename(fresh, path) < 0)
        return stg_fail(err, errno, NULL, "cannot create %s: %m", path);
    return 0;
}

static int await_whole_copy(struct cli *cli, const json_t *dataset, struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(dataset);
    struct cli_ref_text title = cli_title(dataset);
    if (!cli_dataset_claimed(dataset)) {
        stg_error_set(err, EIO, NULL,
                      "%s is not pinned, so links to its cache files could break at any time",
                      title.text);
        return stg_error_advise(err, "run `shardstage pin %s` first", cli->args.operands[0]);
    }
    if (stg_json_int(dataset, "reserved_bytes") < stg_json_int(dataset, "bytes"))
        return stg_fail(
            err, EINVAL, "read it through the mount, or give the cache more room",
            "direct paths need all of %s in the cache, and a partial pin keeps %s of %s",
            title.text, cli_bytes_text(dataset, "reserved_bytes").text,
            cli_bytes_text(dataset, "bytes").text);
    STG_AUTO_JSON json_t *progress = NULL;
    int rc =
        cli_call(cli, &(struct cli_request){ .ref = &ref, .path = "/progress" }, &progress, err);
    if (rc == 0)
        rc = cli_wait_staged(cli, &(struct cli_wait){ 0 }, &progress, err);
    return rc == -EBADMSG ? 0 : rc; /* its good files are still of use */
}

static int connect_node(const struct stg_config *config, struct stg_link **link,
                        struct stg_error *err)
{
    struct stg_key key;
    int rc = stg_key_load(config->cluster.key_file, &key, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *address = stg_config_node_socket(config, config->view.node);
    if (stg_link_connect(address, &key, config->name, LINK_TIMEOUT_MS, link, err) < 0)
        return stg_error_advise(err, "run `shardstage up`");
    return 0;
}

int cli_direct_build(struct cli *cli, const json_t *dataset, char **path, struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(dataset);
    STG_AUTO(stg_manifest_closep) struct stg_manifest *manifest = NULL;
    STG_AUTO(stg_link_closep) struct stg_link *link = NULL;
    if (cli_direct_possible(cli, err) < 0 || await_whole_copy(cli, dataset, err) < 0 ||
        cli_version_manifest(cli, &ref, &manifest, err) < 0 ||
        connect_node(cli->config, &link, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *root = root_of(cli);
    STG_AUTO_CLOSE int lock = lock_root(root, err);
    if (lock < 0)
        return lock;
    STG_AUTO_FREE char *folder = stg_format("%s/%s", root, cli_ref_text(&ref).text);
    if (fill_version(&(struct builder){ root, manifest, link }, folder, err) < 0)
        return stg_error_wrap(err, "%s", folder);
    *path = STG_TAKE(folder);
    return 0;
}

static int prune_one(struct cli *cli, const char *root, const struct stg_ref *version,
                     struct stg_error *err)
{
    STG_AUTO_JSON json_t *dataset = NULL;
    int rc = cli_get_dataset(cli, version, &dataset, err);
    if (rc != -ENOENT && (rc < 0 || cli_dataset_claimed(dataset)))
        return rc;
    STG_AUTO_FREE char *stamp = stg_format("%s/.%s", root, cli_ref_text(version).text);
    STG_AUTO_FREE char *folder = stg_format("%s/%s", root, cli_ref_text(version).text);
    rc = stg_remove_tree(stamp, err);
    return rc < 0 ? rc : stg_remove_tree(folder, err);
}

void cli_direct_prune(struct cli *cli, const struct stg_ref *ref)
{
    STG_AUTO_FREE char *root = root_of(cli);
    DIR *listing = root ? opendir(root) : NULL;
    if (!listing)
        return;
    struct stg_error err;
    STG_AUTO_CLOSE int lock = lock_root(root, &err);
    int rc = STG_MIN(lock, 0);
    for (const struct dirent *entry; rc == 0 && (entry = readdir(listing));) {
        struct stg_ref found;
        if (stg_ref_parse(entry->d_name, &found, &err) == 0 && strcmp(found.name, ref->name) == 0 &&
            (ref->version == 0 || ref->version == found.version))
            rc = prune_one(cli, root, &found, &err);
    }
    closedir(listing);
    if (rc < 0)
        cli_warn("links are left in %s: %s", root, err.cause);
}
