/* Which names promise a shard. */
#include "shardstage/shard.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const char *const compressions[] = { ".gz",   ".gzip", ".bz2", ".xz",  ".lzma", ".zst",
                                            ".zstd", ".zlib", ".zz",  ".lz4", NULL };
static const char *const tars[] = { ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst", NULL };
static const char *const tfrecords[] = { ".tfrecord", ".tfrecords", ".tfrec", NULL };
/* torch.save writes a zip file or a pickle, yet timm and others name it *.pth.tar. */
static const char *const checkpoints[] = { ".pth", ".pt", ".ckpt", NULL };

/* The start of a name, from which endings are taken. */
struct stem {
    const char *text;
    size_t length;
};

static bool drop(struct stem *stem, const char *ending)
{
    size_t length = strlen(ending);
    if (length > stem->length ||
        strncasecmp(stem->text + stem->length - length, ending, length) != 0)
        return false;
    stem->length -= length;
    return true;
}

static bool drop_any(struct stem *stem, const char *const *endings)
{
    while (*endings && !drop(stem, *endings))
        endings++;
    return *endings != NULL;
}

static bool drop_number(struct stem *stem)
{
    size_t before = stem->length;
    while (stem->length > 0 && isdigit((unsigned char)stem->text[stem->length - 1]))
        stem->length--;
    return stem->length < before;
}

/* With another extension, BASE-00000-of-00008 is a checkpoint, an ArrayRecord file or the like. */
static bool is_numbered_tfrecord(struct stem stem)
{
    if (!drop_number(&stem) || !drop(&stem, "-of-") || !drop_number(&stem) || !drop(&stem, "-"))
        return false;
    return !memchr(stem.text, '.', stem.length) || drop_any(&stem, tfrecords);
}

enum stg_shard_format stg_shard_format_by_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    struct stem stem = { name, strlen(name) };
    if (name[0] == '.' || name[0] == '_')
        return STG_SHARD_RAW;
    drop_any(&stem, compressions);
    if (drop_any(&stem, tars))
        return drop_any(&stem, checkpoints) ? STG_SHARD_RAW : STG_SHARD_WEBDATASET;
    bool tfrecord = is_numbered_tfrecord(stem) || drop_any(&stem, tfrecords);
    return tfrecord ? STG_SHARD_TFRECORD : STG_SHARD_RAW;
}
