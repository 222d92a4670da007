/* The routes that go through a version's files, a page of entries at a time. */
#include "routes/routes.h"

#include "catalog/verdicts.h"
#include "routes/target.h"
#include "shardstage/api.h"

#define VERDICTS_PER_PAGE 1024
#define SHARDS_PER_PAGE 32768

struct page {
    int64_t version;
    int64_t from;
    int64_t to;
};

/* Starts the reply. */
static int open_page(struct stg_service *service, struct stg_call *call, int64_t size,
                     struct page *out, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, STG_TO_READ, &target, err) < 0)
        return -err->code;
    int64_t from = STG_MIN(stg_call_query(call, "from"), target.version.entries);
    *out = (struct page){ target.version.id, from, from + size };
    call->reply = json_pack("{s:o?}", "next",
                            out->to < target.version.entries ? json_integer(out->to) : NULL);
    return 0;
}

static json_t *add_list(json_t *reply, const char *name)
{
    json_object_set_new(reply, name, json_array());
    return json_object_get(reply, name);
}

int stg_route_verdicts(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct page page = { 0 };
    if (open_page(service, call, VERDICTS_PER_PAGE, &page, err) < 0)
        return -err->code;
    json_t *files = add_list(call->reply, "files");
    STG_EACH_ROW (service->catalog->db,
                  "SELECT entry, path, size FROM versions v CROSS JOIN files f ON version = v.id"
                  " CROSS JOIN objects o ON o.id = f.object"
                  " WHERE v.id = ? AND checked AND entry >= ? AND entry < ? ORDER BY entry",
                  page.version, page.from, page.to) {
        struct stg_shard_result result;
        if (!stg_verdict_load(service->catalog, page.version, stg_row_int(&row, 0), &result))
            continue;
        json_t *file = json_pack("{s:I, s:o, s:I}", "entry", (json_int_t)stg_row_int(&row, 0),
                                 "file", stg_json_from_text(stg_row_text(&row, 1)), "size",
                                 (json_int_t)stg_row_int(&row, 2));
        json_object_update_new(file, stg_shard_result_to_json(&result));
        json_array_append_new(files, file);
    }
    return 0;
}

int stg_route_shards(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct page page = { 0 };
    if (open_page(service, call, SHARDS_PER_PAGE, &page, err) < 0)
        return -err->code;
    struct stg_contents contents = stg_contents_load(service->catalog, page.version);
    enum stg_shard_format format = stg_contents_format(&contents);
    json_t *lists[] = { add_list(call->reply, "shards"), add_list(call->reply, "damaged"),
                        add_list(call->reply, "failed") };
    STG_EACH_ROW (service->catalog->db,
                  "SELECT entry, ?4 AND (SELECT format FROM verdicts WHERE object = o.id) = ?4,"
                  " checked AND EXISTS (SELECT 1 FROM findings n"
                  "   WHERE n.version = ?1 AND severity = ?5 AND n.entry = f.entry),"
                  " (problem IS NOT NULL AND cached < size) OR EXISTS (SELECT 1 FROM holdings"
                  "   INDEXED BY failures WHERE object = o.id AND error IS NOT NULL)"
                  " FROM versions v CROSS JOIN files f ON version = v.id"
                  " CROSS JOIN objects o ON o.id = f.object"
                  " WHERE v.id = ?1 AND entry >= ?2 AND entry < ?3 ORDER BY entry",
                  page.version, page.from, page.to, format, STG_FINDING_ERROR) {
        _Static_assert(STG_SHARD_RAW == 0, "the query finds no shards of that format");
        for (int i = 0; i < (int)STG_COUNT(lists); i++)
            if (stg_row_int(&row, i + 1))
                json_array_append_new(lists[i], json_integer(stg_row_int(&row, 0)));
    }
    return 0;
}
