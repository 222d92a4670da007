/* Waiting for an output's uploads. */
#include "outputs/routes.h"

#include "http/fields.h"
#include "outputs/describe.h"
#include "outputs/flush.h"
#include "outputs/rights.h"
#include "outputs/tree.h"
#include "routes/target.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define WAIT_MAX_MS 10000
#define RECHECK_MS 250

/* Until a node has said what it holds, it may have data that no view could commit. */
static const struct stg_node *find_unheard(const struct stg_cluster *cluster)
{
    for (size_t i = 0; i < cluster->count; i++)
        if (cluster->nodes[i]->health == STG_UP &&
            cluster->nodes[i]->contact.blobs.inventory != STG_INVENTORY_DONE)
            return cluster->nodes[i];
    return NULL;
}

/* A node that is down and has some of the data, or a program; NULL while uploads simply run. */
static json_t *describe_wait(struct stg_outputs *outputs, const struct stg_flush *flush,
                             const char *pending)
{
    const struct stg_cluster *cluster = &outputs->catalog->cluster;
    bool any_up = false;
    for (size_t i = 0; i < cluster->count; i++)
        any_up |= cluster->nodes[i]->health == STG_UP;
    STG_EACH_ROW (
        outputs->db,
        "SELECT node FROM (SELECT ino FROM changes WHERE output = ? AND put = 1"
        " ORDER BY first LIMIT 64) JOIN inodes i USING (ino) JOIN copies c ON c.blob = i.blob",
        flush->output) {
        const struct stg_node *node = stg_cluster_node(cluster, stg_row_int(&row, 0));
        if (node && node->health != STG_UP)
            return json_sprintf("node %s, which is down", node->name);
    }
    if (stg_flush_lingers(outputs, flush, pending))
        return json_sprintf("the program that still has %s mapped or open", pending);
    return any_up ? NULL : json_string("a cache node");
}

/* The part of unflushed_bytes that running uploads have sent. */
static json_int_t count_sent(struct stg_outputs *outputs, int64_t output)
{
    const struct stg_cluster *cluster = &outputs->catalog->cluster;
    json_int_t bytes = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        const struct stg_blob_contact *contact = &cluster->nodes[i]->contact.blobs;
        for (size_t j = 0; j < STG_COUNT(contact->sending) && contact->sending[j].order; j++)
            bytes += stg_db_number(
                outputs->db, "SELECT min(size, ?) FROM blob_orders WHERE id = ? AND output = ?",
                contact->sending[j].bytes, contact->sending[j].order, output);
    }
    return bytes;
}

static int find_output(struct stg_service *service, struct stg_call *call, bool overwrite,
                       struct stg_output *out, struct stg_error *err)
{
    struct stg_call as = *call;
    as.caller.admin |= call->caller.slurm && !overwrite;
    if (stg_output_target(service, &as, overwrite ? STG_TO_MANAGE : STG_TO_SEE, out, err) < 0)
        return -err->code;
    return overwrite ? stg_output_check_caller(service, &out->dataset, &call->caller, err) : 0;
}

int stg_route_output_flush(struct stg_service *service, struct stg_call *call,
                           struct stg_error *err)
{
    struct stg_outputs *outputs = stg_outputs_of(service);
    STG_AUTO_OUTPUT output = { 0 };
    const char *under = "";
    bool overwrite = false;
    if (stg_field_flag(call, "overwrite", &overwrite, err) < 0 ||
        stg_field_text(call, "under", &under, err) < 0 ||
        stg_field_number(call, "mark", 1, INT64_MAX, &call->mark, err) < 0 ||
        find_output(service, call, overwrite, &output, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *folder =
        stg_format("%s%s", under, !*under || under[strlen(under) - 1] == '/' ? "" : "/");
    struct stg_flush flush = { output.id, folder, call->mark };
    const struct stg_node *unheard = find_unheard(&service->catalog->cluster);
    if (!flush.mark && !unheard)
        stg_flush_begin(outputs, &flush);
    call->mark = flush.mark;
    if (overwrite)
        stg_flush_overwrite(outputs, &flush);
    STG_AUTO_FREE char *pending = stg_flush_pending(outputs, &flush);
    struct stg_error error;
    bool failed = pending && stg_flush_check(outputs, &flush, true, &error) < 0;
    bool done = !pending && flush.mark;
    int64_t deadline_ms = call->arrived_ms + STG_MIN(stg_call_query(call, "wait_ms"), WAIT_MAX_MS);
    if (!done && !failed && stg_now_ms() < deadline_ms)
        return stg_call_wait(call, STG_TOPIC_UPLOADS,
                             STG_MIN(deadline_ms, stg_now_ms() + RECHECK_MS),
                             stg_route_output_flush);
    call->reply = stg_describe_backlog(outputs->db, output.id);
    json_t *waiting_for = pending ? describe_wait(outputs, &flush, pending)
                          : !done && unheard
                              ? json_sprintf("node %s, which has yet to report", unheard->name)
                              : NULL;
    json_object_update_new(call->reply, json_pack("{s:b, s:o?, s:o?, s:o?}", "done", done, "mark",
                                                  flush.mark ? json_integer(flush.mark) : NULL,
                                                  "waiting_for", waiting_for, "error",
                                                  failed ? stg_json_from_error(&error) : NULL));
    struct stg_inode inode;
    json_object_update_new(
        call->reply, json_pack("{s:I, s:b}", "sent_bytes", count_sent(outputs, output.id), "found",
                               !*folder || stg_tree_resolve(outputs, output.id, folder, &inode)));
    bool retrying = pending && stg_flush_check(outputs, &flush, false, &error) < 0;
    json_object_set_new(call->reply, "retrying",
                        retrying ? stg_json_from_error(&error) : json_null());
    return 0;
}
