/* check.h - assertions, seeded randomness and a scratch folder, for unit tests of shared code. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "shardstage/config.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define EACH(item, array)                                                                          \
    for (const __typeof__((array)[0]) *(item) = (array); (item) < (array) + STG_COUNT(array);      \
         (item)++)

/* As fail_msg, and tells analysers that it does not return. */
#define stop_test(...)                                                                             \
    do {                                                                                           \
        fail_msg(__VA_ARGS__);                                                                     \
        abort();                                                                                   \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            stop_test("\"%s\" lacks \"%s\"", text, part);                                          \
    } while (0)

/* These two look at the variable err. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            stop_test("%s", err.cause);                                                            \
    } while (0)

#define assert_fails(call, expected, words)                                                        \
    do {                                                                                           \
        int outcome_ = (call);                                                                     \
        if (outcome_ >= 0)                                                                         \
            stop_test("it succeeded, where \"%s\" was due", words);                                \
        assert_contains(err.cause, words);                                                         \
        assert_int_equal(outcome_, -(expected));                                                   \
        assert_int_equal(err.code, expected);                                                      \
    } while (0)

/* Compares a string that the caller owns, and frees it. */
#define assert_made(call, expected)                                                                \
    do {                                                                                           \
        STG_AUTO_FREE char *made_ = (call);                                                        \
        assert_string_equal(made_ ? made_ : "(NULL)", expected);                                   \
    } while (0)

/* SplitMix64. */
static inline uint64_t draw(uint64_t *seed)
{
    uint64_t value = *seed += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

/* Fewer than size characters of alphabet, or of all bytes if that is NULL, and a NUL. */
static inline void draw_text(uint64_t *seed, const char *alphabet, char *out, size_t size)
{
    size_t length = draw(seed) % size;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)(alphabet ? (uint8_t)alphabet[draw(seed) % strlen(alphabet)]
                                 : 1 + draw(seed) % 255);
    out[length] = '\0';
}

/* A copy of text with a few bytes changed, some to bytes from elsewhere in it, and perhaps cut. */
static inline char *mutate(uint64_t *seed, const char *text)
{
    char *copy = stg_copy(text);
    size_t length = strlen(text);
    for (uint64_t left = 1 + draw(seed) % 3; left > 0; left--) {
        uint64_t byte = draw(seed) % 4 ? (uint8_t)text[draw(seed) % length] : draw(seed);
        copy[draw(seed) % length] = (char)byte;
    }
    if (draw(seed) % 8 == 0)
        copy[draw(seed) % length] = '\0';
    return copy;
}

__attribute__((unused)) static char scratch[PATH_MAX];

static inline int make_scratch(void **state)
{
    const char *parent = getenv("TMPDIR");
    STG_AUTO_FREE char *name = stg_format("%s/stg-unit-XXXXXX", parent ? parent : "/tmp");
    (void)state;
    return mkdtemp(name) && realpath(name, scratch) ? 0 : -1;
}

static inline int remove_scratch(void **state)
{
    struct stg_error err;
    (void)state;
    return stg_remove_tree(scratch, &err);
}

#define scratch_test(name) cmocka_unit_test_setup_teardown(name, make_scratch, remove_scratch)

/* text with each '^' replaced by the scratch folder. The last few results stay valid. */
static inline const char *here(const char *text)
{
    static char results[16][2 * PATH_MAX];
    static unsigned next;
    char *result = results[next++ % STG_COUNT(results)];
    char *out = result;
    for (; *text; text++)
        out = *text == '^' ? stpcpy(out, scratch) : mempcpy(out, text, 1);
    *out = '\0';
    return result;
}

/* Writes a file that only its owner can read, and the folders above it. Both go through here. */
static inline void put_file(const char *path, const char *text)
{
    struct stg_error err;
    STG_AUTO_FREE char *folder = stg_copy(here(path));
    *strrchr(folder, '/') = '\0';
    assert_ok(stg_make_dirs(folder, 0755, &err));
    text = here(text);
    assert_ok(stg_write_file(here(path), text, strlen(text), 0600, &err));
}

/* environment is "NAME=value" words. None of this process's own variables get through. */
static inline struct stg_config *config_of(const char *text, const char *environment)
{
    STG_AUTO(stg_strings_clear) struct stg_strings variables = { 0 };
    STG_AUTO_FREE char *words = stg_copy(here(environment));
    for (char *rest = words; rest;)
        stg_strings_add(&variables, strsep(&rest, " "));
    const struct stg_config_request request = { .text = here(text), .environment = &variables };
    struct stg_config *config = NULL;
    struct stg_error err;
    assert_ok(stg_config_load(&request, &config, &err));
    return config;
}
