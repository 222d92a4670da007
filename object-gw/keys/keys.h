/* keys.h - the keys that sign a request. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>

/* All NULL for an anonymous store. */
struct stg_s3_keys {
    char *access_key;
    char *secret_key;
    char *token; /* NULL for long-term keys */
};

/* Replaces *out with trimmed copies. EACCES, naming origin, if they could not go into a header. */
int stg_s3_keys_take(const char *access_key, const char *secret_key, const char *token,
                     const char *origin, struct stg_s3_keys *out, struct stg_error *err);
struct stg_s3_keys stg_s3_keys_copy(const struct stg_s3_keys *keys);
bool stg_s3_keys_equal(const struct stg_s3_keys *a, const struct stg_s3_keys *b);
void stg_s3_keys_clear(struct stg_s3_keys *keys);

/* Whether text is all visible ASCII, and so cannot break out of an HTTP header. */
bool stg_s3_is_token(const char *text);

/* For strings that may be NULL. */
char *stg_s3_copy_optional(const char *text);
bool stg_s3_same_optional(const char *a, const char *b);
void stg_s3_free_secret(char *text);
