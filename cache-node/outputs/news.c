/* Which blobs the orchestrator has yet to hear of, and their reports. */
#include "outputs/state.h"
#include "shardstage/api.h"

#define NEWS_MAX (STG_BLOBS_MAX + 65536)

void stg_news_nudge(struct stg_vault *vault)
{
    vault->nudged = true;
    pthread_cond_signal(&vault->news_came);
}

void stg_news_clear(struct stg_vault *vault)
{
    tdestroy(STG_TAKE(vault->news_tree), free);
    STAILQ_INIT(&vault->news);
    vault->news_count = 0;
}

void stg_news_add(struct stg_vault *vault, const struct stg_id *id)
{
    if (stg_tree_find(&vault->news_tree, id, stg_compare_ids))
        return;
    if (vault->news_count >= NEWS_MAX) {
        vault->news_overflowed = true;
        return;
    }
    struct stg_news *news = stg_alloc(1, sizeof *news);
    news->id = *id;
    stg_tree_add(&vault->news_tree, news, stg_compare_ids);
    STAILQ_INSERT_TAIL(&vault->news, news, link);
    vault->news_count++;
    pthread_cond_signal(&vault->news_came);
}

static json_t *describe(struct stg_vault *vault, const struct stg_id *id)
{
    struct stg_blob *blob;
    struct stg_blob_label label;
    struct stg_error err;
    if (stg_blob_require(vault, id, 0, &blob, &err) < 0)
        return json_pack("{s:s, s:b}", "blob", stg_id_text(id).text, "present", false);
    struct stg_depot *depot = blob->depot;
    const struct stg_blob_record *record = &blob->record;
    int rc = stg_depot_check(depot, stg_journal_label(depot->journal, id, &label, &err), &err);
    return json_pack("{s:s, s:I, s:I, s:I, s:s, s:b, s:b, s:b, s:b, s:b, s:o}", "blob",
                     stg_id_text(id).text, "generation", (json_int_t)record->generation, "size",
                     (json_int_t)record->size, "mtime_ns", (json_int_t)record->mtime_ns, "drive",
                     depot->drive->id.text, "present", true, "published", record->published,
                     "synced", record->synced, "writing", record->writing, "clean", record->clean,
                     "label", rc < 0 ? json_null() : stg_blob_label_to_json(&label));
}

void stg_vault_take_news(struct stg_vault *vault, size_t max, json_t *reports)
{
    STG_LOCKED(&vault->lock);
    vault->nudged = false;
    for (; max > 0 && vault->news_count > 0; max--, vault->news_count--) {
        STG_AUTO_FREE struct stg_news *news = STAILQ_FIRST(&vault->news);
        STAILQ_REMOVE_HEAD(&vault->news, link);
        tdelete(news, &vault->news_tree, stg_compare_ids);
        json_array_append_new(reports, describe(vault, &news->id));
    }
}

static void add_node(const void *node, VISIT visit, void *vault)
{
    if (visit == postorder || visit == leaf)
        stg_news_add(vault, *(const struct stg_id *const *)node);
}

void stg_vault_repeat_news(struct stg_vault *vault, const json_t *reports)
{
    STG_LOCKED(&vault->lock);
    if (!reports) {
        stg_news_clear(vault);
        twalk_r(vault->blobs, add_node, vault);
    }
    struct stg_id id;
    for (size_t i = 0; i < json_array_size(reports); i++) {
        if (stg_id_parse(stg_json_string(json_array_get(reports, i), "blob"), &id))
            stg_news_add(vault, &id);
    }
}

size_t stg_vault_news_count(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    return vault->news_count;
}

bool stg_vault_take_overflow(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    bool overflowed = vault->news_overflowed;
    vault->news_overflowed = false;
    return overflowed;
}

bool stg_vault_has_news(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    return vault->news_count > 0 || vault->nudged;
}

void stg_vault_await_news(struct stg_vault *vault, int64_t deadline_ms)
{
    STG_LOCKED(&vault->lock);
    while (vault->news_count == 0 && !vault->nudged && stg_now_ms() < deadline_ms)
        stg_wait_until(&vault->news_came, &vault->lock, deadline_ms);
}

void stg_vault_nudge(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    stg_news_nudge(vault);
}
