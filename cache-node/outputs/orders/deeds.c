#include "outputs/orders/deeds.h"

#include "base/metrics.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#define CONNECT_MS 3000
#define PUSH_STALL_MS 20000
#define SYNC_BYTES_PER_MS 20000 /* the slowest drive that a push waits for */
#define BURST_US 100000
#define LOOK_MS 50
#define PAUSE_MAX_MS 250 /* that the uploader is asked for, which sizes its writes by it */

struct work {
    struct stg_workshop *workshop;
    const struct stg_errand *errand;
    const _Atomic bool *cancelled;
    struct stg_snapshot snapshot;
    int fd;
    _Atomic uint64_t *sent_bytes;
    bool journalled;
    struct stg_link *link;
    /* An unfinished upload to the same key that the journal knows. */
    char *earlier_token;
    char *earlier_id;
};

static void work_clear(struct work *work)
{
    stg_close_fdp(&work->fd);
    stg_link_close(work->link);
    free(work->earlier_token);
    free(work->earlier_id);
}

void stg_bench_clear(struct stg_bench *bench)
{
    stg_uploader_free(STG_TAKE(bench->uploader));
}

/* Bytes are paid for after they move. Returns how long the debt lasts. */
static int64_t pay(struct stg_workshop *workshop, size_t bytes)
{
    uint64_t rate = workshop->rate;
    int64_t now_us = stg_now_ms() * 1000;
    int64_t paid_us = workshop->paid_until_us;
    int64_t until_us;
    do {
        until_us =
            rate ? STG_MAX(paid_us, now_us - BURST_US) + (int64_t)(bytes * 1000000 / rate) : 0;
    } while (!atomic_compare_exchange_weak(&workshop->paid_until_us, &paid_us, until_us));
    return STG_MAX(until_us - now_us, 0) / 1000;
}

/* Pays, and waits until at most slack_ms of the debt is left, which it returns. A new rate ends the
 * wait. */
static int64_t await_credit(const struct work *work, size_t bytes, int64_t slack_ms)
{
    uint64_t rate = work->workshop->rate;
    int64_t left_ms = pay(work->workshop, bytes);
    for (int64_t end_ms = stg_now_ms() + left_ms; left_ms > slack_ms;
         left_ms = end_ms - stg_now_ms()) {
        if (work->workshop->rate != rate || *work->cancelled)
            return 0;
        stg_sleep_ms(STG_MIN(left_ms - slack_ms, LOOK_MS));
    }
    return STG_MAX(left_ms, 0);
}

static int64_t on_sent(void *context, size_t bytes)
{
    struct work *work = context;
    *work->sent_bytes += bytes;
    stg_count(&stg_node_metrics.uploaded_bytes, bytes);
    if (*work->sent_bytes <= work->snapshot.record.size && !work->workshop->troubled)
        stg_vault_note_progress(work->workshop->vault);
    return await_credit(work, bytes, PAUSE_MAX_MS);
}

static int record_upload(struct work *work, const char *token, const char *upload_id,
                         struct stg_error *err)
{
    struct stg_upload_record record = { token, work->errand->store, work->errand->url, upload_id };
    return stg_vault_save_upload(work->workshop->vault, &record, err);
}

static int on_begun(void *context, const char *upload_id, struct stg_error *err)
{
    struct work *work = context;
    work->journalled = true;
    return record_upload(work, work->errand->token, upload_id, err);
}

static bool is_unchanged(void *context)
{
    struct work *work = context;
    return work->fd < 0 || stg_vault_unchanged(work->workshop->vault, &work->snapshot, work->fd);
}

static void note_earlier(void *context, const struct stg_upload_record *upload)
{
    struct work *work = context;
    const struct stg_errand *errand = work->errand;
    bool has_own = work->earlier_token && strcmp(work->earlier_token, errand->token) == 0;
    if (has_own || strcmp(upload->url, errand->url) != 0 ||
        strcmp(upload->store, errand->store) != 0)
        return;
    free(work->earlier_token);
    free(work->earlier_id);
    work->earlier_token = stg_copy(upload->token);
    work->earlier_id = stg_copy(upload->upload_id);
}

static int abort_earlier(struct stg_uploader *uploader, struct work *work, struct stg_error *err)
{
    struct stg_upload upload = { .store = work->errand->store,
                                 .url = work->errand->url,
                                 .token = work->earlier_token,
                                 .resume = work->earlier_id,
                                 .cancelled = work->cancelled,
                                 .suspended = &work->workshop->closing };
    int rc = stg_upload_abort(uploader, &upload, err);
    return rc < 0 ? rc : record_upload(work, work->earlier_token, NULL, err);
}

static int take_snapshot(struct work *work, struct stg_error *err)
{
    const struct stg_errand *errand = work->errand;
    work->fd = stg_vault_snapshot(work->workshop->vault, &errand->blob, errand->generation,
                                  &work->snapshot, err);
    return STG_MIN(work->fd, 0);
}

static int put(struct stg_uploader *uploader, struct work *work, const struct stg_upload *upload,
               struct stg_upload_result *result, struct stg_error *err)
{
    /* A small file goes in one write, so it can only be held back before it starts. */
    await_credit(work, 0, 0);
    if (take_snapshot(work, err) < 0) {
        result->unfinished = upload->resume;
        return -err->code;
    }
    int rc = stg_upload_file(uploader, upload, work->fd, work->snapshot.record.size, result, err);
    work->workshop->troubled = rc < 0 && rc != -EAGAIN && rc != -ECANCELED;
    return rc;
}

