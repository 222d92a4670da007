#include "local/home.h"

#include "local/places.h"
#include "output.h"
#include "paths.h"

#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

/* The lock also marks a folder as made by `up`. It is outside run/, which people may clear. */
#define LOCK_FILE "up.lock"

enum { LOCK_TIMEOUT_MS = 300000, LOCK_QUIET_MS = 1000, LOCK_POLL_MS = 20 };

static bool holds(const char *dir, const char *name)
{
    STG_AUTO_FREE char *path = stg_format("%s/%s", dir, name);
    return access(path, F_OK) == 0;
}

bool cli_home_exists(const char *dir)
{
    return holds(dir, LOCK_FILE);
}

bool cli_home_lacks_fuse(const char *dir)
{
    return holds(dir, CLI_HOME_NO_FUSE);
}

char *cli_home_of(const char *config_path)
{
    struct stg_error ignored;
    STG_AUTO_FREE char *path = config_path ? cli_path_resolve(config_path, &ignored) : NULL;
    if (!path || strcmp(basename(path), CLI_HOME_CONFIG) != 0)
        return NULL;
    STG_AUTO_FREE char *dir = cli_path_parent(path);
    return cli_home_exists(dir) ? STG_TAKE(dir) : NULL;
}

char *cli_home_choose(const struct cli_args *args, struct stg_error *err)
{
    if (cli_args_has(args, "dir"))
        return cli_path_resolve(cli_args_value(args, "dir"), err);
    const char *named = cli_args_value(args, "config");
    char *dir = cli_home_of(named ? named : getenv("SHARDSTAGE_CONFIG"));
    if (dir)
        return dir;
    if (named) {
        stg_error_set(err, EINVAL, "name the folder with --dir, or start a site's daemons yourself",
                      "%s is not a configuration that `shardstage up` wrote", named);
        return NULL;
    }
    STG_AUTO_FREE char *fallback = stg_config_default_dir();
    return cli_path_resolve(fallback, err);
}

int cli_home_create(const char *dir, struct stg_error *err)
{
    static const struct {
        const char *name;
        mode_t mode;
    } folders[] = { { "", 0755 }, { "/run", 0755 }, { "/log", 0700 } };
    if (!cli_home_exists(dir) && holds(dir, CLI_HOME_CONFIG))
        return stg_fail(err, EEXIST, "choose another --dir",
                        "%s holds a configuration that `shardstage up` did not write", dir);
    /* Root serves everyone, also from a folder that mktemp or a strict umask closed. One that
     * holds other things is not ours to open. */
    if (geteuid() == 0 && cli_places_is_empty(dir) && chmod(dir, 0755) < 0)
        return stg_fail(err, errno, NULL, "cannot open %s to other users: %m", dir);
    for (size_t i = 0; i < STG_COUNT(folders); i++) {
        STG_AUTO_FREE char *path = stg_format("%s%s", dir, folders[i].name);
        if (stg_make_dirs(path, folders[i].mode, err) < 0)
            return stg_error_advise(err, "give --dir a folder that you can write");
    }
    return 0;
}

int cli_home_lock(const char *dir, struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_format("%s/" LOCK_FILE, dir);
    STG_AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return stg_fail(err, errno, "run this as the folder's owner, or choose another --dir",
                        "cannot manage the daemons of %s: %m", dir);
    bool told = false;
    for (int64_t start_ms = stg_now_ms(); flock(fd, LOCK_EX | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK)
            return stg_fail(err, errno, "put --dir on a local disk", "cannot lock %s: %m", path);
        int64_t waited_ms = stg_now_ms() - start_ms;
        if (waited_ms > LOCK_TIMEOUT_MS)
            return stg_fail(err, ETIMEDOUT, "end it, then try again",
                            "another `up` or `down` is still at work on %s", dir);
        if (waited_ms > LOCK_QUIET_MS && !told)
            cli_note("waiting for another `up` or `down` on %s", dir);
        told = waited_ms > LOCK_QUIET_MS;
        stg_sleep_ms(LOCK_POLL_MS);
    }
    return stg_take_fd(&fd);
}

char *cli_home_barrier(const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        STG_AUTO_FREE char *folder = stg_format("%.*s", (int)(end - path), path);
        struct stat status;
        if (stat(folder, &status) == 0 && !(status.st_mode & S_IXOTH))
            return STG_TAKE(folder);
    }
    return NULL;
}
