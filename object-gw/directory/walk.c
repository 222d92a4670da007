/* walk.c - listing a directory store.
 *
 * Everything has two names: the URL by which it was reached, and its real path, with no link in
 * it. Bounds are checked on the real path, which is then opened without following any link. */
#include "directory/files.h"
#include "directory/resolve.h"

#include "shardstage/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define DEPTH_MAX 128 /* each level holds a descriptor */

STG_DEFINE_AUTO(DIR *, closedir)

struct walk {
    struct stg_gw_survey *survey;
    struct stg_dir_bounds bounds;
    unsigned depth;
    stg_gw_visit *visit;
    void *context;
};

struct folder {
    const struct folder *parent;
    const char *url; /* ends in '/' */
    const char *real;
    const char *name_prefix;
    unsigned level;
};

/* What a name turned out to be. */
struct target {
    char *real;
    struct stat status;
    int code; /* errno, if it could not be examined */
    bool outside;
};

static int walk_folder(struct walk *walk, const struct folder *folder, struct stg_error *err);

static const char *path_of(const char *url)
{
    return url + strlen(STG_FILE_SCHEME);
}

static void clear_walk(struct walk *walk)
{
    free(walk->bounds.root);
    free(walk->bounds.confine);
}

static void clear_target(struct target *target)
{
    free(target->real);
}

static int find_bounds(struct walk *walk, struct stg_error *err)
{
    const struct stg_store_config *store = walk->survey->store->settings;
    const char *confine = walk->survey->listing->confine;
    walk->bounds.root = realpath(store->root, NULL);
    if (!walk->bounds.root)
        return stg_fail(err, errno, "check the store's root, and that it is mounted",
                        "cannot open %s, the root of store '%s': %m", store->root, store->name);
    if (!confine)
        return 0;
    if (!stg_starts_with(confine, STG_FILE_SCHEME))
        return stg_fail(err, EACCES, NULL, "%s is not a folder of store '%s'", confine,
                        store->name);
    walk->bounds.confine = realpath(path_of(confine), NULL);
    if (!walk->bounds.confine)
        return stg_fail(err, errno, "check the path", "cannot open %s: %m", path_of(confine));
    return 0;
}

static struct target resolve(const struct walk *walk, const char *path)
{
    struct target target = { 0 };
    int rc = stg_dir_resolve(&walk->bounds, path, &target.real);
    target.outside = rc == -EXDEV;
    target.code = target.outside ? 0 : -rc;
    if (rc < 0)
        return target;
    STG_AUTO_CLOSE int fd = stg_dir_open(target.real, O_PATH);
    if (fd < 0 || fstat(fd, &target.status) < 0)
        target.code = fd < 0 ? -fd : errno;
    return target;
}

static bool is_absent(int code)
{
    return code == ENOENT || code == ENOTDIR;
}

static bool is_folder(const struct target *target)
{
    return !target->code && !target->outside && S_ISDIR(target->status.st_mode);
}

/* NULL for a fault of the file system, which fails the listing instead of thinning the dataset. */
static const char *reason_for(int code)
{
    if (is_absent(code))
        return "it is a symbolic link to nothing";
    if (code == ELOOP)
        return "it is a loop of symbolic links";
    if (code == ENAMETOOLONG)
        return "its path is too long";
    return code == EACCES ? "the daemon's user may not read it" : NULL;
}

static int unreadable(const char *url, int code, struct stg_error *err)
{
    return stg_fail(err, code,
                    code == EACCES ? "let the daemon's user read it; NFS may treat root as nobody"
                                   : "check the file system, then try again",
                    "cannot list %s: %m", path_of(url));
}

static int skip(struct walk *walk, const char *url, const char *reason, struct stg_error *err)
{
    return walk->visit(walk->context, &(struct stg_gw_entry){ .url = url, .unusable = reason },
                       err);
}

static int64_t mtime_ns(const struct stat *status)
{
    int64_t seconds = status->st_mtim.tv_sec;
    bool fits = seconds > INT64_MIN / 1000000000 && seconds < INT64_MAX / 1000000000;
    return fits ? seconds * 1000000000 + status->st_mtim.tv_nsec : 0;
}

/* Visits anything but a folder. */
static int visit_target(struct walk *walk, const char *url, const struct target *target,
                        struct stg_error *err)
{
    struct stg_gw_entry entry = { .url = url, .forbidden = target->outside };
    if (target->outside) {
        entry.unusable = "it leads outside the store's root or the folder that you may use";
        return walk->visit(walk->context, &entry, err);
    }
    if (target->code)
        return reason_for(target->code) ? skip(walk, url, reason_for(target->code), err)
                                        : unreadable(url, target->code, err);
    if (!S_ISREG(target->status.st_mode))
        return skip(walk, url, "it is a device, socket or pipe, not a regular file", err);
    if (strlen(target->real) >= PATH_MAX)
        return skip(walk, url, reason_for(ENAMETOOLONG), err);
    STG_AUTO_FREE char *resolved = stg_format(STG_FILE_SCHEME "%s", target->real);
    struct stg_dir_etag etag = stg_dir_etag(&target->status);
    entry.resolved = resolved;
    entry.etag = etag.text;
    entry.size = (uint64_t)target->status.st_size;
    entry.mtime_ns = mtime_ns(&target->status);
    return walk->visit(walk->context, &entry, err);
}

