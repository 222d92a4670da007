#include "s3/profile.h"

#include "shardstage/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

struct parser {
    struct stg_s3_profile *profile;
    const char *kind;
    const char *name;
    bool begun;         /* any section */
    bool inside;        /* the wanted section */
    const char *parent; /* the last setting that had no value */
    size_t parent_indent;
};

static void cut_comment(char *line)
{
    for (char *at = line; *at; at++) {
        char *closing = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
        if (closing) {
            at = closing;
        } else if ((*at == '#' || *at == ';') && (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static char *unquote(char *text)
{
    size_t size = strlen(text);
    if (size < 2 || !strchr("\"'", text[0]) || text[size - 1] != text[0])
        return text;
    text[size - 1] = '\0';
    return text + 1;
}

static bool take_section(struct parser *parser, char *line)
{
    char *end = strchr(line, ']');
    if (!end)
        return false;
    *end = '\0';
    char *title = stg_trim(line + 1);
    size_t kind_size = strlen(parser->kind);
    if (strncasecmp(title, parser->kind, kind_size) == 0 &&
        isblank((unsigned char)title[kind_size]))
        title = unquote(stg_trim(title + kind_size));
    parser->begun = true;
    parser->inside =
        strcmp(strcasecmp(title, "default") == 0 ? "default" : title, parser->name) == 0;
    parser->profile->found |= parser->inside;
    parser->parent = NULL;
    return true;
}

static bool take_setting(struct parser *parser, char *line, size_t indent)
{
    char *separator = strpbrk(line, "=:");
    if (!separator)
        return false;
    *separator = '\0';
    char *name = stg_trim(line), *value = stg_trim(separator + 1);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (strcmp(name, "credential_process") != 0) /* whose quotes are the shell's */
        value = unquote(value);
    /* A stray space after an empty setting must not hide the keys, nor what follows them. */
    bool is_key = stg_starts_with(name, "aws_");
    bool nested = parser->parent && indent > parser->parent_indent && !is_key;
    if (!nested) {
        parser->parent = *value || is_key ? NULL : name;
        parser->parent_indent = indent;
    }
    STG_AUTO_FREE char *full = nested ? stg_format("%s.%s", parser->parent, name) : stg_copy(name);
    if (*value) {
        stg_strings_add(&parser->profile->settings, full);
        stg_strings_add(&parser->profile->settings, value);
    }
    return true;
}

static bool take_line(struct parser *parser, char *line)
{
    size_t indent = strspn(line, " \t");
    cut_comment(line);
    line = stg_trim(line);
    if (*line == '[')
        return take_section(parser, line);
    return !*line || (parser->begun && (!parser->inside || take_setting(parser, line, indent)));
}

int stg_s3_profile_parse(struct stg_s3_profile *profile, const char *label, const char *text,
                         const char *kind, const char *name, struct stg_error *err)
{
    struct parser parser = { .profile = profile, .kind = kind, .name = name };
    STG_AUTO_FREE char *copy = stg_copy(stg_starts_with(text, "\xEF\xBB\xBF") ? text + 3 : text);
    char *rest = copy;
    for (unsigned number = 1; *rest; number++)
        if (!take_line(&parser, stg_take_line(&rest)))
            return stg_fail(err, EINVAL, "correct that line; a value must be on one line",
                            "%s:%u: expected %s", label, number,
                            parser.begun ? "[profile] or name = value"
                                         : "a heading like [default]");
    return 0;
}

const char *stg_s3_profile_get(const struct stg_s3_profile *profile, const char *name)
{
    for (size_t i = profile->settings.count; i >= 2; i -= 2)
        if (strcmp(profile->settings.items[i - 2], name) == 0)
            return profile->settings.items[i - 1];
    return NULL;
}

void stg_s3_profile_clear(struct stg_s3_profile *profile)
{
    stg_strings_clear(&profile->settings);
    profile->found = false;
}
