/* What people do to an output through the routes of datasets. */
#include "outputs/routes.h"

#include "outputs/care.h"
#include "outputs/chores.h"
#include "outputs/describe.h"
#include "outputs/orders.h"
#include "routes/routes.h"
#include "routes/target.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/quotas.h"

#include <errno.h>

#define DROP_WAIT_MS 30000
#define CLOSE_WAIT_MS 3500 /* for a release or a heartbeat to show that a file was closed */
#define HEARTBEAT_MS 2500
#define RECHECK_MS 100

int stg_output_target(struct stg_service *service, const struct stg_call *call, unsigned rights,
                      struct stg_output *out, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, rights | STG_OR_OUTPUT, &target, err) < 0)
        return -err->code;
    if (!stg_output_load(stg_outputs_of(service), target.output, out))
        return stg_fail(err, EINVAL, "add one with `shardstage add NAME FOLDER --output`",
                        "%s is not an output", target.ref.name);
    return 0;
}

int stg_route_output_show(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_OUTPUT output = { 0 };
    if (stg_output_target(service, call, STG_TO_SEE, &output, err) < 0)
        return -err->code;
    call->reply = stg_describe_output(service, output.id);
    return 0;
}

static int set(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_OUTPUT output = { 0 };
    if (stg_output_target(service, call, STG_TO_MANAGE, &output, err) < 0)
        return -err->code;
    int copies = output.dataset.copies;
    if (stg_output_settings_apply(service, call, &output.dataset, err) < 0)
        return -err->code;
    stg_dataset_save(service->catalog, &output.dataset);
    if (stg_quota_check_copies(service, &output.dataset, copies, err) < 0)
        return -EDQUOT;
    stg_db_run(service->catalog->db, "UPDATE inodes SET uid = ? WHERE ino = ?",
               output.dataset.sharing.owner, output.id);
    stg_outputs_review_dirty(stg_outputs_of(service));
    return stg_route_output_show(service, call, err);
}

static int64_t cached_bytes(struct stg_db *db, int64_t output)
{
    return stg_db_number(db, "SELECT cached FROM outputs WHERE id = ?", output);
}

/* call->mark is the last blob that was seen, and freed_bytes starts as what was cached. */
static int evict(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_outputs *outputs = stg_outputs_of(service);
    STG_AUTO_OUTPUT output = { 0 };
    if (stg_output_target(service, call, STG_TO_MANAGE, &output, err) < 0)
        return -err->code;
    json_int_t kept_bytes = cached_bytes(outputs->db, output.id);
    if (!call->reply)
        call->reply = json_pack("{s:I}", "freed_bytes", kept_bytes);
    STG_AUTO_NUMBERS blobs = stg_db_numbers(outputs->db,
                                            "SELECT id FROM blobs WHERE output = ? AND state = 0 "
                                            "AND holders > 0 AND id > ? ORDER BY id LIMIT ?",
                                            output.id, call->mark, STG_OUTPUT_BATCH);
    for (size_t i = 0; i < blobs.count; i++)
        stg_care_review(outputs, blobs.items[i], true);
    call->mark = blobs.count == STG_OUTPUT_BATCH ? blobs.items[blobs.count - 1] : INT64_MAX;
    int64_t deadline_ms = call->arrived_ms + DROP_WAIT_MS;
    if (call->mark < INT64_MAX)
        return stg_call_wait(call, STG_TOPIC_TIME, 0, evict);
    if (stg_now_ms() < deadline_ms &&
        stg_db_number(outputs->db, "SELECT 1 FROM blob_orders WHERE output = ? AND kind = ?",
                      output.id, STG_DO_DROP))
        return stg_call_wait(call, STG_TOPIC_UPLOADS, deadline_ms, evict);
    json_int_t freed_bytes = STG_MAX(stg_json_int(call->reply, "freed_bytes") - kept_bytes, 0);
    json_object_update_new(
        call->reply,
        json_pack("{s:I, s:I, s:s?}", "freed_bytes", freed_bytes, "kept_bytes", kept_bytes,
                  "kept_because",
                  kept_bytes > 0
                      ? "it is being written, is not yet uploaded, or is on a node that is down"
                      : NULL));
    return 0;
}

static int check_idle(struct stg_outputs *outputs, const struct stg_output *output,
                      struct stg_error *err)
{
    const char *name = output->dataset.name;
    STG_EACH_ROW (outputs->db, "SELECT view FROM writes WHERE output = ? AND state = 1", output->id)
        return stg_fail(err, EAGAIN, "let its writers end",
                        "cannot remove %s: a file of it is being written on %s", name,
                        stg_row_text(&row, 0));
    if (stg_db_number(outputs->db,
                      "SELECT 1 FROM changes WHERE output = ?1 UNION ALL SELECT 1 FROM walks WHERE "
                      "output = ?1",
                      output->id)) {
        stg_error_set(err, EBUSY, NULL,
                      "cannot remove %s: it has changes that are not yet in the store", name);
        return stg_error_advise(
            err, "run `shardstage flush %s`, or first remove the files that you don't want", name);
    }
    if (stg_db_number(outputs->db, "SELECT 1 FROM readers WHERE output = ? AND confirmed > ?",
                      output->id, outputs->now_ms - HEARTBEAT_MS))
        return stg_fail(err, EAGAIN, "let its readers end",
                        "cannot remove %s: a file of it is open", name);
    return 0;
}

static int forget(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_outputs *outputs = stg_outputs_of(service);
    STG_AUTO_OUTPUT output = { 0 };
    if (stg_output_target(service, call, STG_TO_MANAGE, &output, err) < 0)
        return -err->code;
    int rc = check_idle(outputs, &output, err);
    if (rc == -EAGAIN && stg_now_ms() < call->arrived_ms + CLOSE_WAIT_MS)
        return stg_call_wait(call, STG_TOPIC_TIME, stg_now_ms() + RECHECK_MS, forget);
    if (rc < 0) {
        err->code = EBUSY;
        return -EBUSY;
    }
    stg_output_remove(outputs, &output);
    return 0;
}

stg_handler *stg_output_handler(struct stg_service *service, const struct stg_call *call)
{
    static const struct {
        stg_handler *of_dataset;
        stg_handler *of_output;
    } pairs[] = {
        { stg_route_show, stg_route_output_show },
        { stg_route_refresh, stg_route_output_refresh },
        { stg_route_set, set },
        { stg_route_evict, evict },
        { stg_route_remove, forget },
    };
    if (call->handler == stg_route_add && stg_json_bool(call->body, "output"))
        return stg_route_output_add;
    for (size_t i = 0; i < STG_COUNT(pairs); i++)
        if (call->handler == pairs[i].of_dataset &&
            stg_output_find(service->catalog->db, call->parts[0]))
            return pairs[i].of_output;
    return call->handler;
}
