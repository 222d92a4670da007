#include "index/index.h"

#include <errno.h>
#include <string.h>

void cli_index_refuse(struct cli_index *index, const struct stg_shard_member *member,
                      const char *why, const char *remedy)
{
    if (index->shard.fault.code == 0)
        stg_error_set(&index->shard.fault, EINVAL, remedy, "its member '%.200s' %s", member->name,
                      why);
}

bool cli_index_enter_sample(struct cli_index *index, char **key, const char *name, size_t length)
{
    if (*key && strlen(*key) == length && memcmp(*key, name, length) == 0)
        return false;
    free(*key);
    *key = stg_format("%.*s", (int)length, name);
    index->shard.samples++;
    return true;
}

int cli_index_write_json(struct cli_index *index, const char *name, const json_t *value,
                         struct stg_error *err)
{
    STG_AUTO_FREE char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    if (!text)
        return stg_fail(err, ENOMEM, NULL, "cannot write %s: %m", name);
    STG_AUTO_FREE char *line = stg_format("%s\n", text);
    return cli_folder_write(&index->out, name, line, NULL, err);
}

json_t *cli_index_string(const char *text, struct stg_error *err)
{
    json_t *string = json_string(text);
    if (!string)
        stg_error_set(err, EINVAL, "rename it", "its path is not UTF-8");
    return string;
}
