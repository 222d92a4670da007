/* fuzz.h - what a fuzz target defines, and the helpers that targets share.
 *
 * tests/fuzz/PART/NAME.c is a target that sees PART's private headers. It is linked with engine.c
 * for libFuzzer, and with replay.c for `make test`. Targets use the assertions of the unit tests.
 */
#pragma once

#include "../unit/lib/check.h"

#define FUZZ_INPUT_MAX 16384

/* text is a copy of the input that the target may change, followed by a NUL. */
void fuzz_one(char *text, size_t size);

/* Calls fuzz_seed with each input to start from. */
void fuzz_seeds(void);

void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text); /* takes ' for " */

/* Calls fuzz_one. */
void fuzz_run(const void *bytes, size_t size);

/* A copy with no NUL after it, so that ASan sees a read past its end. The caller frees it. */
void *fuzz_exact_copy(const void *bytes, size_t size);

/* Replaces one number or quoted string with an extreme one, which changes to single bytes seldom
 * make. bytes has room for max_size. Returns the new size. */
size_t fuzz_swap_value(uint8_t *bytes, size_t size, size_t max_size, uint64_t *seed);

/* Whether rc is success. A failure must have filled err. */
bool fuzz_accepted(int rc, const struct stg_error *err);

/* Writes an input as FOLDER/its checksum. */
void fuzz_save(const char *folder, const void *bytes, size_t size);
