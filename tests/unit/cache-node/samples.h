/* samples.h - a scratch folder, objects in a directory store within it, and drives beside that. */
#pragma once

#include "disk/shelf.h"
#include "unit.h"

#include <limits.h>

struct path {
    char text[PATH_MAX];
};

/* Set-up and tear-down for cmocka. The samples last until the tear-down. */
int scratch_open(void **state);
int scratch_close(void **state);
struct path scratch_path(const char *name);

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_open, scratch_close)

struct sample {
    struct stg_object object;
    uint8_t *bytes; /* aligned for O_DIRECT */
    uint64_t stripes;
    uint64_t slots;
    struct sample *next;
};

/* A new file of the store "default", with bytes that no other sample has. */
struct sample *sample_new(uint64_t size, uint32_t stripe_size);
const char *sample_source(const struct sample *sample);

/* Where a drive keeps it. suffix is "" or ".part". */
struct path sample_path(const struct stg_drive *drive, const struct sample *sample,
                        const char *suffix);

/* Writes and commits the stripes of those slots. */
int sample_store(struct stg_drive *drive, const struct sample *sample, uint64_t slots,
                 struct stg_error *err);

/* Returns the complete slots, having compared every stripe on record, and its checksums. */
uint64_t sample_held(struct stg_drive *drive, const struct sample *sample);

/* Changes one byte of a file, even a read-only one. */
void flip_byte(const char *path, uint64_t offset);
size_t count_files(const char *folder);

/* A watcher that counts. */
struct alarms {
    _Atomic uint64_t damaged_stripes;
    _Atomic unsigned failures;
};

struct stg_drive_watcher alarms_watcher(struct alarms *alarms);
