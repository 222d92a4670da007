/* Keeping view.state_dir stocked with what readers will need, and clear of what they cannot. */
#include "read/mirror_state.h"
#include "shardstage/text.h"

#include <dirent.h>
#include <string.h>

/* Manifests this small cost so little that every host keeps them, staged or not. */
#define SMALL_VERSION_FILES 10000
#define PAUSE_MS 50
#define RETRY_MS 1000

/* Returns false if something is left to do. */
static bool stock_version(const struct stg_known_version *version, bool newest)
{
    struct stg_volume *volume = version->volume;
    bool needed = version->reserved || volume->manifest;
    struct stg_error err;
    if (needed)
        stg_volume_update_hints(volume);
    if ((needed || (newest && version->files <= SMALL_VERSION_FILES)) &&
        stg_volume_save_manifest(volume, &err) < 0)
        return false;
    return !needed || stg_volume_hints_current(volume);
}

static bool stock(struct stg_mirror *mirror)
{
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(mirror);
    bool complete = true;
    for (size_t i = 0; i < names->dataset_count && !mirror->stopping; i++) {
        const struct stg_known_dataset *dataset = &names->datasets[i];
        for (size_t j = 0; j < dataset->version_count; j++)
            complete &= stock_version(&dataset->versions[j], j + 1 == dataset->version_count);
    }
    return complete;
}

/* Returns whether a reader has doubted its hints. */
static bool await_work(struct stg_mirror *mirror, bool unfinished)
{
    STG_HOLD(&mirror->lock);
    while (!unfinished && !mirror->stopping && !mirror->keeper_due && !mirror->hints_doubted)
        pthread_cond_wait(&mirror->keeper_wake, &mirror->lock);
    bool doubted = mirror->hints_doubted;
    mirror->keeper_due = mirror->hints_doubted = false;
    return doubted;
}

void *stg_mirror_keep(void *argument)
{
    struct stg_mirror *mirror = argument;
    bool complete = true;
    while (!mirror->stopping) {
        /* Hints are wrong only if their epoch has moved, which the namespace tells cheaply. */
        if (await_work(mirror, !complete))
            stg_mirror_sync_sparingly(mirror);
        complete = stock(mirror);
        stg_mirror_pause(mirror, complete ? PAUSE_MS : RETRY_MS);
    }
    return NULL;
}

void stg_volume_doubt_hints(struct stg_volume *volume)
{
    struct stg_mirror *mirror = volume->mirror;
    STG_HOLD(&mirror->lock);
    if (!mirror->hints_doubted)
        pthread_cond_broadcast(&mirror->keeper_wake);
    mirror->hints_doubted = true;
}

static json_t *listed_uids(const struct stg_namespace *names)
{
    json_t *uids = json_object();
    for (size_t i = 0; i < names->dataset_count; i++) {
        const struct stg_known_dataset *dataset = &names->datasets[i];
        for (size_t j = 0; j < dataset->version_count; j++)
            json_object_set_new(uids, stg_id_text(&dataset->versions[j].uid).text, json_true());
    }
    return uids;
}

static bool is_orphan(const char *name, const json_t *uids)
{
    struct stg_id_text uid = { 0 };
    struct stg_id parsed;
    size_t length = sizeof uid.text - 1;
    if (strlen(name) <= length ||
        (strcmp(name + length, ".manifest") != 0 && strcmp(name + length, ".hints") != 0))
        return false;
    memcpy(uid.text, name, length);
    return stg_id_parse(uid.text, &parsed) && !json_object_get(uids, uid.text);
}

void stg_mirror_sweep(const char *folder, const struct stg_namespace *names, bool leftovers)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    STG_AUTO_JSON json_t *uids = listed_uids(names);
    for (const struct dirent *file; (file = readdir(listing));) {
        if (leftovers ? stg_starts_with(file->d_name, STG_PARTIAL_PREFIX)
                      : is_orphan(file->d_name, uids))
            unlinkat(dirfd(listing), file->d_name, 0);
    }
    closedir(listing);
}
