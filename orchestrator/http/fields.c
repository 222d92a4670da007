#include "http/fields.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const json_t *find(const struct stg_call *call, const char *name)
{
    const json_t *value = json_object_get(call->body, name);
    return json_is_null(value) ? NULL : value;
}

int stg_field_text(const struct stg_call *call, const char *name, const char **out,
                   struct stg_error *err)
{
    const json_t *value = find(call, name);
    if (value && !json_is_string(value))
        return stg_fail(err, EINVAL, NULL, "%s must be text", name);
    if (value)
        *out = json_string_value(value);
    return 0;
}

int stg_field_number(const struct stg_call *call, const char *name, int64_t min, int64_t max,
                     int64_t *out, struct stg_error *err)
{
    const json_t *value = find(call, name);
    int64_t number = json_integer_value(value);
    if (value && (!json_is_integer(value) || number < min || number > max))
        return stg_fail(err, EINVAL, NULL, "%s must be a whole number from %" PRId64 " to %" PRId64,
                        name, min, max);
    if (value)
        *out = number;
    return 0;
}

int stg_field_flag(const struct stg_call *call, const char *name, bool *out, struct stg_error *err)
{
    const json_t *value = find(call, name);
    if (value && !json_is_boolean(value))
        return stg_fail(err, EINVAL, NULL, "%s must be true or false", name);
    if (value)
        *out = json_is_true(value);
    return 0;
}

int stg_field_choice(const struct stg_call *call, const char *name, const char *const *choices,
                     int *out, struct stg_error *err)
{
    const char *text = NULL;
    int rc = stg_field_text(call, name, &text, err);
    if (rc < 0 || !text)
        return rc;
    char list[128] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcmp(choices[i], text) == 0) {
            *out = i;
            return 0;
        }
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s",
                 i == 0           ? "use "
                 : choices[i + 1] ? ", "
                                  : " or ",
                 choices[i]);
    }
    return stg_fail(err, EINVAL, list, "there is no %s '%s'", name, text);
}
