/* text.h - quantities and bytes as text, and back. Pure functions. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STG_KIB (UINT64_C(1) << 10)
#define STG_MIB (UINT64_C(1) << 20)
#define STG_GIB (UINT64_C(1) << 30)

/* Returned by value, so that `stg_size_text(n).text` can be an argument of printf. */
struct stg_label {
    char text[40];
};

/* "500M", "1.5T", "2GiB" (powers of 1024); "90s", "30m", "7d", "250ms"; "42". EINVAL if not. */
int stg_size_parse(const char *text, uint64_t *bytes, struct stg_error *err);
int stg_duration_parse(const char *text, int64_t *duration_ms, struct stg_error *err);
int stg_number_parse(const char *text, int64_t min, int64_t max, int64_t *out,
                     struct stg_error *err);

struct stg_label stg_size_text(uint64_t bytes);          /* "1.5 GiB" */
struct stg_label stg_duration_text(int64_t duration_ms); /* "3m 20s" */

void stg_hex_encode(const void *data, size_t size, char *out); /* writes 2 * size + 1 */
bool stg_hex_decode(const char *text, void *out, size_t size); /* exactly 2 * size digits */

/* Each of these returns a string for the caller to free. */

/* Encodes all but A-Z a-z 0-9 - . _ ~ and the characters of keep, in upper-case hex. */
char *stg_percent_encode(const char *text, const char *keep);
/* NULL if an escape is malformed or stands for NUL. Leaves '+' alone. */
char *stg_percent_decode(const char *text);
/* Writes control characters and bytes that are not UTF-8 as \xNN: safe on a terminal. */
char *stg_text_printable(const char *text);
/* Writes only the bytes that are not UTF-8 as \xNN: fit for JSON. */
char *stg_text_utf8(const char *text);

bool stg_starts_with(const char *text, const char *prefix);

/* Finds the candidate that a mistyped word most likely meant. Start it as { .word = word }. */
struct stg_suggestion {
    const char *word;
    char best[96]; /* empty while nothing is close */
    size_t distance;
};
void stg_suggestion_offer(struct stg_suggestion *suggestion, const char *candidate);

/* Cuts white space, the no-break space included, off both ends, in place. */
char *stg_trim(char *text);

/* Cuts the first line, which ends in LF, CRLF or CR, off *text, in place. */
char *stg_take_line(char **text);
