/* parse.c - the forms of SOURCE. */
#include "source/parsed.h"

#include "shardstage/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define SPLIT_REMEDY "check the ranges, or split it into several datasets"

void stg_source_free(struct stg_source *source)
{
    if (!source)
        return;
    free(source->scope);
    stg_pattern_free(source->pattern);
    free(source->literal);
    free(source->lines);
    free(source);
}

const char *stg_source_scope(const struct stg_source *source)
{
    return source->scope;
}

/* Some stores and proxies resolve dots in a key, which would lead out of an allow rule. */
static int set_scope(struct stg_source *source, const char *url, size_t size, struct stg_error *err)
{
    source->scope = stg_format("%.*s", (int)size, url);
    if (stg_gw_has_dots(source->scope))
        return stg_fail(err, EINVAL, "write the folder as the store lists it",
                        "%.300s has a '.' or '..' component", source->scope);
    return 0;
}

/* Rewrites a last component "base@N[.ext]" in braces. NULL if it is not of that form. */
static char *spell_shards(const char *text)
{
    const char *at = strrchr(text, '@');
    if (!at || at == text || at[-1] == '\\' || at[-1] == '/' || strchr(at, '/'))
        return NULL;
    size_t digits = strspn(at + 1, "0123456789");
    const char *extension = at + 1 + digits;
    if (digits == 0 || digits > 18 || at[1] == '0' || (*extension && *extension != '.'))
        return NULL;
    long long count = strtoll(at + 1, NULL, 10);
    if (count > STG_DATASET_FILES_MAX) /* "snapshot@20240101" is a name */
        return NULL;
    int width = (int)STG_MAX(digits, 5U);
    return stg_format("%.*s-{%0*d..%0*lld}-of-%0*lld%s", (int)(at - text), text, width, 0, width,
                      count - 1, width, count, extension);
}

/* Takes the literal folder at the start of the pattern, or all of it if all is literal. */
static int take_scope(struct stg_source *source, const char *text, struct stg_error *err)
{
    struct stg_pattern_node *pattern = source->pattern;
    struct stg_pattern_node *lead = pattern->child_count > 0 ? pattern->children[0] : NULL;
    bool plain = pattern->child_count == 1;
    struct stg_gw_url url;
    size_t size = 0;
    if (lead && lead->kind == STG_PATTERN_TEXT)
        size = plain ? lead->longest : stg_gw_folder_size(lead->text, lead->longest);
    if (size == 0 || stg_gw_url_parse(lead->text, size, &url, err) < 0) {
        int rc = stg_gw_url_parse(text, strlen(text), &url, err); /* quotes it as it was typed */
        return rc < 0 ? rc : stg_fail(err, EINVAL, NULL, "%.300s is not a valid source", text);
    }
    for (size_t i = 0; i < size; i++)
        pattern->slashes -= lead->text[i] == '/';
    memmove(lead->text, lead->text + size, lead->longest - size + 1);
    lead->longest -= size;
    pattern->longest -= size;
    if (plain)
        stg_pattern_free(STG_TAKE(source->pattern));
    return set_scope(source, url.text, strlen(url.text), err);
}

static int check_expansion(struct stg_source *source, const char *text, struct stg_error *err)
{
    if (source->pattern->count > STG_DATASET_FILES_MAX)
        return stg_fail(err, E2BIG, SPLIT_REMEDY, "%.300s stands for more than %d names", text,
                        STG_DATASET_FILES_MAX);
    if (strlen(source->scope) + source->pattern->longest >= STG_URL_MAX)
        return stg_fail(err, E2BIG, NULL, "the names that %.300s stands for are too long", text);
    source->count = source->pattern->count;
    return 0;
}

int stg_source_parse(const char *text, struct stg_source **out, struct stg_error *err)
{
    if (strlen(text) > 16 * (size_t)STG_URL_MAX)
        return stg_fail(err, E2BIG, "put the URLs in a file, one a line, and give @FILE",
                        "the source that begins %.100s is too long", text);
    STG_AUTO(stg_source_freep) struct stg_source *source = stg_alloc(1, sizeof *source);
    STG_AUTO_FREE char *shards = spell_shards(text);
    int rc = stg_pattern_parse(shards ? shards : text, &source->pattern, err);
    if (rc == 0)
        rc = take_scope(source, text, err);
    if (rc == 0 && source->pattern)
        rc = check_expansion(source, text, err);
    if (rc < 0)
        return rc;
    if (shards && !strpbrk(text, "{*\\"))
        source->literal = stg_format("%s%s", source->scope, strrchr(text, '/') + 1);
    *out = STG_TAKE(source);
    return 0;
}

