/* collector.c - listing a source: a folder or one object here, patterns and lists in names.c. */
#include "source/collector.h"

#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

static const char *problem_with(const struct stg_gw_entry *entry, const char *path)
{
    if (entry->unusable)
        return entry->unusable;
    if (stg_gw_is_folder(entry->url) && entry->size > 0)
        return "it ends in '/' like a folder, but holds data";
    if (entry->size > STG_OBJECT_MAX)
        return "it is larger than the 16 TiB that an object may be";
    if (strlen(entry->resolved) > STG_URL_MAX)
        return "its path is too long";
    return stg_gw_path_problem(path);
}

/* A directory store checks real paths itself, since a link may be spelt in many ways. */
static int check_confinement(const struct stg_gw_survey *survey, const char *url,
                             struct stg_error *err)
{
    const char *confine = survey->listing->confine;
    if (!confine || survey->store->backend->has_folders || stg_starts_with(url, confine))
        return 0;
    return stg_fail(err, EACCES, "ask the administrator for an allow rule", "%s is outside %s", url,
                    confine);
}

/* A key as the store's own tools show it; for a file, its whole path. */
static const char *key_of(const char *url)
{
    return url + stg_gw_url_origin_size(url) - stg_starts_with(url, STG_FILE_SCHEME);
}

int stg_collector_take(void *context, const struct stg_gw_entry *entry, struct stg_error *err)
{
    struct stg_collector *collector = context;
    const struct stg_listing *listing = collector->survey.listing;
    const char *path = entry->url + collector->top_size;
    if (++collector->reports > 2 * (uint64_t)STG_DATASET_FILES_MAX) /* entries may repeat */
        return stg_fail(err, E2BIG, "split it into several datasets",
                        "the source holds more than %d objects", STG_DATASET_FILES_MAX);
    int rc = check_confinement(&collector->survey, entry->url, err);
    if (rc < 0)
        return rc;
    const char *problem = problem_with(entry, path);
    if (problem)
        return listing->skipped(listing->context, key_of(entry->url), problem, err);
    if (!*path)
        return 0; /* the marker of the dataset's own folder */
    const struct stg_listed listed = { .path = path,
                                       .url = entry->resolved,
                                       .etag = entry->etag,
                                       .size = entry->size,
                                       .mtime_ns = entry->mtime_ns };
    return listing->found(listing->context, &listed, err);
}

int stg_collector_take_folder(struct stg_collector *collector, const char *url,
                              struct stg_error *err)
{
    struct stg_gw_survey *survey = &collector->survey;
    STG_AUTO_FREE char *folder = stg_format("%s%s", url, stg_gw_is_folder(url) ? "" : "/");
    uint64_t before = collector->reports;
    int rc = check_confinement(survey, folder, err);
    if (rc == 0)
        rc = survey->store->backend->list(survey, folder, 0, stg_collector_take, collector, err);
    return rc < 0 ? rc : collector->reports > before;
}

int stg_collector_take_named(void *context, const struct stg_gw_entry *entry, struct stg_error *err)
{
    if (entry->forbidden)
        return stg_fail(err, EACCES, "ask the administrator for an allow rule", "cannot use %s: %s",
                        key_of(entry->url), entry->unusable);
    return entry->missing ? 0 : stg_collector_take(context, entry, err);
}

/* The folder comes first: it wins over an object of its name, and SeaweedFS answers HEAD on a
 * folder as if it were an object. Returns as stg_collector_take_folder does. */
static int take_folder_or_object(struct stg_collector *collector, char *url, struct stg_error *err)
{
    struct stg_gw_survey *survey = &collector->survey;
    bool only_folder = stg_gw_is_folder(url);
    collector->top_size = strlen(url) + !only_folder;
    int listed = stg_collector_take_folder(collector, url, err);
    bool may_not_list = listed == -EACCES && collector->reports == 0;
    if (only_folder || (listed != 0 && !may_not_list))
        return listed;
    struct stg_error second;
    collector->top_size = stg_gw_folder_size(url, strlen(url));
    int rc = check_confinement(survey, url, &second);
    if (rc < 0)
        return listed; /* only the folder of that name may be used */
    rc =
        survey->store->backend->stat(survey, &url, 1, stg_collector_take_named, collector, &second);
    if (rc < 0) {
        *err = second;
        return rc;
    }
    return collector->reports > 0 ? 1 : listed;
}

static int take_plain(struct stg_collector *collector, char *url, struct stg_error *err)
{
    int rc = take_folder_or_object(collector, url, err);
    if (rc != 0)
        return STG_MIN(rc, 0);
    if (collector->survey.store->backend->has_folders)
        return stg_fail(err, ENOENT, "check the path, as the orchestrator's host sees it",
                        "there is no such %s: %s",
                        stg_gw_is_folder(url) ? "folder" : "file or folder", key_of(url));
    if (stg_gw_is_folder(url))
        return 0;
    return stg_fail(err, ENOENT, "check the spelling; for keys that begin like that, add '*'",
                    "there is no object %s, and no objects in a folder of that name", url);
}

static int take_source(struct stg_collector *collector, const struct stg_source *source,
                       struct stg_error *err)
{
    if (source->count == 0)
        return take_plain(collector, source->scope, err);
    collector->top_size = strlen(source->scope);
    int rc = check_confinement(&collector->survey, source->scope, err);
    if (rc == 0)
        rc = stg_collector_take_names(collector, source, err);
    /* "icon@2.png" may be just what it says. */
    struct stg_error ignored;
    if (rc == -ENOENT && source->literal && collector->reports == 0 &&
        take_plain(collector, source->literal, &ignored) == 0)
        return 0;
    return rc;
}

int stg_source_list(const struct stg_source *source, struct stg_stores *stores,
                    const struct stg_listing *listing, struct stg_error *err)
{
    STG_AUTO(stg_gw_store_releasep) struct stg_gw_store *store = NULL;
    STG_AUTO(stg_gw_loop_freep) struct stg_gw_loop *loop = NULL;
    int rc = stg_gw_store_acquire(stores, listing->store, source->scope, &store, err);
    if (rc == 0)
        rc = stg_gw_loop_new(&loop, err);
    if (rc < 0)
        return rc;
    struct stg_collector collector = {
        .survey = { .stores = stores, .store = store, .loop = loop, .listing = listing },
    };
    return take_source(&collector, source, err);
}
