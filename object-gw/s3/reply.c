#include "s3/reply.h"

#include "keys/keys.h"
#include "s3/xml.h"
#include "shardstage/text.h"

#include <stdio.h>
#include <string.h>

bool stg_s3_take_number(const char **text, uint64_t *out)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > 18)
        return false;
    *out = strtoull(*text, NULL, 10);
    *text += digits;
    return true;
}

struct stg_s3_etag stg_s3_etag_parse(const char *text)
{
    struct stg_s3_etag etag = { "" };
    if (stg_starts_with(text, "W/\""))
        text += 2;
    size_t size = strlen(text);
    if (size >= 2 && text[0] == '"' && text[size - 1] == '"') {
        text++;
        size -= 2;
    }
    if (size <= STG_ETAG_MAX && stg_s3_is_token(text) && !memchr(text, '"', size))
        memcpy(etag.text, text, size);
    return etag;
}

static bool take_range(struct stg_s3_reply *reply, const char *at)
{
    if (strncasecmp(at, "bytes ", 6) != 0)
        return false;
    at += 6;
    return stg_s3_take_number(&at, &reply->first) && *at++ == '-' &&
           stg_s3_take_number(&at, &reply->last) && *at++ == '/' &&
           stg_s3_take_number(&at, &reply->total) && !*at && reply->first <= reply->last &&
           reply->last < reply->total;
}

static int64_t http_date(const char *text)
{
    time_t seconds = curl_getdate(text, NULL);
    return seconds > 0 && seconds < INT64_MAX / 1000000000 ? seconds : 0;
}

static void take_header(struct stg_s3_reply *reply, const char *name, const char *value)
{
    if (strcasecmp(name, "etag") == 0)
        reply->etag = stg_s3_etag_parse(value);
    else if (strcasecmp(name, "content-length") == 0)
        reply->has_length = stg_s3_take_number(&value, &reply->length) && !*value;
    else if (strcasecmp(name, "content-range") == 0)
        reply->has_range = take_range(reply, value);
    else if (strcasecmp(name, STG_S3_MARK_HEADER) == 0)
        (void)snprintf(reply->mark, sizeof reply->mark, "%s", value);
    else if (strcasecmp(name, "date") == 0)
        reply->date_s = http_date(value);
    else if (strcasecmp(name, "last-modified") == 0)
        reply->modified_s = http_date(value);
    else if (strcasecmp(name, "x-amz-bucket-region") == 0)
        stg_s3_region_parse(value, &reply->region);
    else
        stg_s3_checksum_take_header(&reply->checksum, name, value);
}

void stg_s3_reply_take_line(struct stg_s3_reply *reply, const char *line, size_t size)
{
    char copy[512]; /* no header that we read is longer */
    if (size >= sizeof copy)
        return;
    memcpy(copy, line, size);
    copy[size] = '\0';
    if (stg_starts_with(copy, "HTTP/")) {
        *reply = (struct stg_s3_reply){ .status = strtol(strchrnul(copy, ' '), NULL, 10) };
        return;
    }
    char *colon = strchr(copy, ':');
    if (colon) {
        *colon = '\0';
        take_header(reply, copy, stg_trim(colon + 1));
    }
}

static void take_error_element(void *context, const char *path, const char *text)
{
    struct stg_s3_reply *reply = context;
    if (stg_starts_with(path, "Error/")) /* STS wraps it in <ErrorResponse> */
        path += strlen("Error/");
    if (strcmp(path, "Code") == 0)
        (void)snprintf(reply->code, sizeof reply->code, "%s", text);
    else if (strcmp(path, "Message") == 0)
        (void)snprintf(reply->message, sizeof reply->message, "%s", text);
    else if (strcmp(path, "Region") == 0 && !reply->region.text[0])
        stg_s3_region_parse(text, &reply->region);
}

void stg_s3_reply_take_error(struct stg_s3_reply *reply, const char *body, size_t size)
{
    struct stg_s3_xml xml = { .element = take_error_element, .context = reply };
    /* The code comes first, and still counts if a control character in <Key> breaks the rest. */
    stg_s3_xml_parse(&xml, body, size);
    if (strcmp(xml.root, "Error") != 0 && strcmp(xml.root, "ErrorResponse") != 0)
        reply->code[0] = reply->message[0] = '\0';
}
