/* The routes that bring data into the cache and claim it. */
#include "routes/routes.h"

#include "catalog/claims.h"
#include "catalog/tallies.h"
#include "http/fields.h"
#include "metrics/monitor.h"
#include "routes/describe.h"
#include "shardstage/system.h"
#include "work/directory.h"
#include "work/quotas.h"

#include <errno.h>
#include <string.h>

#define WAIT_MAX_MS 10000
#define PIN_MAX_MS (INT64_C(100) * 365 * 24 * 3600 * 1000)
#define JOB_NAME_MAX 128

int stg_answer_progress(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_reload(service, call->mark, &target, err) < 0)
        return -err->code;
    stg_pins_follow(service->catalog);
    call->reply = stg_describe_progress(service->catalog, &target.version);
    stg_waits_tell_version(&service->monitor->waits, call->mark, call->reply, stg_now_ms());
    return 0;
}

static int admit(struct stg_service *service, struct stg_call *call, struct stg_admission request,
                 stg_handler *then, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_field_flag(call, "partial", &request.partial, err) < 0 ||
        stg_target_find(service, call, STG_TO_READ, &target, err) < 0)
        return -err->code;
    request.version = target.version.id;
    request.user = call->caller.person.uid;
    /* Staging more of a version makes a partial claim on it grow. */
    request.counted |= stg_version_claimed_by(service->catalog, request.version, request.user);
    return stg_admit(service, call, &request, then);
}

int stg_route_stage(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    return admit(service, call, (struct stg_admission){ 0 }, stg_answer_progress, err);
}

static int record_pin(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_reload(service, call->mark, &target, err) < 0)
        return -err->code;
    int64_t for_ms = stg_json_int(call->body, "for_ms");
    const struct stg_pin pin = {
        .user = call->caller.person.uid,
        .follows = !strchr(call->parts[0], '@'),
        .partial = stg_json_bool(call->body, "partial"),
        .expires_ms = for_ms ? stg_wall_ms() + for_ms : 0,
    };
    stg_pin_add(service->catalog, &target.version, &pin);
    /* A refresh has overtaken the admission, and no quota was asked about its version. */
    if (pin.follows && stg_version_find(service->catalog, target.dataset.id, 0) != call->mark) {
        stg_pin_set_held(service->catalog, target.dataset.id, pin.user, true);
        service->catalog->changes |= STG_CHANGED_ROOM;
    }
    if (stg_answer_progress(service, call, err) < 0)
        return -err->code;
    json_object_set_new(call->reply, "for_ms", for_ms ? json_integer(for_ms) : json_null());
    return 0;
}

int stg_route_pin(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    int64_t for_ms = 0;
    if (stg_field_number(call, "for_ms", 1, PIN_MAX_MS, &for_ms, err) < 0)
        return stg_fail(err, EINVAL, "leave it out for a pin that never expires",
                        "a pin lasts from 1 ms to 100 years");
    if (stg_quota_check_pin(service, call->caller.person.uid, &for_ms, err) < 0)
        return -EDQUOT;
    json_object_set_new(call->body, "for_ms", json_integer(for_ms));
    const struct stg_admission request = { .counted = true,
                                           .follows = !strchr(call->parts[0], '@') };
    return admit(service, call, request, record_pin, err);
}

/* People may drop their own claims on a dataset that they can no longer see. */
int stg_route_unpin(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    STG_AUTO_TARGET target = { 0 };
    struct stg_ref ref;
    const char *name = NULL;
    uid_t user = call->caller.person.uid;
    if (stg_ref_parse(call->parts[0], &ref, err) < 0 ||
        stg_field_text(call, "user", &name, err) < 0 ||
        (name && stg_directory_parse(service->directory, false, name, &user, err) < 0))
        return -err->code;
    if (user != call->caller.person.uid && !call->caller.admin)
        return stg_fail(err, EACCES, "ask that user, or an administrator",
                        "only an administrator may drop another's pin");
    int64_t removed =
        stg_pin_remove(catalog, stg_dataset_find(catalog, ref.name), ref.version, user);
    if (removed == 0 && stg_target_find(service, call, STG_TO_SEE, &target, err) < 0)
        return -err->code;
    call->reply = json_pack("{s:I}", "removed", (json_int_t)removed);
    return 0;
}

static int record_lease(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    stg_lease_take(service->catalog, call->mark, call->parts[1], call->caller.person.uid,
                   call->caller.pid);
    return stg_answer_progress(service, call, err);
}

static int begin_lease(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    stg_wait_for_version(&service->monitor->waits, call->mark, call->arrived_ms);
    return record_lease(service, call, err);
}

int stg_route_lease(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (strlen(call->parts[1]) > JOB_NAME_MAX)
        return stg_fail(err, EINVAL, NULL, "a job's name has at most %d bytes", JOB_NAME_MAX);
    if (stg_target_find(service, call, STG_TO_READ, &target, err) < 0)
        return -err->code;
    call->mark = target.version.id;
    bool held = stg_db_number(service->catalog->db,
                              "SELECT 1 FROM leases WHERE version = ? AND job = ? AND user = ?",
                              call->mark, call->parts[1], call->caller.person.uid);
    return held ? record_lease(service, call, err)
                : admit(service, call, (struct stg_admission){ .counted = true }, begin_lease, err);
}

int stg_route_release(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    STG_AUTO_TARGET target = { 0 };
    struct stg_ref ref;
    if (stg_ref_parse(call->parts[0], &ref, err) < 0)
        return -EINVAL;
    catalog->changes |= STG_CHANGED_ROOM;
    if (stg_db_run(catalog->db,
                   "DELETE FROM leases WHERE job = ?1 AND (user = ?2 OR ?3) AND version IN"
                   " (SELECT id FROM versions WHERE dataset = ?4 AND (?5 = 0 OR number = ?5))",
                   call->parts[1], call->caller.person.uid, call->caller.admin,
                   stg_dataset_find(catalog, ref.name), ref.version) > 0)
        return 0;
    return stg_target_find(service, call, STG_TO_SEE, &target, err);
}

static int answer_when_done(struct stg_service *service, struct stg_call *call,
                            struct stg_error *err)
{
    int64_t wait_ms = stg_call_query(call, "wait_ms");
    int64_t deadline_ms = call->arrived_ms + STG_MIN(wait_ms, WAIT_MAX_MS);
    struct stg_sums sums = stg_tallies_sum(service->catalog, call->mark);
    if (stg_standing_of(&sums).done || stg_now_ms() >= deadline_ms)
        return stg_answer_progress(service, call, err);
    return stg_call_wait(call, STG_TOPIC_PROGRESS, deadline_ms, answer_when_done);
}

int stg_route_progress(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, STG_TO_SEE, &target, err) < 0)
        return -err->code;
    call->mark = target.version.id;
    return answer_when_done(service, call, err);
}
