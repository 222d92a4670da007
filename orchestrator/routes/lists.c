#include "routes/lists.h"

#include "http/fields.h"
#include "routes/routes.h"
#include "shardstage/source.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define UNUSED_MS 600000
#define UNUSED_LISTS_MAX 1000 /* of one user */
#define UNUSED_BYTES_MAX (8 * (int64_t)STG_LIST_BYTES_MAX)

int stg_list_check(struct stg_db *db, const char *token, uid_t user, struct stg_error *err)
{
    if (!stg_db_number(db, "SELECT 1 FROM lists WHERE token = ? AND user = ? AND expires > 0",
                       token, user))
        return stg_fail(err, ENOENT, "run the command again", "the uploaded list has expired");
    return 0;
}

size_t stg_list_size(struct stg_db *db, const char *token)
{
    return stg_db_number(db, "SELECT size FROM lists WHERE token = ?", token);
}

char *stg_list_text(struct stg_db *db, const char *token)
{
    size_t size = stg_list_size(db, token);
    char *text = stg_alloc(size + 1, 1);
    char *end = text;
    STG_EACH_ROW (db, "SELECT text FROM list_parts WHERE token = ? ORDER BY position", token) {
        const char *part = stg_row_text(&row, 0);
        end = mempcpy(end, part, strnlen(part, size - (end - text)));
    }
    return text;
}

int stg_route_upload(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_db *db = service->catalog->db;
    uid_t user = call->caller.person.uid;
    const char *text = "";
    const char *token = NULL;
    if (stg_field_text(call, "text", &text, err) < 0 ||
        stg_field_text(call, "list", &token, err) < 0 ||
        (token && stg_list_check(db, token, user, err) < 0))
        return -err->code;
    size_t position = stg_list_size(db, token);
    if (position + strlen(text) > STG_LIST_BYTES_MAX)
        return stg_fail(err, E2BIG, "name the folder, or use a pattern", "the list is over %s",
                        stg_size_text(STG_LIST_BYTES_MAX).text);
    if (stg_db_number(db,
                      "SELECT count(*) > ? OR total(size) > ? FROM lists"
                      " WHERE user = ? AND expires > 0",
                      UNUSED_LISTS_MAX, UNUSED_BYTES_MAX, user))
        return stg_fail(err, EBUSY, "try again in ten minutes",
                        "too many of your uploaded lists are unused");
    struct stg_id random;
    stg_random(&random, sizeof random);
    struct stg_id_text fresh = stg_id_text(&random);
    token = token ? token : fresh.text;
    stg_db_run(db, "REPLACE INTO lists VALUES (?, ?, ?, ?)", token, user, position + strlen(text),
               stg_wall_ms() + UNUSED_MS);
    stg_db_run(db, "REPLACE INTO list_parts VALUES (?, ?, ?)", token, position, text);
    call->reply = json_pack("{s:s}", "list", token);
    return 0;
}
