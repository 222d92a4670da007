#include "shardstage/hostlist.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define SEPARATORS ", \t"
#define HOST_BYTES_MAX 255

struct range {
    unsigned long first;
    unsigned long last;
    int width;
};

/* Takes "7" or "01-04", and returns the ',' or ']' after it. */
static const char *take_range(const char *text, struct range *out)
{
    char *end = NULL;
    if (!isdigit((unsigned char)*text))
        return NULL;
    out->first = out->last = strtoul(text, &end, 10);
    out->width = (int)(end - text);
    if (*end == '-' && isdigit((unsigned char)end[1]))
        out->last = strtoul(end + 1, &end, 10);
    bool sane = out->width < 10 && out->first <= out->last && out->last < 1000000000;
    return sane && (*end == ',' || *end == ']') ? end : NULL;
}

/* Expands the first bracket of name into out. Returns 1 if there was none. */
static int expand_once(const char *name, struct stg_strings *out, size_t room)
{
    const char *open = strchr(name, '[');
    const char *close = strchr(name, ']');
    if (!open && !close) {
        stg_strings_add(out, name);
        return out->count > room ? -E2BIG : 1;
    }
    if (!open || !close || close < open)
        return -EINVAL;
    for (const char *at = open; at != close;) {
        struct range range;
        at = take_range(at + 1, &range);
        if (!at)
            return -EINVAL;
        if (range.last - range.first >= room - out->count)
            return -E2BIG;
        for (unsigned long number = range.first; number <= range.last; number++) {
            STG_AUTO_FREE char *made =
                stg_format("%.*s%0*lu%s", (int)(open - name), name, range.width, number, close + 1);
            stg_strings_add(out, made);
        }
    }
    return 0;
}

static int expand_item(const char *item, struct stg_strings *out)
{
    STG_AUTO(stg_strings_clear) struct stg_strings names = { 0 };
    stg_strings_add(&names, item);
    for (int rc = 0; rc == 0;) {
        struct stg_strings next = { 0 };
        for (size_t i = 0; i < names.count && rc >= 0; i++)
            rc = expand_once(names.items[i], &next, STG_HOSTLIST_MAX - out->count);
        stg_strings_clear(&names);
        names = next;
        if (rc < 0)
            return rc;
    }
    for (size_t i = 0; i < names.count; i++) {
        if (strlen(names.items[i]) > HOST_BYTES_MAX)
            return -EINVAL;
        stg_strings_add(out, names.items[i]);
    }
    return 0;
}

static size_t item_length(const char *text)
{
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || !strchr(SEPARATORS, text[length]));
         length++)
        inside = text[length] == '[' || (inside && text[length] != ']');
    return length;
}

int stg_hostlist_expand(const char *text, struct stg_strings *out, struct stg_error *err)
{
    size_t before = out->count;
    int rc = 0;
    for (const char *at = text; rc == 0 && *(at += strspn(at, SEPARATORS));) {
        STG_AUTO_FREE char *item = stg_format("%.*s", (int)item_length(at), at);
        at += strlen(item);
        rc = expand_item(item, out);
    }
    if (rc == -E2BIG)
        return stg_fail(err, E2BIG, "check its ranges", "'%s' names more than %d hosts", text,
                        STG_HOSTLIST_MAX);
    if (rc < 0 || out->count == before)
        return stg_fail(err, EINVAL, "write it like head,store[01-04]",
                        "'%s' is not a list of hosts", text);
    return 0;
}