static int change_key(struct stg_uploader *uploader, struct work *work, const char *resume,
                      struct stg_upload_result *result, struct stg_error *err)
{
    const struct stg_errand *errand = work->errand;
    uint8_t cluster[STG_MAC_BYTES];
    char author[2 * sizeof cluster + 1];
    stg_key_sign(work->workshop->key, "author of outputs", "", 0, cluster);
    stg_hex_encode(cluster, sizeof cluster, author);
    struct stg_upload upload = {
        .store = errand->store,
        .url = errand->url,
        .token = errand->token,
        .expect = errand->expect,
        .force = errand->force,
        .author = author,
        .rank = (uint64_t)errand->number,
        .resume = resume,
        .cancelled = work->cancelled,
        .suspended = &work->workshop->closing,
        .deadline_ms = &errand->deadline_ms,
        .begun = on_begun,
        .unchanged = is_unchanged,
        .sent = on_sent,
        .context = work,
    };
    switch (errand->deed) {
    case STG_DO_PUT:
        return put(uploader, work, &upload, result, err);
    case STG_DO_PUT_TEXT:
        return stg_upload_text(uploader, &upload, errand->text, errand->link, result, err);
    case STG_DO_COPY:
        return stg_upload_copy(uploader, &upload, &errand->source, result, err);
    default:
        return stg_upload_delete(uploader, &upload, err);
    }
}

/* Resumes what was begun for this content, and aborts what was begun for another. */
static int use_store(struct stg_bench *bench, struct work *work, struct stg_upload_result *result,
                     struct stg_error *err)
{
    const struct stg_errand *errand = work->errand;
    struct stg_vault *vault = work->workshop->vault;
    struct stg_error ignored;
    if (!bench->uploader && stg_uploader_new(stg_vault_stores(vault), &bench->uploader, err) < 0)
        return -err->code;
    stg_vault_scan_uploads(vault, note_earlier, work);
    bool resumes = work->earlier_token && strcmp(work->earlier_token, errand->token) == 0;
    if (errand->deed == STG_DO_ABORT) {
        result->unfinished = resumes && abort_earlier(bench->uploader, work, err) < 0;
        return result->unfinished ? -err->code : 0;
    }
    if (work->earlier_token && !resumes)
        abort_earlier(bench->uploader, work, &ignored);
    int rc = change_key(bench->uploader, work, resumes ? work->earlier_id : NULL, result, err);
    if (resumes && work->fd < 0 && errand->deed == STG_DO_PUT) /* its bytes are no longer here */
        result->unfinished = abort_earlier(bench->uploader, work, &ignored) < 0;
    else if ((resumes || work->journalled) && !result->unfinished)
        record_upload(work, errand->token, NULL, &ignored);
    return rc;
}

static bool may_push(void *context, uint32_t bytes)
{
    struct work *work = context;
    if (bytes == 0) /* the answer now waits for the peer's drive */
        stg_link_set_timeout(work->link,
                             PUSH_STALL_MS + (int)(work->snapshot.record.size / SYNC_BYTES_PER_MS));
    return !*work->cancelled && (bytes > 0 || is_unchanged(work));
}

static int replicate(struct work *work, struct stg_error *err)
{
    const struct stg_blob_record *record = &work->snapshot.record;
    if (take_snapshot(work, err) < 0 ||
        stg_link_connect(work->errand->address, work->workshop->key, work->workshop->name,
                         CONNECT_MS, &work->link, err) < 0)
        return -err->code;
    stg_link_set_timeout(work->link, PUSH_STALL_MS);
    struct stg_blob_push push = { .blob = record->id,
                                  .generation = record->generation,
                                  .size = record->size,
                                  .mtime_ns = record->mtime_ns,
                                  .label = &work->snapshot.label,
                                  .proceed = may_push,
                                  .context = work };
    int rc = stg_blob_push(work->link, &push, work->fd, err);
    if (rc < 0 && !is_unchanged(work))
        return stg_fail(err, EAGAIN, NULL, "the blob changed while it was copied");
    if (rc == -EAGAIN) /* to the orchestrator, that would say the same */
        err->code = ENOSPC;
    return rc < 0 ? -err->code : 0;
}

static int restore(struct work *work, struct stg_error *err)
{
    const struct stg_errand *errand = work->errand;
    struct stg_vault *vault = work->workshop->vault;
    struct stg_blob_read read = { .blob = errand->blob,
                                  .generation = errand->generation,
                                  .object = &errand->source,
                                  .label = errand->label };
    struct stg_blob_state state;
    work->fd = stg_vault_open_range(vault, &read, work->cancelled, &state, err);
    if (work->fd < 0 || !errand->keep)
        return STG_MIN(work->fd, 0);
    return stg_vault_set_clean(vault, &errand->blob, errand->generation, false, err);
}

int stg_errand_run(struct stg_bench *bench, const struct stg_errand *errand,
                   const _Atomic bool *cancelled, _Atomic uint64_t *sent_bytes,
                   struct stg_upload_result *result, struct stg_error *err)
{
    struct stg_vault *vault = bench->workshop->vault;
    STG_AUTO(work_clear)
    struct work work = { .workshop = bench->workshop,
                         .errand = errand,
                         .cancelled = cancelled,
                         .sent_bytes = sent_bytes,
                         .fd = -1 };
    *result = (struct stg_upload_result){ 0 };
    switch (errand->deed) {
    case STG_DO_REPLICATE:
        return replicate(&work, err);
    case STG_DO_RESTORE:
        return restore(&work, err);
    case STG_DO_CLEAN:
        return stg_vault_set_clean(vault, &errand->blob, errand->generation, true, err);
    case STG_DO_DROP:
        return stg_vault_drop(vault, &errand->blob, errand->generation, err);
    default:
        return use_store(bench, &work, result, err);
    }
}
