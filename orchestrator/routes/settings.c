#include "routes/settings.h"

#include "http/fields.h"
#include "routes/describe.h"
#include "routes/routes.h"
#include "shardstage/system.h"
#include "work/directory.h"
#include "work/quotas.h"

#include <errno.h>

#define SETTLE_WAIT_MS 30000

static int apply_share(struct stg_service *service, const struct stg_call *call,
                       struct stg_sharing *sharing, struct stg_error *err)
{
    const char *group = NULL;
    if (stg_field_text(call, "group", &group, err) < 0)
        return -EINVAL;
    int share = group ? STG_SHARE_GROUP : -1;
    if (stg_field_choice(call, "share", stg_share_names, &share, err) < 0)
        return -EINVAL;
    if (share < 0)
        return 0;
    if ((share == STG_SHARE_GROUP) != (group != NULL))
        return stg_fail(err, EINVAL, NULL, "a group goes with the share 'group', and only with it");
    if (group && stg_directory_parse(service->directory, true, group, &sharing->gid, err) < 0)
        return -err->code;
    sharing->share = share;
    sharing->share_granted = !stg_share_within_rules(stg_people_rules(service->people), sharing);
    if (sharing->share_granted && !call->caller.admin)
        return stg_fail(err, EACCES, "ask an administrator to share it",
                        "no allow rule lets %s%s use %s", group ? "the group " : "everyone",
                        group ? group : "", sharing->scope);
    return group ? stg_directory_need_group(service->directory, sharing->gid, err) : 0;
}

static int apply_owner(struct stg_service *service, const struct stg_call *call,
                       struct stg_sharing *sharing, struct stg_error *err)
{
    const char *name = NULL;
    uid_t owner = sharing->owner;
    if (stg_field_text(call, "owner", &name, err) < 0 ||
        (name && stg_directory_parse(service->directory, false, name, &owner, err) < 0))
        return -err->code;
    if (owner == sharing->owner)
        return 0;
    if (!call->caller.admin)
        return stg_fail(err, EACCES, "ask an administrator",
                        "only an administrator may give a dataset away");
    if (stg_directory_need_user(service->directory, owner, err) < 0)
        return -err->code;
    sharing->owner = owner;
    sharing->owner_granted =
        !stg_grant_find(stg_people_rules(service->people), sharing->store, sharing->scope,
                        stg_people_person(service->people, owner));
    return 0;
}

static int apply_format(const struct stg_call *call, struct stg_dataset *dataset,
                        struct stg_error *err)
{
    static const char *const formats[] = { "auto", "webdataset", "tfrecord", "raw", NULL };
    int format = -1;
    if (stg_field_choice(call, "format", formats, &format, err) < 0)
        return -EINVAL;
    if (format >= 0) {
        free(dataset->format);
        dataset->format = format > 0 ? stg_copy(formats[format]) : NULL;
    }
    return 0;
}

int stg_settings_apply(struct stg_service *service, const struct stg_call *call,
                       struct stg_dataset *dataset, struct stg_error *err)
{
    int layout = dataset->layout;
    int64_t copies = dataset->copies;
    if (stg_field_choice(call, "layout", stg_layout_names, &layout, err) < 0 ||
        stg_field_number(call, "copies", 1, STG_SLOTS, &copies, err) < 0 ||
        apply_format(call, dataset, err) < 0 ||
        apply_share(service, call, &dataset->sharing, err) < 0 ||
        apply_owner(service, call, &dataset->sharing, err) < 0)
        return -err->code;
    dataset->layout = layout;
    dataset->copies = (int)copies;
    return 0;
}

static int check_fit(struct stg_catalog *catalog, int64_t dataset, struct stg_error *err)
{
    STG_AUTO_NUMBERS versions = stg_db_numbers(
        catalog->db, "SELECT id FROM versions WHERE dataset = ? AND kept > 0 AND id IN claimed",
        dataset);
    for (size_t i = 0; i < versions.count; i++) {
        struct stg_version version;
        if (stg_version_load(catalog, versions.items[i], &version) &&
            stg_admission_check(catalog, &version, err) < 0)
            return -err->code;
    }
    return 0;
}

/* The answer waits for the new placement, but not for the data to move. */
static int answer_when_placed(struct stg_service *service, struct stg_call *call,
                              struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_reload(service, call->mark, &target, err) < 0)
        return -err->code;
    int64_t deadline_ms = call->arrived_ms + SETTLE_WAIT_MS;
    if (stg_now_ms() < deadline_ms &&
        stg_db_number(service->catalog->db,
                      "SELECT 1 FROM versions WHERE dataset = ? AND unsettled IS NOT NULL",
                      target.dataset.id))
        return stg_call_wait(call, STG_TOPIC_PROGRESS, deadline_ms, answer_when_placed);
    call->reply = stg_describe_dataset(service, &target);
    return 0;
}

int stg_route_set(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, STG_TO_MANAGE | STG_WHOLE_DATASET, &target, err) < 0 ||
        stg_settings_apply(service, call, &target.dataset, err) < 0)
        return -err->code;
    stg_dataset_save(service->catalog, &target.dataset);
    if (target.dataset.copies < target.version.copies)
        service->catalog->changes |= STG_CHANGED_ROOM; /* in quotas too */
    else if (stg_quota_check_copies(service, &target.dataset, target.version.copies, err) < 0)
        return -EDQUOT;
    bool harder = target.dataset.copies > target.version.copies ||
                  target.dataset.layout > target.version.layout;
    if (harder && check_fit(service->catalog, target.dataset.id, err) < 0)
        return -err->code;
    call->mark = target.version.id;
    return answer_when_placed(service, call, err);
}
