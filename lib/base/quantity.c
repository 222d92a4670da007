/* Sizes, durations and numbers as people write them. */
#include "shardstage/text.h"

#include "shardstage/scope.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SIZE_LIMIT 0x1p62L
#define DURATION_LIMIT_MS (100 * 365 * 86400e3L)

/* A word may take a plural s. */
static const struct {
    const char *symbol;
    const char *words[2];
    int64_t ms;
} duration_units[] = {
    { "ms", { "msec", "millisecond" }, 1 }, { "s", { "sec", "second" }, 1000 },
    { "m", { "min", "minute" }, 60000 },    { "h", { "hr", "hour" }, 3600000 },
    { "d", { "day", "day" }, 86400000 },    { "w", { "wk", "week" }, 604800000 },
};

/* Takes digits with an optional fraction, whatever the locale, and returns what follows. */
static const char *take_decimal(const char *text, long double *value)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    long double scale = 1;
    for (*value = 0; isdigit((unsigned char)*text); text++)
        *value = *value * 10 + (*text - '0');
    if (*text == '.' && isdigit((unsigned char)text[1]))
        for (text++; isdigit((unsigned char)*text); text++) {
            *value = *value * 10 + (*text - '0');
            scale *= 10;
        }
    *value /= scale;
    return text + strspn(text, " ");
}

int stg_size_parse(const char *text, uint64_t *bytes, struct stg_error *err)
{
    static const char prefixes[] = "KMGTP";
    long double value = 0;
    const char *unit = take_decimal(text, &value);
    const char *prefix = unit && *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        value *= (long double)(UINT64_C(1) << (10 * (prefix - prefixes + 1)));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    bool lacks_unit = !prefix && strchr(text, '.');
    if (!unit || lacks_unit || (*unit && strcasecmp(unit, "B") != 0) || !(value < SIZE_LIMIT))
        return stg_fail(err, EINVAL, "write it like 500M, 1.5T or 2GiB", "'%s' is not a size",
                        text);
    *bytes = (uint64_t)value;
    return 0;
}

static bool spells(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

/* 0 if text is no unit. "M" is none, since it is as likely to mean months as minutes. */
static int64_t unit_ms(const char *text, size_t length)
{
    if (length == 0 || (length == 1 && *text == 'M'))
        return 0;
    size_t singular = length - (tolower((unsigned char)text[length - 1]) == 's');
    for (size_t i = 0; i < STG_COUNT(duration_units); i++)
        if (spells(text, length, duration_units[i].symbol) ||
            spells(text, singular, duration_units[i].words[0]) ||
            spells(text, singular, duration_units[i].words[1]))
            return duration_units[i].ms;
    return 0;
}

static const char *take_duration_part(const char *text, long double *total_ms)
{
    long double value = 0;
    const char *unit = take_decimal(text, &value);
    if (!unit)
        return NULL;
    size_t length = strcspn(unit, "0123456789 ");
    int64_t ms = unit_ms(unit, length);
    if (ms == 0)
        return NULL;
    *total_ms += value * (long double)ms;
    return unit + length + strspn(unit + length, " ");
}

int stg_duration_parse(const char *text, int64_t *duration_ms, struct stg_error *err)
{
    long double total_ms = 0;
    const char *rest = strcmp(text, "0") == 0 ? "" : take_duration_part(text, &total_ms);
    while (rest && *rest)
        rest = take_duration_part(rest, &total_ms);
    if (!rest || !(total_ms <= DURATION_LIMIT_MS))
        return stg_fail(err, EINVAL, "write it like 90s, 30m or 7d, up to 100 years",
                        "'%s' is not a duration", text);
    *duration_ms = (int64_t)(total_ms + 0.5L);
    return 0;
}

int stg_number_parse(const char *text, int64_t min, int64_t max, int64_t *out,
                     struct stg_error *err)
{
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || end == text || *end || isspace((unsigned char)*text) || value < min || value > max)
        return stg_fail(err, EINVAL, NULL,
                        "'%s' is not a whole number from %" PRId64 " to %" PRId64, text, min, max);
    *out = value;
    return 0;
}

struct stg_label stg_size_text(uint64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    struct stg_label label;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1023.95; unit++)
        value /= 1024;
    snprintf(label.text, sizeof label.text, "%.*f %s", unit == 0 ? 0 : 1, value, units[unit]);
    return label;
}

struct stg_label stg_duration_text(int64_t duration_ms)
{
    struct stg_label label;
    long long seconds = (duration_ms + 500) / 1000;
    if (duration_ms < 1000)
        snprintf(label.text, sizeof label.text, "%dms", (int)STG_MAX(duration_ms, 0));
    else if (seconds < 60)
        snprintf(label.text, sizeof label.text, "%llds", seconds);
    else if (seconds < 3600)
        snprintf(label.text, sizeof label.text, "%lldm %llds", seconds / 60, seconds % 60);
    else if (seconds < 86400)
        snprintf(label.text, sizeof label.text, "%lldh %lldm", seconds / 3600, seconds / 60 % 60);
    else
        snprintf(label.text, sizeof label.text, "%lldd %lldh", seconds / 86400,
                 seconds / 3600 % 24);
    return label;
}
