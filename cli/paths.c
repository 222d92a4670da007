#include "paths.h"

#include "shardstage/scope.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

char *cli_current_dir(struct stg_error *err)
{
    char *dir = getcwd(NULL, 0);
    if (!dir)
        stg_error_set(err, errno, "give an absolute path", "cannot find the current folder: %m");
    return dir;
}

char *cli_path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash > path ? stg_format("%.*s", (int)(slash - path), path) : stg_copy("/");
}

static char *child_of(const char *dir, const char *name)
{
    return stg_format("%s/%s", strcmp(dir, "/") == 0 ? "" : dir, name);
}

static char *step_out_of(const char *dir)
{
    struct stat status;
    bool link = lstat(dir, &status) == 0 && S_ISLNK(status.st_mode);
    STG_AUTO_FREE char *real = link ? realpath(dir, NULL) : NULL;
    return cli_path_parent(real ? real : dir);
}

static char *step_into_real(const char *dir, const char *name)
{
    STG_AUTO_FREE char *child = child_of(dir, name);
    char *real = realpath(child, NULL);
    return real ? real : STG_TAKE(child);
}

static char *walk(const char *base, const char *path, char *(*step)(const char *, const char *))
{
    char *at = stg_copy(path[0] == '/' ? "/" : base);
    STG_AUTO_FREE char *components = stg_copy(path);
    char *rest = NULL;
    for (char *name = strtok_r(components, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, ".") == 0)
            continue;
        char *next = strcmp(name, "..") == 0 ? step_out_of(at) : step(at, name);
        free(at);
        at = next;
    }
    return at;
}

char *cli_path_join(const char *base, const char *path)
{
    STG_AUTO_FREE char *joined = walk(base, path, child_of);
    bool final_slash = path[0] && path[strlen(path) - 1] == '/';
    return final_slash ? child_of(joined, "") : STG_TAKE(joined);
}

char *cli_path_resolve(const char *path, struct stg_error *err)
{
    STG_AUTO_FREE char *base = path[0] == '/' ? stg_copy("/") : cli_current_dir(err);
    return base ? walk(base, path, step_into_real) : NULL;
}
