#include "fuzz.h"

#include <ctype.h>

void fuzz_seed_text(const char *text)
{
    STG_AUTO_FREE char *copy = stg_copy(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    fuzz_seed(copy, strlen(copy));
}

void fuzz_run(const void *bytes, size_t size)
{
    STG_AUTO_FREE char *text = memcpy(stg_alloc(size + 1, 1), bytes, size);
    fuzz_one(text, size);
}

void *fuzz_exact_copy(const void *bytes, size_t size)
{
    return memcpy(stg_alloc(STG_MAX(size, 1U), 1), bytes, size);
}

static const char *const extremes[] = {
    "0",
    "1",
    "-1",
    "65536",
    "2147483648",
    "4294967295",
    "17592186044417",
    "999999999999999999",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e300",
    "null",
    "true",
    "[]",
    "[null]",
    "{}",
    "\"\"",
    "\"..\"",
    "\"%00\"",
    "\"\\u001b\\u00e9\"",
    "\"ffffffffffffffff\"",
};

static size_t value_length(const uint8_t *bytes, size_t size)
{
    if (*bytes == '"') {
        const uint8_t *end = memchr(bytes + 1, '"', size - 1);
        return end ? (size_t)(end - bytes) + 1 : 0;
    }
    size_t length = 0;
    while (length < size && isdigit(bytes[length]))
        length++;
    return length;
}

size_t fuzz_swap_value(uint8_t *bytes, size_t size, size_t max_size, uint64_t *seed)
{
    size_t start = 0, length = 0, seen = 0;
    for (size_t at = 0, step; at < size; at += STG_MAX(step, 1U)) {
        step = value_length(bytes + at, size - at);
        bool is_key = at + step < size && bytes[at + step] == ':';
        if (step > 0 && !is_key && draw(seed) % ++seen == 0)
            start = at, length = step;
    }
    const char *value = extremes[draw(seed) % STG_COUNT(extremes)];
    size_t added = strlen(value);
    if (length == 0 || size - length + added > max_size)
        return size;
    memmove(bytes + start + added, bytes + start + length, size - start - length);
    memcpy(bytes + start, value, added); /* NOLINT(*-not-null-terminated-result): no string */
    return size - length + added;
}

bool fuzz_accepted(int rc, const struct stg_error *err)
{
    if (rc >= 0)
        return true;
    assert_int_equal(rc, -err->code);
    assert_true(err->cause[0]);
    return false;
}
