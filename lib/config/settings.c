#include "config/settings.h"

#include "shardstage/ini.h"

#include <errno.h>
#include <string.h>

#define ITEMS_MAX 20000

struct reader {
    const char *path;
    struct stg_settings *settings;
};

bool stg_section_equal(const struct stg_section *a, const struct stg_section *b)
{
    return a->kind == b->kind && strcmp(a->name, b->name) == 0;
}

static void append(struct stg_settings *settings, struct stg_settings_item item)
{
    settings->items = stg_resize(settings->items, settings->count + 1, sizeof item);
    settings->items[settings->count++] = item;
}

static void clear_item(struct stg_settings_item *item)
{
    free(item->value);
    free(item->origin);
}

void stg_settings_clear(struct stg_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        clear_item(&settings->items[i]);
    free(settings->items);
    *settings = (struct stg_settings){ 0 };
}

static bool same_key(const struct stg_settings_item *a, const struct stg_settings_item *b)
{
    return a->row == b->row && stg_section_equal(&a->section, &b->section);
}

static int visit_line(void *context, const struct stg_ini_line *line, struct stg_error *err)
{
    struct reader *reader = context;
    struct stg_settings *settings = reader->settings;
    struct stg_settings_item item = { 0 };
    if (line->key && !*line->section)
        return stg_fail(err, EINVAL, "put a header such as [cluster] above it",
                        "'%s' stands before any section", line->key);
    if (stg_section_parse(line->section, &item.section, err) < 0 ||
        (line->key && stg_key_find(item.section.kind, line->key, &item.row, err) < 0))
        return -EINVAL;
    if (settings->count == ITEMS_MAX)
        return stg_fail(err, EINVAL, "use groups and host ranges",
                        "the file has more than %d settings", ITEMS_MAX);
    for (size_t i = 0; item.row && !item.row->type->repeats && i < settings->count; i++)
        if (same_key(&settings->items[i], &item))
            return stg_fail(err, EINVAL, "keep one of the two", "%s is already set at %s",
                            item.row->name, settings->items[i].origin);
    item.value = stg_copy(line->value ? line->value : "");
    item.origin = stg_format("%s:%u", reader->path, line->number);
    append(settings, item);
    return 0;
}

static int override(struct stg_settings *settings, const char *text, struct stg_error *err)
{
    struct stg_setting setting;
    struct stg_settings_item item = { .is_override = true };
    if (stg_setting_parse(text, &setting, err) < 0 ||
        stg_section_parse(setting.section, &item.section, err) < 0 ||
        stg_key_find(item.section.kind, setting.key.name, &item.row, err) < 0)
        return stg_error_wrap(err, "--set");
    size_t kept = 0;
    for (size_t i = 0; i < settings->count; i++) {
        struct stg_settings_item *old = &settings->items[i];
        if (same_key(old, &item) && !(old->is_override && item.row->type->repeats))
            clear_item(old);
        else
            settings->items[kept++] = *old;
    }
    settings->count = kept;
    item.value = stg_copy(setting.value);
    item.origin = stg_copy("--set");
    append(settings, item);
    return 0;
}

int stg_settings_read(const char *path, const char *text, size_t size,
                      const struct stg_strings *overrides, struct stg_settings *out,
                      struct stg_error *err)
{
    struct reader reader = { path, out };
    int rc = stg_ini_parse(path, text, size, visit_line, &reader, err);
    for (size_t i = 0; rc == 0 && overrides && i < overrides->count; i++)
        rc = override(out, overrides->items[i], err);
    return rc;
}
