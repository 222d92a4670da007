#include "keys/keys.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

bool stg_s3_is_token(const char *text)
{
    while (*text > ' ' && *text < 0x7F)
        text++;
    return *text == '\0';
}

char *stg_s3_copy_optional(const char *text)
{
    return text ? stg_copy(text) : NULL;
}

bool stg_s3_same_optional(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

void stg_s3_free_secret(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
}

static char *trimmed_copy(const char *text)
{
    char *copy = stg_copy(text);
    const char *trimmed = stg_trim(copy);
    return memmove(copy, trimmed, strlen(trimmed) + 1);
}

int stg_s3_keys_take(const char *access_key, const char *secret_key, const char *token,
                     const char *origin, struct stg_s3_keys *out, struct stg_error *err)
{
    stg_s3_keys_clear(out);
    out->access_key = trimmed_copy(access_key);
    out->secret_key = trimmed_copy(secret_key);
    out->token = token && *token ? trimmed_copy(token) : NULL;
    if (!stg_s3_is_token(out->access_key) || (out->token && !stg_s3_is_token(out->token)))
        return stg_fail(err, EACCES, "copy the credentials again",
                        "the access key or session token from %s has a space or a character that "
                        "is not plain ASCII",
                        origin);
    return 0;
}

struct stg_s3_keys stg_s3_keys_copy(const struct stg_s3_keys *keys)
{
    return (struct stg_s3_keys){ stg_s3_copy_optional(keys->access_key),
                                 stg_s3_copy_optional(keys->secret_key),
                                 stg_s3_copy_optional(keys->token) };
}

bool stg_s3_keys_equal(const struct stg_s3_keys *a, const struct stg_s3_keys *b)
{
    return stg_s3_same_optional(a->access_key, b->access_key) &&
           stg_s3_same_optional(a->secret_key, b->secret_key) &&
           stg_s3_same_optional(a->token, b->token);
}

void stg_s3_keys_clear(struct stg_s3_keys *keys)
{
    free(keys->access_key);
    stg_s3_free_secret(keys->secret_key);
    stg_s3_free_secret(keys->token);
    *keys = (struct stg_s3_keys){ 0 };
}
