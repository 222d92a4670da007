/* settings.h - the file and its overrides as one list of known keys, before values are read. */
#pragma once

#include "config/keys.h"

struct stg_settings_item {
    struct stg_section section;
    const struct stg_key_row *row; /* NULL for a section header */
    char *value;
    char *origin; /* "FILE:LINE" or "--set" */
    bool is_override;
};

struct stg_settings {
    struct stg_settings_item *items;
    size_t count;
};

/* What an override replaces is left out. Clear *out after a failure too. */
int stg_settings_read(const char *path, const char *text, size_t size,
                      const struct stg_strings *overrides, struct stg_settings *out,
                      struct stg_error *err);
void stg_settings_clear(struct stg_settings *settings);

bool stg_section_equal(const struct stg_section *a, const struct stg_section *b);
