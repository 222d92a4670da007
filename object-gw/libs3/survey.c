/* survey.c - listing and looking up objects through libs3, on the caller's thread. */
#include "libs3/operations.h"
#include "s3/operations.h"
#include "s3/page.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>
#include <time.h>

/* A store may ignore max-keys, but not without limit. */
#define PAGE_KEYS_MAX 100000
#define EMPTY_REPLIES_AT_END 3

struct inquiry {
    struct stg_libs3_call call;
    struct stg_gw_survey *survey;
    char *marker;
    struct stg_s3_page page;
};

static struct inquiry *inquiry_of(struct stg_libs3_call *call)
{
    return STG_GW_OWNER(call, struct inquiry, call);
}

static void clear_inquiry(struct inquiry *inquiry)
{
    free(inquiry->marker);
    stg_s3_page_clear(&inquiry->page);
}

static bool wanted(struct stg_libs3_call *call)
{
    struct stg_error ignored;
    return stg_gw_survey_check(inquiry_of(call)->survey, &ignored) == 0;
}

static int ask(struct inquiry *inquiry, struct stg_libs3_call call, struct stg_error *err)
{
    inquiry->call = call;
    inquiry->call.store = inquiry->survey->store;
    inquiry->call.probing = !inquiry->survey->answered;
    inquiry->call.wanted = wanted;
    int rc = stg_libs3_call_run(&inquiry->call, err);
    inquiry->survey->answered |= rc == 0;
    return rc;
}

/* libs3 takes a listing's times, which are UTC, for local ones. */
static int64_t listed_time_ns(time_t misread)
{
    struct tm parts;
    int64_t seconds = misread > 0 && localtime_r(&misread, &parts) ? timegm(&parts) : 0;
    return seconds > 0 && seconds < INT64_MAX / 1000000000 ? seconds * 1000000000 : 0;
}

static S3Status on_keys(int truncated, const char *next, int count,
                        const S3ListBucketContent *contents, int folder_count, const char **folders,
                        void *context)
{
    struct stg_s3_page *page = &inquiry_of(context)->page;
    (void)truncated, (void)next, (void)folder_count, (void)folders;
    if (page->count > PAGE_KEYS_MAX) {
        stg_libs3_call_reject(context, STG_S3_NOT_S3, "a page of the listing is too large");
        return S3StatusAbortedByCallback;
    }
    page->items = stg_resize(page->items, page->count + (size_t)count + 1, sizeof *page->items);
    for (const S3ListBucketContent *it = contents; it < contents + count; it++)
        page->items[page->count++] =
            (struct stg_s3_item){ .key = stg_copy(it->key),
                                  .etag = stg_copy(it->eTag),
                                  .size = it->size,
                                  .mtime_ns = listed_time_ns(it->lastModified) };
    return S3StatusOK;
}

static void start_list(struct stg_libs3_call *call, const S3BucketContext *bucket,
                       S3RequestContext *requests)
{
    struct inquiry *inquiry = inquiry_of(call);
    const S3ListBucketHandler handler = { stg_libs3_handler, on_keys };
    stg_s3_page_clear(&inquiry->page);
    S3_list_bucket(bucket, stg_s3_key(call->url), inquiry->marker, NULL,
                   (int)call->store->settings->page_size, requests, &handler, call);
}

static int visit_object(const char *url, const struct stg_s3_etag *etag, uint64_t size,
                        int64_t mtime_ns, stg_gw_visit *visit, void *context, struct stg_error *err)
{
    const struct stg_gw_entry entry = {
        .url = url,
        .resolved = url,
        .etag = etag->text,
        .size = size,
        .mtime_ns = mtime_ns,
        .unusable = size > 0 ? stg_libs3_key_problem(url) ?: stg_s3_etag_problem(etag) : NULL,
    };
    return visit(context, &entry, err);
}

/* libs3 takes a reply that was cut short for a whole one. That is harmless after its first key, as
 * the next page starts at the last that came; before, it looks like the end. */
