/* list.c - ListObjectsV2, or version 1 where a store has no other; one page in memory at a time. */
#include "s3/operations.h"
#include "s3/page.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* 1,000 keys of 1,024 bytes, every byte escaped, take under 4 MiB. */
#define PAGE_BYTES_MAX (16 * STG_MIB)
/* Runs of delete markers give empty pages, but not without end. */
#define EMPTY_PAGES_MAX 100000

struct lister {
    struct stg_s3_request request;
    struct stg_gw_survey *survey;
    const char *prefix;
    char *bucket; /* "s3://bucket/" */
    bool one_level;
    char page_size[24];
    char *position; /* NULL for the first page */
    bool by_marker;
    bool unencoded; /* the store refuses encoding-type */
    char *landmark; /* an earlier position: meeting it again means a cycle */
    uint64_t pages, empty_pages;
    struct stg_gw_buffer body;
    struct stg_s3_page page;
    bool ended, failed;
    struct stg_error error;
};

static struct lister *lister_of(struct stg_s3_request *request)
{
    return STG_GW_OWNER(request, struct lister, request);
}

static void prepare(struct stg_s3_request *request, struct stg_s3_message *message)
{
    struct lister *lister = lister_of(request);
    stg_gw_buffer_cut(&lister->body, 0);
    if (!lister->unencoded)
        stg_s3_message_ask(message, "encoding-type", "url");
    stg_s3_message_ask(message, "max-keys", lister->page_size);
    stg_s3_message_ask(message, "prefix", stg_s3_key(lister->prefix));
    if (!lister->by_marker)
        stg_s3_message_ask(message, "list-type", "2");
    if (lister->one_level)
        stg_s3_message_ask(message, "delimiter", "/");
    if (lister->position)
        stg_s3_message_ask(message, lister->by_marker ? "marker" : "continuation-token",
                           lister->position);
}

static bool receive(struct stg_s3_request *request, const char *data, size_t size)
{
    struct stg_gw_buffer *body = &lister_of(request)->body;
    if (size > PAGE_BYTES_MAX - body->size)
        return stg_s3_request_reject(request, STG_S3_NOT_S3, "a page of the listing is too large");
    stg_gw_buffer_add(body, data, size);
    return true;
}

static bool finish(struct stg_s3_request *request)
{
    struct lister *lister = lister_of(request);
    stg_s3_page_clear(&lister->page);
    switch (stg_s3_page_parse(lister->body.data, lister->body.size, &lister->page)) {
    case STG_S3_PAGE_GOOD:
        return true;
    case STG_S3_PAGE_BROKEN:
        return stg_s3_request_reject(request, STG_S3_PASSING, "the listing is malformed");
    default:
        return stg_s3_request_reject(request, STG_S3_NOT_S3, "the reply is not a listing");
    }
}

static void done(struct stg_s3_request *request, const struct stg_error *error)
{
    struct lister *lister = lister_of(request);
    lister->ended = true;
    lister->failed = error != NULL;
    if (error)
        lister->error = *error;
}

static bool rephrase(struct stg_s3_request *request)
{
    struct lister *lister = lister_of(request);
    long status = request->reply.status;
    /* NoSuchKey for a bucket means that the endpoint's path or host already names one. */
    if (request->fault == STG_S3_NO_OBJECT)
        request->fault = STG_S3_NOT_S3;
    bool not_understood = status == 501 || (status == 400 && request->fault == STG_S3_REFUSED);
    if (!not_understood || lister->position || lister->unencoded)
        return false;
    lister->unencoded = lister->by_marker;
    lister->by_marker = true;
    return true;
}

static const struct stg_s3_operation list_operation = {
    .action = "list",
    .prepare = prepare,
    .receive = receive,
    .finish = finish,
    .rephrase = rephrase,
    .done = done,
};

