#include "shardstage/ini.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool starts_comment(const char *text)
{
    return *text == ';' || *text == '#';
}

static bool is_blank(const char *text)
{
    text += strspn(text, " \t");
    return *text == '\0' || starts_comment(text);
}

static char *take_value(char *text)
{
    char *value = stg_trim(text);
    if (*value == '"') {
        for (char *quote = value; (quote = strchr(quote + 1, '"'));) {
            if (is_blank(quote + 1)) {
                *quote = '\0';
                return value + 1;
            }
        }
    }
    for (char *c = text; *c; c++) {
        if (isspace((unsigned char)c[0]) && starts_comment(c + 1)) {
            *c = '\0';
            break;
        }
    }
    return stg_trim(text);
}

static int parse_line(char *text, struct stg_ini_line *line, struct stg_error *err)
{
    line->key = line->value = NULL;
    if (*text == '[') {
        char *end = strchr(text, ']');
        if (!end || !is_blank(end + 1))
            return stg_fail(err, EINVAL, "write it like [cache], on a line of its own",
                            "this section header is malformed");
        *end = '\0';
        line->section = stg_trim(text + 1);
        return 0;
    }
    char *equals = strchr(text, '=');
    if (!equals || equals == text) /* not quoted back, since the line may be a secret */
        return stg_fail(err, EINVAL, "write KEY = VALUE, or start a comment with ';'",
                        "this line is neither a section, a setting nor a comment");
    *equals = '\0';
    line->key = stg_trim(text);
    line->value = take_value(equals + 1);
    return 0;
}

int stg_ini_parse(const char *label, const char *text, size_t size, stg_ini_visitor visit,
                  void *context, struct stg_error *err)
{
    if (memchr(text, '\0', size))
        return stg_fail(err, EINVAL, "save it as UTF-8 text", "%s:1: the file is UTF-16 or binary",
                        label);
    STG_AUTO_FREE char *copy = stg_alloc(size + 1, 1);
    memcpy(copy, text, size);
    struct stg_ini_line line = { .section = "" };
    for (char *next = copy + (stg_starts_with(copy, "\xef\xbb\xbf") ? 3 : 0); *next;) {
        char *start = stg_trim(stg_take_line(&next));
        line.number++;
        if (!is_blank(start) &&
            (parse_line(start, &line, err) < 0 || visit(context, &line, err) < 0))
            return stg_error_wrap(err, "%s:%u", label, line.number);
    }
    return 0;
}
