/* The conventions of the API's JSON. */
#include "shardstage/api.h"

#include "shardstage/text.h"

#include <inttypes.h>
#include <string.h>

/* An array or object counts twice, for its table. */
bool stg_json_is_modest(const char *text, size_t size)
{
    size_t values = 0;
    bool quoted = false;
    for (size_t at = 0; at < size && values <= STG_JSON_VALUES_MAX; at++) {
        char byte = text[at];
        quoted ^= byte == '"';
        if (quoted)
            at += byte == '\\';
        else
            values += byte == ',' || byte == '[' || byte == '{';
    }
    return values <= STG_JSON_VALUES_MAX;
}

const char *stg_json_string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t stg_json_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool stg_json_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

uint64_t stg_json_slots(const json_t *object, const char *key)
{
    const char *text = stg_json_string(object, key);
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    return digits <= 16 && !text[digits] ? strtoull(text, NULL, 16) : 0;
}

json_t *stg_json_from_text(const char *text)
{
    if (!text)
        return json_null();
    STG_AUTO_FREE char *valid = stg_text_utf8(text);
    return json_string_nocheck(valid);
}

json_t *stg_json_from_slots(uint64_t slots)
{
    return json_sprintf("%" PRIx64, slots);
}

json_t *stg_json_from_error(const struct stg_error *error)
{
    if (!error)
        return json_null();
    return json_pack("{ss so so}", "code", stg_errno_name(error->code), "cause",
                     stg_json_from_text(error->cause), "remedy", stg_json_from_text(error->remedy));
}

int stg_json_to_error(const json_t *object, struct stg_error *out)
{
    return stg_fail(out, stg_errno_parse(stg_json_string(object, "code")),
                    stg_json_string(object, "remedy"), "%s", stg_json_string(object, "cause"));
}