static int fetch_page(struct lister *lister, struct stg_error *err)
{
    lister->request = stg_s3_survey_request(lister->survey, &list_operation, lister->bucket);
    lister->request.subject = lister->prefix;
    lister->ended = false;
    stg_s3_request_start(&lister->request);
    int rc = 0;
    while (rc == 0 && !lister->ended)
        rc = stg_s3_survey_turn(lister->survey, err);
    stg_s3_request_stop(&lister->request);
    if (rc < 0)
        return rc;
    if (lister->failed) {
        *err = lister->error;
        return -err->code;
    }
    lister->survey->answered = true;
    return 0;
}

static int visit_item(const struct lister *lister, const struct stg_s3_item *item,
                      stg_gw_visit *visit, void *context, struct stg_error *err)
{
    STG_AUTO_FREE char *url = stg_format("%s%s", lister->bucket, item->key);
    if (!stg_starts_with(url, lister->prefix))
        return 0;
    struct stg_s3_etag etag = stg_s3_etag_parse(item->etag ? item->etag : "");
    struct stg_gw_entry entry = { .url = url,
                                  .resolved = url,
                                  .etag = etag.text,
                                  .size = item->size,
                                  .mtime_ns = item->mtime_ns };
    if (item->had_nul)
        entry.unusable = "the key has a NUL byte, which no file name can hold";
    else if (item->size > 0)
        entry.unusable = stg_s3_etag_problem(&etag);
    return visit(context, &entry, err);
}

/* Brent's method finds a cycle of any length in constant memory. */
static int turn_page(struct lister *lister, struct stg_error *err)
{
    struct stg_s3_page *page = &lister->page;
    if (page->by_marker && page->count == 0 && lister->one_level) {
        /* A page of folders has no key to go on from, so list what is in them too. */
        if (!lister->by_marker)
            free(STG_TAKE(lister->position));
        lister->one_level = false;
        lister->by_marker = true;
        return 0;
    }
    if (lister->by_marker && !page->next && page->count > 0)
        page->next = stg_copy(page->items[page->count - 1].key);
    const char *next = page->next;
    const char *problem = NULL;
    lister->empty_pages = lister->page.count == 0 ? lister->empty_pages + 1 : 0;
    if (!next)
        problem = "says that there is more, but not where it starts";
    else if (lister->landmark && strcmp(next, lister->landmark) == 0)
        problem = "sends the same pages again and again";
    else if (lister->empty_pages > EMPTY_PAGES_MAX)
        problem = "sends empty pages without end";
    if (problem)
        return stg_fail(err, EIO, "name the objects with a pattern or a list instead",
                        "cannot list %s: the store %s", lister->prefix, problem);
    lister->pages++;
    if ((lister->pages & (lister->pages - 1)) == 0) {
        free(lister->landmark);
        lister->landmark = stg_copy(next);
    }
    free(lister->position);
    lister->position = STG_TAKE(lister->page.next);
    lister->by_marker |= page->by_marker;
    return 0;
}

static void clear_lister(struct lister *lister)
{
    free(lister->bucket);
    free(lister->position);
    free(lister->landmark);
    stg_gw_buffer_clear(&lister->body);
    stg_s3_page_clear(&lister->page);
}

int stg_s3_list(struct stg_gw_survey *survey, const char *prefix, unsigned depth,
                stg_gw_visit *visit, void *context, struct stg_error *err)
{
    struct lister lister STG_AUTO(clear_lister) = {
        .survey = survey,
        .prefix = prefix,
        .bucket = stg_format("%.*s", (int)(stg_s3_key(prefix) - prefix), prefix),
        .one_level = depth == 1,
    };
    (void)snprintf(lister.page_size, sizeof lister.page_size, "%" PRId64,
                   survey->store->settings->page_size);
    for (;;) {
        int rc = fetch_page(&lister, err);
        for (size_t i = 0; rc == 0 && i < lister.page.count; i++)
            rc = visit_item(&lister, &lister.page.items[i], visit, context, err);
        if (rc != 0 || !lister.page.truncated)
            return rc;
        rc = turn_page(&lister, err);
        if (rc < 0)
            return rc;
    }
}
