/* page.h - one page of a bucket's listing. No I/O. */
#pragma once

#include "s3/reply.h"

struct stg_s3_item {
    char *key;
    bool had_nul; /* key then spells it %00 */
    char *etag;   /* as sent, or NULL */
    uint64_t size;
    int64_t mtime_ns;
};

/* Start it zeroed. A page is held whole because <EncodingType> may follow the keys. */
struct stg_s3_page {
    struct stg_s3_item *items;
    size_t count;
    bool truncated;
    char *next;     /* where the next page starts; NULL if the store did not say */
    bool by_marker; /* the store knows only the first version of ListObjects: next is a key */
};

enum stg_s3_page_verdict {
    STG_S3_PAGE_GOOD,
    STG_S3_PAGE_BROKEN,  /* cut short, malformed, or an <Error>: worth asking again */
    STG_S3_PAGE_FOREIGN, /* no listing at all */
};

/* The caller clears *page, whatever the verdict. */
enum stg_s3_page_verdict stg_s3_page_parse(const char *body, size_t size, struct stg_s3_page *page);
void stg_s3_page_clear(struct stg_s3_page *page);
