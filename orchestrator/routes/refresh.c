#include "routes/routes.h"

#include "catalog/claims.h"
#include "http/fields.h"
#include "routes/describe.h"
#include "routes/lists.h"
#include "routes/source.h"
#include "work/quotas.h"

#include <errno.h>
#include <string.h>

/* call->reply already says whether anything changed. */
static int answer(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_reload(service, call->mark, &target, err) < 0)
        return -err->code;
    if (stg_quota_explain_hold(service, target.dataset.id, call->caller.person.uid, err) < 0)
        return -EDQUOT;
    stg_pins_follow(service->catalog);
    STG_AUTO_JSON json_t *dataset = stg_describe_dataset(service, &target);
    json_object_update(dataset, call->reply);
    json_decref(call->reply);
    call->reply = STG_TAKE(dataset);
    return 0;
}

static int stage_for_pins(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    (void)err;
    const struct stg_admission request = {
        .version = call->mark,
        .partial = stg_pins_all_partial(service->catalog, call->mark),
        .for_pins = true,
    };
    return stg_admit(service, call, &request, answer);
}

static bool pins_are_behind(struct stg_db *db, int64_t dataset, int64_t newest)
{
    return stg_db_number(db,
                         "SELECT 1 FROM pins JOIN versions v ON v.id = version"
                         " WHERE follows AND NOT held AND dataset = ? AND version != ?",
                         dataset, newest);
}

static json_t *held_users(struct stg_service *service, int64_t dataset)
{
    STG_AUTO_NUMBERS users = stg_pins_followers(service->catalog, dataset, true);
    json_t *names = json_array();
    for (size_t i = 0; i < users.count; i++)
        json_array_append_new(
            names, stg_json_from_text(stg_people_name(service->people, (uid_t)users.items[i])));
    return names;
}

static const struct stg_person *owner_of(struct stg_service *service, const struct stg_call *call,
                                         const struct stg_sharing *sharing)
{
    return sharing->owner == call->caller.person.uid
               ? &call->caller.person
               : stg_people_person(service->people, sharing->owner);
}

/* What an administrator shared is those files, and not whatever the owner names next. */
static int check_sharing(const struct stg_call *call, const struct stg_dataset *dataset,
                         struct stg_error *err)
{
    if (!dataset->sharing.share_granted || call->caller.admin)
        return 0;
    return stg_fail(err, EACCES, "run `shardstage set --private` on it first, or add a new dataset",
                    "an administrator shared %s, and its source now names other files",
                    dataset->name);
}

/* The older versions stay, so the scope has to go on covering them. */
static int merge_scope(struct stg_service *service, const struct stg_call *call,
                       struct stg_dataset *dataset, const char *scope, struct stg_error *err)
{
    size_t folder = 0;
    for (size_t i = 0; scope[i] && scope[i] == dataset->scope[i]; i++)
        folder = scope[i] == '/' ? i + 1 : folder;
    if (strcmp(scope, dataset->scope) == 0 || !dataset->scope[folder])
        return 0;
    dataset->scope[folder] = '\0';
    const struct stg_rules *rules = stg_people_rules(service->people);
    const struct stg_person *owner = owner_of(service, call, &dataset->sharing);
    if (!stg_principals_include(&rules->admins, owner) && !dataset->sharing.owner_granted &&
        !stg_grant_find(rules, dataset->store, dataset->scope, owner))
        return stg_fail(err, EACCES, "add the new source under another name",
                        "no one rule covers both the old and the new files of %s", dataset->name);
    return check_sharing(call, dataset, err);
}

static int publish(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    struct stg_dataset_listing *listing = call->state;
    STG_AUTO_DATASET dataset = { 0 }; /* its settings may have changed during the listing */
    if (!stg_dataset_load(catalog, listing->dataset.id, &dataset))
        return stg_fail(err, ENOENT, NULL, "%s was removed meanwhile", listing->dataset.name);
    if (merge_scope(service, call, &dataset, listing->dataset.scope, err) < 0)
        return -EACCES;
    free(dataset.list);
    dataset.list = STG_TAKE(listing->dataset.list);
    stg_dataset_save(catalog, &dataset);
    bool changed = listing->version != 0;
    if (changed) {
        stg_version_publish(catalog, &dataset, listing->version);
        stg_pins_hold(catalog, dataset.id);
    }
    stg_quota_release_pins(service);
    stg_listing_end(service, call);
    call->mark = stg_version_find(catalog, dataset.id, 0);
    bool moving = pins_are_behind(catalog->db, dataset.id, call->mark);
    call->reply = json_pack("{s:b, s:b, s:o}", "changed", changed, "pins_moving", moving,
                            "pins_over_quota", held_users(service, dataset.id));
    /* The version is committed first, and stays whatever becomes of the pins. */
    return stg_call_wait(call, STG_TOPIC_TIME, 0, moving ? stage_for_pins : answer);
}

/* A listing has the rights of the owner, whoever asks for it, since the owner will read it. One
 * who was given the dataset without a rule may list what it already covers. */
static int confine(struct stg_service *service, const struct stg_call *call,
                   struct stg_dataset_listing *listing, const char *scope, bool same_source,
                   struct stg_error *err)
{
    const struct stg_sharing *sharing = &listing->dataset.sharing;
    if (!same_source && check_sharing(call, &listing->dataset, err) < 0)
        return -EACCES;
    int rc = stg_source_confine(service, listing, owner_of(service, call, sharing), err);
    if (rc == 0 || !same_source || !(sharing->owner_granted || call->caller.admin))
        return rc;
    bool is_folder = scope[strlen(scope) - 1] == '/';
    listing->confine = is_folder || strncmp(scope, "file:", strlen("file:")) == 0
                           ? stg_format("%s%s", scope, is_folder ? "" : "/")
                           : NULL;
    return 0;
}

int stg_route_refresh(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    const char *list = NULL;
    if (stg_target_find(service, call, STG_TO_MANAGE | STG_TO_READ | STG_WHOLE_DATASET, &target,
                        err) < 0 ||
        stg_field_text(call, "list", &list, err) < 0 ||
        (list && stg_list_check(service->catalog->db, list, call->caller.person.uid, err) < 0))
        return -err->code;
    if (list && !target.dataset.list)
        return stg_fail(err, EINVAL, NULL, "the source of %s is not a list", target.ref.name);
    int rc = stg_source_await(service, call, target.ref.name, list ? list : target.dataset.list);
    if (rc != 0)
        return rc;
    struct stg_dataset_listing *listing = stg_listing_new(service, call, target.ref.name);
    stg_dataset_load(service->catalog, target.dataset.id, &listing->dataset);
    listing->previous = target.version.digest;
    STG_AUTO_FREE char *old_text =
        list ? stg_list_text(service->catalog->db, target.dataset.list) : NULL;
    if (list) {
        free(listing->dataset.list);
        listing->dataset.list = stg_copy(list);
    }
    if (stg_db_check(service->catalog->db, err) < 0 ||
        stg_source_prepare(service, listing, err) < 0 ||
        confine(service, call, listing, target.dataset.scope,
                !old_text || strcmp(old_text, listing->list_text) == 0, err) < 0)
        return -err->code;
    return stg_listing_start(listing, publish, err);
}
