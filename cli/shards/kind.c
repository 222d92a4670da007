#include "shards/kind.h"

#include "shardstage/shard.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Each list has a space on both sides of every word. */
static const char compressions[] = " gz bz2 xz zst zstd lz4 zlib ";
static const char sidecars[] = " json idx index tfindex md txt yaml yml crc md5 sha1 sha256 log ";

/* The last extension, or "" if there is none. */
static const char *extension_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : "";
}

static bool among(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; at[1]; at = strchr(at + 1, ' '))
        if (strncasecmp(at + 1, word, length) == 0 && at[1 + length] == ' ')
            return true;
    return false;
}

static bool is_hidden(const char *path, const char *name)
{
    return path[0] == '.' || name[0] == '_' || strstr(path, "/.");
}

enum cli_file_kind cli_file_kind(const char *path, const char *format)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!name[0])
        return CLI_FILE_FOLDER;
    if (is_hidden(path, name))
        return CLI_FILE_HIDDEN;
    STG_AUTO_FREE char *plain = NULL;
    if (among(compressions, extension_of(name)))
        name = plain = stg_format("%.*s", (int)(extension_of(name) - 1 - name), name);
    if (among(sidecars, extension_of(name)) || among(" readme license ", name))
        return plain ? CLI_FILE_DATA : CLI_FILE_SIDECAR; /* text is compressed when it is data */
    enum stg_shard_format named = stg_shard_format_by_name(path);
    const char *other = named == STG_SHARD_TFRECORD ? "webdataset" : "tfrecord";
    bool shard = named != STG_SHARD_RAW && strcmp(format, other) != 0 && strcmp(format, "raw") != 0;
    return shard ? CLI_FILE_SHARD : CLI_FILE_DATA;
}
