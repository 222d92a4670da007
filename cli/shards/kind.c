#include "shards/kind.h"

#include "shardstage/scope.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Each list has a space on both sides of every word. */
static const char compressions[] = " gz bz2 xz zst zstd lz4 zlib ";
static const char sidecars[] = " json idx index tfindex md txt yaml yml crc md5 sha1 sha256 log ";
static const char tars[] = " tar tgz tbz2 txz tzst ";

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

/* TensorFlow's names: train.tfrecord, train.tfrecord-00000-of-01024, train-00000-of-01024. */
static bool is_tfrecord(const char *name)
{
    const char *count = strstr(name, "-of-");
    if (count && count[4] && !count[4 + strspn(count + 4, "0123456789")])
        return true;
    return strncasecmp(extension_of(name), "tfrec", strlen("tfrec")) == 0;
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
    bool shard = (among(tars, extension_of(name)) && strcmp(format, "tfrecord") != 0) ||
                 (is_tfrecord(name) && strcmp(format, "webdataset") != 0);
    return shard && strcmp(format, "raw") != 0 ? CLI_FILE_SHARD : CLI_FILE_DATA;
}