static int fetch_page(struct inquiry *inquiry, const char *prefix, struct stg_error *err)
{
    const struct stg_libs3_call call = { .action = "list", .url = prefix, .start = start_list };
    int rc = ask(inquiry, call, err);
    for (int i = 1; rc == 0 && inquiry->page.count == 0 && i < EMPTY_REPLIES_AT_END; i++)
        rc = ask(inquiry, call, err);
    return rc;
}

/* libs3 can miss <IsTruncated>, so only an empty page ends a listing. */
int stg_libs3_list(struct stg_gw_survey *survey, const char *prefix, unsigned depth,
                   stg_gw_visit *visit, void *context, struct stg_error *err)
{
    STG_AUTO(clear_inquiry) struct inquiry inquiry = { .survey = survey };
    const struct stg_s3_page *page = &inquiry.page;
    int rc;
    (void)depth;
    while ((rc = fetch_page(&inquiry, prefix, err)) == 0 && page->count > 0) {
        const char *last = page->items[page->count - 1].key;
        if (inquiry.marker && strcmp(last, inquiry.marker) <= 0)
            return stg_fail(err, EIO, "name the objects with a pattern or a list instead",
                            "cannot list %s: the store's pages do not move forward", prefix);
        for (const struct stg_s3_item *it = page->items; it < page->items + page->count; it++) {
            STG_AUTO_FREE char *url =
                stg_format("%.*s%s", (int)(stg_s3_key(prefix) - prefix), prefix, it->key);
            const struct stg_s3_etag etag = stg_s3_etag_parse(it->etag);
            if (stg_starts_with(url, prefix) &&
                (rc = visit_object(url, &etag, it->size, it->mtime_ns, visit, context, err)) != 0)
                return rc;
        }
        free(inquiry.marker);
        inquiry.marker = stg_copy(last);
    }
    return rc;
}

static void start_head(struct stg_libs3_call *call, const S3BucketContext *bucket,
                       S3RequestContext *requests)
{
    S3_head_object(bucket, stg_s3_key(call->url), requests, &stg_libs3_handler, call);
}

static S3Status ignore_data(int size, const char *data, void *context)
{
    (void)size, (void)data, (void)context;
    return S3StatusOK;
}

static void start_peek(struct stg_libs3_call *call, const S3BucketContext *bucket,
                       S3RequestContext *requests)
{
    const S3GetObjectHandler handler = { stg_libs3_handler, ignore_data };
    S3_get_object(bucket, stg_s3_key(call->url), NULL, 0, 1, requests, &handler, call);
}

/* An error to HEAD has no body, so a GET of one byte must tell what is wrong. */
static int head(struct inquiry *inquiry, const char *url, struct stg_error *err)
{
    struct stg_libs3_call call = { .action = "read", .url = url, .start = start_head };
    struct stg_libs3_call peek = call;
    peek.start = start_peek;
    bool answered = inquiry->survey->answered;
    inquiry->survey->answered = false; /* or a bare 404 would be waited out */
    int rc = ask(inquiry, call, err);
    inquiry->survey->answered |= answered;
    if (rc == 0 || inquiry->call.fault == STG_S3_PASSING)
        return rc;
    rc = ask(inquiry, peek, err);
    return rc == 0 || inquiry->call.fault == STG_S3_REPLACED ? ask(inquiry, call, err) : rc;
}

int stg_libs3_stat(struct stg_gw_survey *survey, char *const *urls, size_t count,
                   stg_gw_visit *visit, void *context, struct stg_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        struct inquiry inquiry = { .survey = survey };
        const struct stg_s3_reply *reply = &inquiry.call.reply;
        struct stg_gw_entry unread = { .url = urls[i], .unusable = stg_libs3_key_problem(urls[i]) };
        rc = unread.unusable ? 0 : head(&inquiry, urls[i], err);
        unread.missing = rc == -ESTALE && inquiry.call.fault == STG_S3_NO_OBJECT;
        if (unread.unusable || unread.missing)
            rc = visit(context, &unread, err);
        else if (rc == 0)
            rc = visit_object(urls[i], &reply->etag, reply->length, reply->modified_s * 1000000000,
                              visit, context, err);
    }
    return rc;
}
