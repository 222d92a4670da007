#include "shardstage/names.h"

#include "shardstage/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define NAME_CHARACTERS LOWER_AND_DIGITS "._-"

int stg_ref_parse(const char *text, struct stg_ref *out, struct stg_error *err)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    if (length == 0 || length > STG_NAME_MAX || !strchr(LOWER_AND_DIGITS, *text) ||
        (text[length] != '\0' && text[length] != '@'))
        return stg_fail(
            err, EINVAL,
            "use 1 to 63 of a-z, 0-9, '.', '_' and '-', starting with a letter or digit",
            "'%s' is not a valid dataset name", text);
    struct stg_ref ref = { .version = 0 };
    memcpy(ref.name, text, length);
    const char *number = text + length + 1;
    if (text[length] == '@' && (*number < '1' || *number > '9' ||
                                stg_number_parse(number, 1, INT32_MAX, &ref.version, err) < 0))
        return stg_fail(err, EINVAL, "write NAME@N, where N counts from 1",
                        "'%s' does not name a version", text);
    *out = ref;
    return 0;
}

struct stg_variable stg_job_variable(const char *name)
{
    struct stg_variable variable = { "SHARDSTAGE_DATA_" };
    char *out = variable.text + strlen(variable.text);
    for (size_t i = 0; name[i] && i < STG_NAME_MAX; i++)
        out[i] = (char)(isalnum((unsigned char)name[i]) ? toupper((unsigned char)name[i]) : '_');
    return variable;
}

bool stg_label_valid(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return isalnum((unsigned char)*text) && length <= STG_NAME_MAX && text[length] == '\0';
}
