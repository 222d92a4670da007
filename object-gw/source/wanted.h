/* wanted.h - the names that a pattern or list spells out, and which of them have been found.
 *
 * It holds only their numbers, nine bytes a name, and asks the source to spell one when needed. */
#pragma once

#include "source/parsed.h"

#define STG_WANTED_NONE SIZE_MAX

enum stg_wanted_state {
    STG_WANTED_OPEN,
    STG_WANTED_GLIMPSED, /* a folder, some of which a listing has met */
    STG_WANTED_SETTLED,  /* found, or a repeat, or a wildcard */
};

struct stg_wanted {
    const struct stg_source *source;
    uint8_t *states; /* enum stg_wanted_state, for each name */
    uint32_t *slots; /* a hash table of a name's number + 1 */
    size_t slot_count;
};

int stg_wanted_init(struct stg_wanted *wanted, const struct stg_source *source,
                    struct stg_error *err);
void stg_wanted_clear(struct stg_wanted *wanted);

/* The number of the name that is the first size bytes of url. */
size_t stg_wanted_find(const struct stg_wanted *wanted, const char *url, size_t size);
