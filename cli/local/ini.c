#include "local/ini.h"

#include "shardstage/ini.h"

#include <ctype.h>
#include <string.h>

static char *lower_case(char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        text[i] = (char)tolower((unsigned char)text[i]);
    return text;
}

/* The reader takes "[Store.x]" for "[store x]". */
static char *section_name(const char *heading)
{
    int length = (int)strcspn(heading, " \t.");
    const char *name = heading + length + strspn(heading + length, " \t.");
    return lower_case(stg_format("%.*s%s%s", length, heading, name[0] ? " " : "", name),
                      (size_t)length);
}

static int take_meaning(void *context, const struct stg_ini_line *read, struct stg_error *err)
{
    (void)err;
    struct cli_ini_line *line = context;
    if (read->key && !line->key) {
        line->key = lower_case(stg_copy(read->key), strlen(read->key));
        line->value = stg_copy(read->value);
    } else if (!read->key && !line->section) {
        line->section = section_name(read->section);
    }
    return 0;
}

/* A malformed line is kept as it is, for stg_config_load to name. */
static struct cli_ini_line parse_line(const char *text, const char *section)
{
    struct cli_ini_line line = { .text = stg_copy(text) };
    struct stg_error ignored;
    stg_ini_parse("", text, strlen(text), take_meaning, &line, &ignored);
    if (!line.section)
        line.section = stg_copy(section);
    return line;
}

static void clear_line(struct cli_ini_line *line)
{
    free(line->text);
    free(line->section);
    free(line->key);
    free(line->value);
}

/* "key = value", in quotes if it needs them; NULL if it would not read back either way. */
static char *setting_text(const char *key, const char *value)
{
    static const char *const quotes[] = { "", "\"" };
    for (size_t i = 0; i < STG_COUNT(quotes); i++) {
        STG_AUTO_FREE char *text = stg_format("%s = %s%s%s", key, quotes[i], value, quotes[i]);
        STG_AUTO(clear_line) struct cli_ini_line line = parse_line(text, "");
        if (line.value && strcmp(line.value, value) == 0)
            return STG_TAKE(text);
    }
    return NULL;
}

static void insert(struct cli_ini *ini, size_t index, const char *text)
{
    struct cli_ini_line line = parse_line(text, index > 0 ? ini->lines[index - 1].section : "");
    ini->lines = stg_resize(ini->lines, ini->count + 1, sizeof line);
    memmove(&ini->lines[index + 1], &ini->lines[index], (ini->count++ - index) * sizeof line);
    ini->lines[index] = line;
}

static void erase(struct cli_ini *ini, size_t index)
{
    struct cli_ini_line *line = &ini->lines[index];
    clear_line(line);
    memmove(line, line + 1, (--ini->count - index) * sizeof *line);
}

static bool matches(const struct cli_ini_line *line, const char *section, const char *key)
{
    return strcmp(line->section, section) == 0 &&
           (!key || (line->key && strcmp(line->key, key) == 0));
}

void cli_ini_parse(struct cli_ini *ini, const char *text)
{
    STG_AUTO_FREE char *copy = stg_copy(text);
    for (char *rest = copy; rest && *rest;)
        insert(ini, ini->count, strsep(&rest, "\n"));
}

void cli_ini_clear(struct cli_ini *ini)
{
    while (ini->count > 0)
        erase(ini, ini->count - 1);
    free(STG_TAKE(ini->lines));
}

char *cli_ini_text(const struct cli_ini *ini)
{
    size_t size = 1;
    for (size_t i = 0; i < ini->count; i++)
        size += strlen(ini->lines[i].text) + 1;
    char *text = stg_alloc(size, 1);
    char *end = text;
    for (size_t i = 0; i < ini->count; i++)
        end = stpcpy(stpcpy(end, ini->lines[i].text), "\n");
    return text;
}

bool cli_ini_has_section(const struct cli_ini *ini, const char *section)
{
    for (size_t i = 0; i < ini->count; i++)
        if (matches(&ini->lines[i], section, NULL))
            return true;
    return false;
}

const char *cli_ini_get(const struct cli_ini *ini, const char *section, const char *key,
                        size_t index)
{
    for (size_t i = 0; i < ini->count; i++)
        if (matches(&ini->lines[i], section, key) && index-- == 0)
            return ini->lines[i].value;
    return NULL;
}

bool cli_ini_can_hold(const char *value)
{
    STG_AUTO_FREE char *text = setting_text("key", value);
    return text != NULL;
}

void cli_ini_add_section(struct cli_ini *ini, const char *section)
{
    if (cli_ini_has_section(ini, section))
        return;
    if (ini->count > 0 && ini->lines[ini->count - 1].text[0])
        insert(ini, ini->count, "");
    STG_AUTO_FREE char *heading = stg_format("[%s]", section);
    insert(ini, ini->count, heading);
}

/* After the key's last line, or else the section's last key, or else its heading. */
static size_t place_for(const struct cli_ini *ini, const char *section, const char *key)
{
    size_t after_key = 0;
    size_t after_any = 0;
    for (size_t i = 0; i < ini->count; i++) {
        if (matches(&ini->lines[i], section, key))
            after_key = i + 1;
        if (matches(&ini->lines[i], section, NULL) && (ini->lines[i].key || after_any == 0))
            after_any = i + 1;
    }
    return after_key ? after_key : after_any;
}

void cli_ini_add(struct cli_ini *ini, const char *section, const char *key, const char *value)
{
    cli_ini_add_section(ini, section);
    STG_AUTO_FREE char *text = setting_text(key, value);
    if (text)
        insert(ini, place_for(ini, section, key), text);
}

static void remove_all_but(struct cli_ini *ini, const char *section, const char *key, size_t kept)
{
    for (size_t i = ini->count; i > 0; i--) {
        if (!matches(&ini->lines[i - 1], section, key))
            continue;
        if (kept > 0)
            kept--;
        else
            erase(ini, i - 1);
    }
}

void cli_ini_set(struct cli_ini *ini, const char *section, const char *key, const char *value)
{
    const char *current = cli_ini_get(ini, section, key, 0);
    if (current && strcmp(current, value) == 0 && !cli_ini_get(ini, section, key, 1))
        return; /* the line may carry a comment */
    cli_ini_add(ini, section, key, value);
    remove_all_but(ini, section, key, 1);
}

void cli_ini_remove(struct cli_ini *ini, const char *section, const char *key)
{
    remove_all_but(ini, section, key, 0);
}