/* Lines end in LF, CRLF or CR. */
static const char *line_end(const char *text, const char *end)
{
    while (text < end && *text != '\n' && *text != '\r')
        text++;
    return text;
}

/* The length of the line at text, less the white space at its end. */
static size_t line_size(const char *text, const char *end)
{
    const char *stop = line_end(text, end);
    while (stop > text && isspace((unsigned char)stop[-1]))
        stop--;
    return (size_t)(stop - text);
}

struct list_reader {
    struct stg_source *source;
    size_t capacity;
    struct stg_gw_url first;
    size_t shared; /* bytes of first that every URL begins with */
};

static int take_url(struct list_reader *reader, const char *line, size_t size,
                    struct stg_error *err)
{
    struct stg_source *source = reader->source;
    struct stg_gw_url url;
    if (memchr(line, '\0', size))
        return stg_fail(err, EINVAL, "save the list as UTF-8", "this is not plain text");
    int rc = stg_gw_url_parse(line, size, &url, err);
    if (rc < 0)
        return rc;
    if (source->count == 0) {
        reader->first = url;
        reader->shared = strlen(url.text);
    }
    reader->shared = stg_gw_shared_size(reader->first.text, url.text, reader->shared);
    if (reader->shared == 0)
        return stg_fail(err, EINVAL, "make one dataset for each store",
                        "the list mixes S3 objects and files");
    if (source->count == STG_DATASET_FILES_MAX)
        return stg_fail(err, E2BIG, "split it into several datasets", "the list is too long");
    if (source->count == reader->capacity) {
        reader->capacity = 2 * reader->capacity + 1024;
        source->lines = stg_resize(source->lines, reader->capacity, sizeof *source->lines);
    }
    source->lines[source->count++] = (uint32_t)(line - source->list);
    return 0;
}

static int take_lines(struct list_reader *reader, const char *label, struct stg_error *err)
{
    const char *at = reader->source->list, *end = at + reader->source->list_size;
    for (size_t number = 1; at < end; number++) {
        if (end - at >= 3 && memcmp(at, "\xEF\xBB\xBF", 3) == 0) /* `cat` leaves them anywhere */
            at += 3;
        while (at < end && isblank((unsigned char)*at))
            at++;
        size_t size = line_size(at, end);
        if (size > 0 && *at != '#' && take_url(reader, at, size, err) < 0)
            return stg_error_wrap(err, "%s:%zu", label, number);
        at = line_end(at, end);
        at += end - at >= 2 && memcmp(at, "\r\n", 2) == 0 ? 2 : at < end;
    }
    return 0;
}

int stg_source_parse_list(const char *label, const char *text, size_t size, struct stg_source **out,
                          struct stg_error *err)
{
    if (size > STG_LIST_BYTES_MAX)
        return stg_fail(err, E2BIG, "use a prefix or a pattern, or split the list",
                        "%s is larger than %s", label, stg_size_text(STG_LIST_BYTES_MAX).text);
    STG_AUTO(stg_source_freep) struct stg_source *source = stg_alloc(1, sizeof *source);
    source->list = text;
    source->list_size = size;
    struct list_reader reader = { .source = source };
    int rc = take_lines(&reader, label, err);
    if (rc < 0)
        return rc;
    if (source->count == 0)
        return stg_fail(err, EINVAL, "write one URL or absolute path a line", "%s names no objects",
                        label);
    const char *first = reader.first.text;
    if (set_scope(source, first, stg_gw_folder_size(first, reader.shared), err) < 0)
        return stg_error_wrap(err, "%s", label);
    *out = STG_TAKE(source);
    return 0;
}

bool stg_source_name(const struct stg_source *source, size_t index, struct stg_gw_url *out)
{
    if (source->pattern)
        return stg_pattern_name(source->pattern, index, stpcpy(out->text, source->scope));
    const char *line = source->list + source->lines[index];
    struct stg_error checked_before;
    return stg_gw_url_parse(line, line_size(line, source->list + source->list_size), out,
                            &checked_before) == 0;
}
