#include "directory/resolve.h"

#include "directory/files.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define LINKS_MAX 40 /* as in the kernel */

struct resolver {
    const struct stg_dir_bounds *bounds;
    char at[PATH_MAX]; /* a real path; empty for the top */
    bool at_folder;
    unsigned links;
};

static int follow(struct resolver *resolver, const char *path);

static bool in_bounds(const struct resolver *resolver)
{
    const struct stg_dir_bounds *bounds = resolver->bounds;
    return stg_dir_within(bounds->root, resolver->at) &&
           (!bounds->confine || stg_dir_within(bounds->confine, resolver->at));
}

static void go_up(struct resolver *resolver)
{
    char *slash = strrchr(resolver->at, '/');
    if (slash)
        *slash = '\0';
}

static int follow_link(struct resolver *resolver)
{
    STG_AUTO_FREE char *target = stg_alloc(PATH_MAX, 1);
    int rc = readlink(resolver->at, target, PATH_MAX - 1) < 0 ? -errno : 0;
    go_up(resolver);
    if (rc == 0 && ++resolver->links > LINKS_MAX)
        rc = -ELOOP;
    return rc < 0 ? rc : follow(resolver, target);
}

static int go_down(struct resolver *resolver, const char *name, size_t size)
{
    struct stat status;
    char *end = resolver->at + strlen(resolver->at);
    if (size + 2 > (size_t)(resolver->at + sizeof resolver->at - end))
        return -ENAMETOOLONG;
    *end = '/';
    *(char *)mempcpy(end + 1, name, size) = '\0';
    if (lstat(resolver->at, &status) < 0)
        return -errno;
    if (S_ISLNK(status.st_mode))
        return follow_link(resolver);
    resolver->at_folder = S_ISDIR(status.st_mode);
    return 0;
}

/* Out of bounds, ".." may only lead a path: "/private/guess/../../mine" would test the guess. */
static int follow(struct resolver *resolver, const char *path)
{
    bool descended = false;
    if (*path == '/')
        resolver->at[0] = '\0';
    while (*path) {
        size_t size = strcspn(path, "/");
        int rc = 0;
        if (size == 2 && strncmp(path, "..", 2) == 0) {
            if (descended && !in_bounds(resolver))
                return -EXDEV;
            go_up(resolver);
        } else if (size > 1 || (size == 1 && *path != '.')) {
            descended = true;
            rc = go_down(resolver, path, size);
        }
        if (rc == 0 && path[size] == '/' && !resolver->at_folder)
            rc = -ENOTDIR;
        if (rc < 0)
            return rc;
        path += size + (path[size] == '/');
    }
    return 0;
}

int stg_dir_resolve(const struct stg_dir_bounds *bounds, const char *path, char **real)
{
    struct resolver resolver = { .bounds = bounds, .at_folder = true };
    int rc = follow(&resolver, path);
    if (!in_bounds(&resolver))
        return -EXDEV;
    if (rc == 0)
        *real = stg_copy(resolver.at[0] ? resolver.at : "/");
    return rc;
}
