#include "routes/gateway.h"

#include "http/fields.h"
#include "routes/describe.h"
#include "routes/routes.h"
#include "shardstage/s3_keys.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/directory.h"

#include <errno.h>

/* Just after a start, a running gateway has yet to report. */
#define REPORT_WAIT_MS 3000
#define REPORT_POLL_MS 50

int stg_route_gateway_report(struct stg_service *service, struct stg_call *call,
                             struct stg_error *err)
{
    (void)err;
    struct stg_db *db = service->catalog->db;
    STG_AUTO_FREE char *name = stg_text_utf8(call->parts[0]);
    STG_AUTO_FREE char *view = stg_format("%s (gateway)", name); /* its host may have a mount too */
    stg_note_report(service, call, view, NULL);
    if (stg_json_bool(call->body, "leaving"))
        stg_db_run(db, "DELETE FROM gateways WHERE name = ?", name);
    else
        stg_db_run(db, "REPLACE INTO gateways VALUES (?, ?, ?)", name, view,
                   stg_json_string(call->body, "endpoint"));
    return 0;
}

json_t *stg_describe_gateways(struct stg_db *db)
{
    json_t *gateways = json_array();
    STG_EACH_ROW (db, "SELECT name, endpoint FROM live_gateways ORDER BY name")
        json_array_append_new(gateways, json_pack("{s:s, s:s}", "name", stg_row_text(&row, 0),
                                                  "endpoint", stg_row_text(&row, 1)));
    return gateways;
}

static char *nearest_endpoint(struct stg_db *db, const char *host)
{
    STG_EACH_ROW (db, "SELECT endpoint FROM live_gateways ORDER BY name != ?, name", host)
        return stg_row_copy(&row, 0);
    return NULL;
}

/* A key that was issued under another name belonged to an earlier holder of the uid. */
static void ensure_key(struct stg_service *service, uid_t user, bool rotate)
{
    struct stg_db *db = service->catalog->db;
    const char *name = stg_people_name(service->people, user);
    if (!rotate &&
        stg_db_number(db, "SELECT 1 FROM s3_keys WHERE user = ? AND name = ?", user, name))
        return;
    const struct stg_access_key fresh = stg_access_key_new();
    stg_db_run(db, "REPLACE INTO s3_keys VALUES (?, ?, ?, ?)", user, name, fresh.text,
               stg_wall_ms());
    service->catalog->changes |= STG_CHANGED_NAMES;
    stg_log(STG_LOG_INFO, "issuing the S3 key %s to %s", fresh.text, name);
}

static json_t *describe_key(struct stg_service *service, uid_t user, const char *endpoint)
{
    struct stg_access_key access_key;
    STG_EACH_ROW (service->catalog->db,
                  "SELECT access_key, name, created FROM s3_keys WHERE user = ?", user)
        if (stg_access_key_parse(stg_row_text(&row, 0), &access_key))
            return json_pack("{s:s, s:s, s:s, s:s, s:o, s:o}", "endpoint", endpoint, "access_key",
                             access_key.text, "secret_key",
                             stg_secret_key_of(service->key, &access_key).text, "region",
                             STG_GATEWAY_REGION, "user", stg_json_from_text(stg_row_text(&row, 1)),
                             "created", stg_describe_time(stg_row_int(&row, 2)));
    return NULL;
}

int stg_route_s3_credentials(struct stg_service *service, struct stg_call *call,
                             struct stg_error *err)
{
    bool rotate = false;
    const char *host = "";
    if (stg_field_flag(call, "rotate", &rotate, err) < 0 ||
        stg_field_text(call, "host", &host, err) < 0)
        return -EINVAL;
    STG_AUTO_FREE char *endpoint = nearest_endpoint(service->catalog->db, host);
    if (!endpoint && stg_now_ms() < call->arrived_ms + REPORT_WAIT_MS)
        return stg_call_wait(call, STG_TOPIC_TIME, stg_now_ms() + REPORT_POLL_MS,
                             stg_route_s3_credentials);
    if (!endpoint)
        return stg_fail(err, ENOENT,
                        "start shardstage-gateway, or on one machine run `shardstage up --gateway`",
                        "no S3 gateway is running");
    ensure_key(service, call->caller.person.uid, rotate);
    call->reply = describe_key(service, call->caller.person.uid, endpoint);
    return 0;
}

int stg_route_s3_revoke(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    const char *given = NULL;
    uid_t user = call->caller.person.uid;
    if (stg_field_text(call, "user", &given, err) < 0 ||
        (given && stg_directory_parse(service->directory, false, given, &user, err) < 0))
        return -err->code;
    if (user != call->caller.person.uid && !call->caller.admin)
        return stg_fail(err, EACCES, "ask that user, or an administrator",
                        "only an administrator may revoke another's key");
    if (stg_directory_need_user(service->directory, user, err) < 0)
        return -err->code;
    const char *name = stg_people_name(service->people, user);
    STG_AUTO_FREE char *revoked = NULL;
    STG_EACH_ROW (service->catalog->db, "DELETE FROM s3_keys WHERE user = ? RETURNING access_key",
                  user) {
        revoked = stg_row_copy(&row, 0);
        service->catalog->changes |= STG_CHANGED_NAMES;
        stg_log(STG_LOG_INFO, "%s revokes the S3 key %s of %s",
                stg_people_name(service->people, call->caller.person.uid), revoked, name);
    }
    call->reply = json_pack("{s:o, s:s?}", "user", stg_json_from_text(name), "revoked", revoked);
    return 0;
}
