#include "source/wanted.h"

#include <errno.h>
#include <string.h>

/* The slot that holds the name, or the empty one where it belongs. */
static uint32_t *slot_of(const struct stg_wanted *wanted, const char *url, size_t size)
{
    /* CRC32C is linear, so the multiplication is what scatters numbered names. */
    uint64_t hash = (stg_crc32c(0, url, size) * UINT64_C(0x9E3779B97F4A7C15)) >> 32;
    for (size_t at = hash % wanted->slot_count;; at = (at + 1) % wanted->slot_count) {
        uint32_t *slot = &wanted->slots[at];
        struct stg_gw_url name;
        if (*slot == 0)
            return slot;
        stg_source_name(wanted->source, *slot - 1, &name);
        if (strncmp(name.text, url, size) == 0 && name.text[size] == '\0')
            return slot;
    }
}

int stg_wanted_init(struct stg_wanted *wanted, const struct stg_source *source,
                    struct stg_error *err)
{
    wanted->source = source;
    wanted->slot_count = 2 * source->count + 1;
    wanted->slots = calloc(wanted->slot_count, sizeof *wanted->slots);
    wanted->states = calloc(source->count + 1, 1);
    if (!wanted->slots || !wanted->states)
        return stg_fail(err, ENOMEM, NULL, "cannot keep track of %zu names: %m", source->count);
    for (size_t i = 0; i < source->count; i++) {
        struct stg_gw_url name;
        uint32_t *slot = stg_source_name(source, i, &name)
                             ? slot_of(wanted, name.text, strlen(name.text))
                             : NULL;
        if (slot && *slot == 0)
            *slot = (uint32_t)i + 1;
        else
            wanted->states[i] = STG_WANTED_SETTLED;
    }
    return 0;
}

void stg_wanted_clear(struct stg_wanted *wanted)
{
    free(wanted->slots);
    free(wanted->states);
}

size_t stg_wanted_find(const struct stg_wanted *wanted, const char *url, size_t size)
{
    uint32_t slot = *slot_of(wanted, url, size);
    return slot ? slot - 1 : STG_WANTED_NONE;
}
