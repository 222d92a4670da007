#include "s3/page.h"

#include "s3/xml.h"
#include "shardstage/text.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

struct parser {
    struct stg_s3_page *page;
    size_t capacity;
    struct stg_s3_item item;
    bool has_size, has_truncated, has_marker, encoded, malformed;
    char *next_marker;
};

/* "2009-10-12T17:50:30.123Z". The fraction is dropped, as HEAD has none, and one object must
 * look the same however it was found. */
static int64_t parse_time_ns(const char *text)
{
    struct tm parts = { 0 };
    if (!strptime(text, "%Y-%m-%dT%H:%M:%S", &parts))
        return 0;
    int64_t seconds = timegm(&parts);
    return seconds > 0 && seconds < INT64_MAX / 1000000000 ? seconds * 1000000000 : 0;
}

static void replace(char **field, const char *text)
{
    free(*field);
    *field = *text ? stg_copy(text) : NULL;
}

static void end_item(struct parser *parser)
{
    struct stg_s3_page *page = parser->page;
    parser->malformed |= !parser->item.key || !parser->has_size;
    if (page->count == parser->capacity) {
        parser->capacity = 2 * parser->capacity + 64;
        page->items = stg_resize(page->items, parser->capacity, sizeof *page->items);
    }
    page->items[page->count++] = parser->item;
    parser->item = (struct stg_s3_item){ 0 };
    parser->has_size = false;
}

static void take_item_field(struct parser *parser, const char *name, const char *text)
{
    if (strcmp(name, "Key") == 0)
        replace(&parser->item.key, text);
    else if (strcmp(name, "ETag") == 0)
        replace(&parser->item.etag, text);
    else if (strcmp(name, "Size") == 0)
        parser->has_size = stg_s3_take_number(&text, &parser->item.size) && !*text;
    else if (strcmp(name, "LastModified") == 0)
        parser->item.mtime_ns = parse_time_ns(text);
}

static void take_element(void *context, const char *path, const char *text)
{
    struct parser *parser = context;
    if (stg_starts_with(path, "Contents/")) {
        take_item_field(parser, path + strlen("Contents/"), text);
    } else if (strcmp(path, "Contents") == 0) {
        end_item(parser);
    } else if (strcmp(path, "IsTruncated") == 0) {
        parser->page->truncated = strcasecmp(text, "true") == 0;
        parser->has_truncated = parser->page->truncated || strcasecmp(text, "false") == 0;
    } else if (strcmp(path, "NextContinuationToken") == 0) {
        replace(&parser->page->next, text);
    } else if (strcmp(path, "NextMarker") == 0) {
        replace(&parser->next_marker, text);
    } else if (strcmp(path, "Marker") == 0) {
        parser->has_marker = true;
    } else if (strcmp(path, "EncodingType") == 0) {
        parser->encoded = strcasecmp(text, "url") == 0;
    }
}

/* Decodes in place, '+' as a space. Returns whether it met %00, which it leaves as it is. */
static bool decode_key(char *key)
{
    bool had_nul = false;
    char *out = key;
    for (const char *in = key; *in; in++) {
        uint8_t byte = 0;
        bool escape =
            in[0] == '%' && in[1] && stg_hex_decode((char[]){ in[1], in[2], 0 }, &byte, 1);
        had_nul |= escape && byte == 0;
        if (escape && byte != 0) {
            *out++ = (char)byte;
            in += 2;
        } else {
            *out++ = (char)(*in == '+' ? ' ' : *in);
        }
    }
    *out = '\0';
    return had_nul;
}

/* SeaweedFS's token is a key, with U+FFFD for what XML cannot hold. It would skip what follows. */
static bool drop_if_garbled(char **position)
{
    bool garbled = *position && strstr(*position, "\xEF\xBF\xBD");
    if (garbled)
        replace(position, "");
    return garbled;
}

static void settle(struct parser *parser)
{
    struct stg_s3_page *page = parser->page;
    for (size_t i = 0; i < page->count && parser->encoded; i++)
        page->items[i].had_nul = decode_key(page->items[i].key);
    parser->has_marker |= drop_if_garbled(&page->next);
    parser->has_marker |= drop_if_garbled(&parser->next_marker);
    if (page->next || !(parser->has_marker || parser->next_marker))
        return;
    page->by_marker = true;
    if (parser->next_marker && parser->encoded)
        decode_key(parser->next_marker);
    /* The last key comes first, as some stores do not encode <NextMarker> when they say they do. */
    page->next = page->count > 0 ? stg_copy(page->items[page->count - 1].key)
                                 : STG_TAKE(parser->next_marker);
}

static bool could_begin_xml(const char *body, size_t size)
{
    for (; size > 0 && isspace((unsigned char)*body); size--)
        body++;
    return strncmp(body, "<?xml", STG_MIN(size, 5U)) == 0;
}

enum stg_s3_page_verdict stg_s3_page_parse(const char *body, size_t size, struct stg_s3_page *page)
{
    struct parser parser = { .page = page };
    struct stg_s3_xml xml = { .element = take_element, .context = &parser };
    bool whole = stg_s3_xml_parse(&xml, body, size);
    bool listing = strcmp(xml.root, "ListBucketResult") == 0;
    bool good = whole && listing && parser.has_truncated && !parser.malformed;
    if (good)
        settle(&parser);
    free(parser.item.key);
    free(parser.item.etag);
    free(parser.next_marker);
    if (good)
        return STG_S3_PAGE_GOOD;
    bool cut_early = !xml.root[0] && could_begin_xml(body, size);
    return listing || cut_early || strcmp(xml.root, "Error") == 0 ? STG_S3_PAGE_BROKEN
                                                                  : STG_S3_PAGE_FOREIGN;
}

void stg_s3_page_clear(struct stg_s3_page *page)
{
    for (size_t i = 0; i < page->count; i++) {
        free(page->items[i].key);
        free(page->items[i].etag);
    }
    free(page->items);
    free(page->next);
    *page = (struct stg_s3_page){ 0 };
}
