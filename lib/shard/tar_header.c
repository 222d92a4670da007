#include "shard/tar_header.h"

#include "shardstage/scope.h"

#include <ctype.h>
#include <string.h>

struct field {
    size_t at;
    size_t width;
};

static const struct field name_field = { 0, 100 }, size_field = { 124, 12 },
                          checksum_field = { 148, 8 }, prefix_field = { 345, 155 };
/* Mode, owner, group, time and devices: tarfile stops at a header where one is not a number. */
static const struct field other_numbers[] = { { 100, 8 },  { 108, 8 }, { 116, 8 },
                                              { 136, 12 }, { 329, 8 }, { 337, 8 } };
enum { TYPE_AT = 156, SPARSE_TAIL_AT = 482, BINARY = 0x80, NEGATIVE = 0xff };

bool stg_tar_is_zero(const uint8_t *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static size_t text_length(const uint8_t *block, struct field field)
{
    return strnlen((const char *)block + field.at, field.width);
}

/* Octal text or base 256. What is negative or too large becomes UINT64_MAX. */
static bool parse_number(const uint8_t *block, struct field field, uint64_t *out)
{
    const uint8_t *at = block + field.at;
    const uint8_t *end = at + field.width;
    uint64_t value = *at == NEGATIVE ? UINT64_MAX : 0;
    if (*at == BINARY || *at == NEGATIVE) {
        while (++at < end)
            value = value >> 55 ? UINT64_MAX : value << 8 | *at;
    } else {
        while (at < end && *at <= ' ' && isspace(*at))
            at++;
        for (; at < end && *at >= '0' && *at <= '7'; at++)
            value = value * 8 + (*at - '0');
        while (at < end && *at && isspace(*at))
            at++;
    }
    *out = value;
    return at == end || *at == '\0';
}

/* Some old writers summed signed bytes. */
static bool checksum_matches(const uint8_t *block)
{
    uint64_t stored;
    if (!parse_number(block, checksum_field, &stored))
        return false;
    uint32_t sum = 0, high = 0;
    for (size_t i = 0; i < STG_TAR_BLOCK; i++)
        sum += block[i];
    for (size_t i = checksum_field.at; i < checksum_field.at + checksum_field.width; i++)
        sum += (uint32_t)(' ' - block[i]);
    if (stored == sum)
        return true;
    for (size_t i = 0; i < STG_TAR_BLOCK; i++)
        high += i - checksum_field.at >= checksum_field.width && block[i] >= 0x80;
    return stored == sum - 256 * high;
}

/* tarfile takes the prefix whatever the magic, so we do too. */
static void take_name(const uint8_t *block, struct stg_tar_header *out)
{
    bool is_gnu_type = out->type == 'L' || out->type == 'K' || out->type == 'S';
    size_t prefix = is_gnu_type ? 0 : text_length(block, prefix_field);
    char *end = mempcpy(out->name, block + prefix_field.at, prefix);
    if (prefix > 0)
        *end++ = '/';
    end = mempcpy(end, block, text_length(block, name_field));
    *end = '\0';
    out->is_plain = prefix == 0 && block[size_field.at] != BINARY;
}

const char *stg_tar_header_parse(const uint8_t block[static STG_TAR_BLOCK],
                                 struct stg_tar_header *out)
{
    if (!checksum_matches(block))
        return "its checksum is wrong";
    uint64_t ignored;
    for (size_t i = 0; i < STG_COUNT(other_numbers); i++)
        if (!parse_number(block, other_numbers[i], &ignored))
            return "a mode, owner, time or device is not a number";
    if (!parse_number(block, size_field, &out->size_bytes) || out->size_bytes > INT64_MAX)
        return "its size is negative, absurd or not a number";
    out->type = (char)block[TYPE_AT];
    out->has_sparse_tail = out->type == 'S' && block[SPARSE_TAIL_AT];
    take_name(block, out);
    return NULL;
}

struct span {
    const char *text;
    size_t length;
};

static bool is(struct span span, const char *word)
{
    return span.length == strlen(word) && memcmp(span.text, word, span.length) == 0;
}

/* Returns how many digits it took, which is 0 if the number is absurd. */
static size_t take_decimal(struct span span, uint64_t *out)
{
    size_t digits = 0;
    for (*out = 0; digits < span.length && isdigit((unsigned char)span.text[digits]); digits++) {
        if (*out >= INT64_MAX / 10)
            return 0;
        *out = *out * 10 + (uint64_t)(span.text[digits] - '0');
    }
    return digits;
}

/* Splits "LENGTH KEY=VALUE\n" off the start of rest. */
static bool take_record(struct span *rest, struct span *key, struct span *value)
{
    uint64_t length;
    size_t digits = take_decimal(*rest, &length);
    if (digits == 0 || length > rest->length || length < digits + 4 || rest->text[digits] != ' ' ||
        rest->text[length - 1] != '\n')
        return false;
    const char *start = rest->text + digits + 1;
    const char *end = rest->text + length - 1;
    const char *equals = memchr(start, '=', (size_t)(end - start));
    if (!equals || equals == start)
        return false;
    *key = (struct span){ start, (size_t)(equals - start) };
    *value = (struct span){ equals + 1, (size_t)(end - equals - 1) };
    *rest = (struct span){ end + 1, rest->length - length };
    return true;
}

static void set_name(struct stg_tar_overrides *overrides, struct span name)
{
    while (name.length > 0 && name.text[name.length - 1] == '/')
        name.length--;
    free(overrides->name);
    overrides->name = stg_format("%.*s", (int)name.length, name.text);
}

bool stg_tar_pax_parse(const char *text, size_t size, struct stg_tar_overrides *overrides)
{
    struct span rest = { text, size }, key, value, sparse_name = { 0 };
    while (rest.length > 0 && rest.text[0] != '\0') {
        if (!take_record(&rest, &key, &value))
            return false;
        if (is(key, "path"))
            set_name(overrides, value);
        if (is(key, "GNU.sparse.name"))
            sparse_name = value;
        if (is(key, "size") && take_decimal(value, &overrides->size_bytes) != value.length)
            return false;
        overrides->has_size |= is(key, "size");
        overrides->is_sparse |=
            is(key, "GNU.sparse.map") || is(key, "GNU.sparse.size") || is(key, "GNU.sparse.major");
    }
    if (sparse_name.text)
        set_name(overrides, sparse_name);
    return true;
}

void stg_tar_overrides_fill(struct stg_tar_overrides *overrides,
                            const struct stg_tar_overrides *fallback)
{
    if (!overrides->name && fallback->name)
        overrides->name = stg_copy(fallback->name);
    if (!overrides->has_size)
        overrides->size_bytes = fallback->size_bytes;
    overrides->has_size |= fallback->has_size;
    overrides->is_sparse |= fallback->is_sparse;
}

void stg_tar_overrides_clear(struct stg_tar_overrides *overrides)
{
    free(overrides->name);
    *overrides = (struct stg_tar_overrides){ 0 };
}
