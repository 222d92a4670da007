#include "s3/inputs.h"

#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define PROFILE_FILE_MAX (4 * STG_MIB)

const char *stg_s3_variable(const struct stg_s3_inputs *inputs, const char *name)
{
    return stg_config_getenv(inputs->config, name);
}

const char *stg_s3_setting(const struct stg_s3_inputs *inputs, const char *name)
{
    return stg_s3_profile_get(&inputs->profile, name);
}

bool stg_s3_is_true(const char *value)
{
    return value && strcasecmp(value, "true") == 0;
}

char *stg_s3_expand_home(const struct stg_s3_inputs *inputs, const char *path)
{
    if (!path || !stg_starts_with(path, "~/"))
        return path ? stg_copy(path) : NULL;
    const char *home = stg_s3_variable(inputs, "HOME");
    return home ? stg_format("%s%s", home, path + 1) : NULL;
}

/* AWS's tools take a file that is absent, or in another user's home, for an empty one. */
static int read_section(struct stg_s3_inputs *inputs, const char *file, const char *kind,
                        const char *name, struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_s3_expand_home(inputs, file);
    STG_AUTO_FREE char *text = NULL;
    size_t size;
    if (!path || (file != inputs->store->credentials_file && access(path, F_OK) < 0))
        return 0;
    if (stg_read_file(path, PROFILE_FILE_MAX, &text, &size, err) < 0)
        return stg_fail(err, EINVAL, "check the path, and that the daemon's user may read it", "%s",
                        err->cause);
    if (strlen(text) != size)
        return stg_fail(err, EINVAL, "save it as UTF-8 text", "%s:1: the file is UTF-16 or binary",
                        path);
    return stg_s3_profile_parse(&inputs->profile, path, text, kind, name, err);
}

int stg_s3_inputs_read(struct stg_s3_inputs *inputs, struct stg_error *err)
{
    const char *config_file =
        STG_FIRST(stg_s3_variable(inputs, "AWS_CONFIG_FILE"), "~/.aws/config");
    const char *keys_file =
        STG_FIRST(inputs->store->credentials_file,
                  stg_s3_variable(inputs, "AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials");
    const char *name = inputs->profile_name;
    int rc = read_section(inputs, config_file, "profile", name, err);
    if (rc == 0 && stg_s3_setting(inputs, "services"))
        rc = read_section(inputs, config_file, "services", stg_s3_setting(inputs, "services"), err);
    if (rc == 0)
        rc = read_section(inputs, keys_file, "profile", name, err);
    if (rc == 0 && !inputs->profile.found && strcmp(name, "default") != 0)
        return stg_fail(err, EINVAL, "check the store's profile, AWS_PROFILE, or source_profile",
                        "there is no profile '%s' in %s or %s", name, keys_file, config_file);
    return rc;
}

void stg_s3_inputs_clear(struct stg_s3_inputs *inputs)
{
    stg_s3_profile_clear(&inputs->profile);
}