static int descend(struct walk *walk, const struct folder *parent, const char *url,
                   const char *real, struct stg_error *err)
{
    if (parent->level == walk->depth)
        return 0;
    STG_AUTO_FREE char *folder_url = stg_format("%s/", url);
    for (const struct folder *above = parent; above; above = above->parent)
        if (stg_dir_within(real, above->real))
            return skip(walk, url, "it is a link back to a folder that contains it", err);
    if (parent->level == DEPTH_MAX)
        return skip(walk, url, "it is nested too deeply", err);
    const struct folder folder = { parent, folder_url, real, "", parent->level + 1 };
    return walk_folder(walk, &folder, err);
}

static int walk_name(struct walk *walk, const struct folder *folder, int folder_fd,
                     const char *name, struct stg_error *err)
{
    STG_AUTO_FREE char *url = stg_format("%s%s", folder->url, name);
    struct target target STG_AUTO(clear_target) = {
        .real = stg_format("%s/%s", folder->real[1] ? folder->real : "", name),
    };
    if (fstatat(folder_fd, name, &target.status, AT_SYMLINK_NOFOLLOW) < 0)
        target.code = errno;
    if (target.code == ENOENT)
        return 0; /* deleted while we were listing */
    if (!target.code && S_ISLNK(target.status.st_mode)) {
        STG_AUTO_FREE char *link = target.real;
        target = resolve(walk, link);
    }
    return is_folder(&target) ? descend(walk, folder, url, target.real, err)
                              : visit_target(walk, url, &target, err);
}

static int visit_marker(struct walk *walk, const struct folder *folder, struct stg_error *err)
{
    STG_AUTO_FREE char *resolved = stg_format(STG_FILE_SCHEME "%s/", folder->real);
    const struct stg_gw_entry entry = { .url = folder->url, .resolved = resolved, .etag = "" };
    return walk->visit(walk->context, &entry, err);
}

static int walk_names(struct walk *walk, const struct folder *folder, DIR *names,
                      struct stg_error *err)
{
    bool empty = true;
    for (;;) {
        errno = 0;
        const struct dirent *item = readdir(names);
        if (!item && errno)
            return unreadable(folder->url, errno, err);
        if (!item)
            return empty && !folder->name_prefix[0] ? visit_marker(walk, folder, err) : 0;
        const char *name = item->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") ||
            stg_starts_with(name, STG_DIR_DRAFT_PREFIX) ||
            !stg_starts_with(name, folder->name_prefix))
            continue;
        empty = false;
        int rc = stg_gw_survey_check(walk->survey, err);
        if (rc == 0)
            rc = walk_name(walk, folder, dirfd(names), name, err);
        if (rc != 0)
            return rc;
    }
}

static int walk_folder(struct walk *walk, const struct folder *folder, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = stg_dir_open(folder->real, O_RDONLY | O_DIRECTORY);
    if (fd < 0 && folder->parent && reason_for(-fd))
        return is_absent(-fd) ? 0 : skip(walk, folder->url, reason_for(-fd), err);
    STG_AUTO(closedirp) DIR *names = fd < 0 ? NULL : fdopendir(fd);
    if (!names)
        return unreadable(folder->url, fd < 0 ? -fd : errno, err);
    stg_take_fd(&fd);
    return walk_names(walk, folder, names, err);
}

int stg_dir_list(struct stg_gw_survey *survey, const char *prefix, unsigned depth,
                 stg_gw_visit *visit, void *context, struct stg_error *err)
{
    struct walk walk STG_AUTO(
        clear_walk) = { .survey = survey, .depth = depth, .visit = visit, .context = context };
    int rc = find_bounds(&walk, err);
    if (rc < 0)
        return rc;
    const char *name_prefix = strrchr(prefix, '/') + 1;
    STG_AUTO_FREE char *url = stg_format("%.*s", (int)(name_prefix - prefix), prefix);
    struct target top STG_AUTO(clear_target) = resolve(&walk, path_of(url));
    if (top.outside)
        return stg_fail(err, EACCES, "name a folder within it, or ask the administrator for a rule",
                        "%s leads outside %s", path_of(url),
                        survey->listing->confine ? "the folder that you may use"
                                                 : survey->store->settings->root);
    if (top.code && !is_absent(top.code))
        return unreadable(url, top.code, err);
    if (!is_folder(&top))
        return 0;
    return walk_folder(&walk, &(struct folder){ NULL, url, top.real, name_prefix, 1 }, err);
}

static int stat_one(struct walk *walk, const char *url, struct stg_error *err)
{
    struct target target STG_AUTO(clear_target) = resolve(walk, path_of(url));
    if (is_absent(target.code) || is_folder(&target))
        return walk->visit(walk->context, &(struct stg_gw_entry){ .url = url, .missing = true },
                           err);
    if (target.code == EACCES)
        return unreadable(url, EACCES, err);
    return visit_target(walk, url, &target, err);
}

int stg_dir_stat(struct stg_gw_survey *survey, char *const *urls, size_t count, stg_gw_visit *visit,
                 void *context, struct stg_error *err)
{
    struct walk walk STG_AUTO(
        clear_walk) = { .survey = survey, .visit = visit, .context = context };
    int rc = find_bounds(&walk, err);
    for (size_t i = 0; i < count && rc == 0; i++) {
        rc = stg_gw_survey_check(survey, err);
        if (rc == 0)
            rc = stat_one(&walk, urls[i], err);
    }
    return rc;
}
