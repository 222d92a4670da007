#include "policy/contents.h"

#include "shardstage/text.h"

#include <inttypes.h>
#include <string.h>

#define UNEVEN_RATIO 2 /* of the largest shard to the mean of the others */
#define MANY_FILES 1000
#define SMALL_FILE_BYTES (256 << 10)

enum stg_shard_format stg_format_parse(const char *name)
{
    for (enum stg_shard_format format = 0; format < STG_FORMATS; format++)
        if (strcmp(name, stg_shard_format_name(format)) == 0)
            return format;
    return STG_SHARD_RAW;
}

int64_t stg_contents_checked_files(const struct stg_contents *contents)
{
    int64_t files = 0;
    for (size_t i = 0; i < STG_FORMATS; i++)
        files += contents->stocks[i].files;
    return files;
}

int64_t stg_contents_damaged_files(const struct stg_contents *contents)
{
    int64_t files = 0;
    for (size_t i = 0; i < STG_FORMATS; i++)
        files += contents->stocks[i].damaged_files;
    return files;
}

enum stg_shard_format stg_contents_format(const struct stg_contents *contents)
{
    const struct stg_stock *tars = &contents->stocks[STG_SHARD_WEBDATASET];
    const struct stg_stock *records = &contents->stocks[STG_SHARD_TFRECORD];
    if (contents->declared)
        return contents->named_format;
    if (tars->files + records->files > 0)
        return tars->files == 0 || records->bytes > tars->bytes ? STG_SHARD_TFRECORD
                                                                : STG_SHARD_WEBDATASET;
    bool all_raw = stg_contents_checked_files(contents) == contents->files &&
                   stg_contents_damaged_files(contents) == 0;
    return all_raw ? STG_SHARD_RAW : contents->named_format;
}

static void add(struct stg_strings *warnings, char *text)
{
    stg_strings_add(warnings, text);
    free(text);
}

static void warn_of_few(const struct stg_stock *shards, int64_t readers,
                        struct stg_strings *warnings)
{
    int64_t useful = STG_MAX(shards->files - shards->empty_files - shards->damaged_files, 0);
    if (useful < readers)
        add(warnings, stg_format("fewer shards than readers: %" PRId64 " sound, non-empty shard%s"
                                 " for %" PRId64 " readers (ranks times loader workers), so some"
                                 " would get nothing; write more, smaller shards",
                                 useful, useful == 1 ? "" : "s", readers));
}

static void warn_of_uneven(const struct stg_stock *shards, struct stg_strings *warnings)
{
    if (shards->files < 2)
        return;
    int64_t usual_samples = (shards->samples - shards->most_samples) / (shards->files - 1);
    int64_t usual_bytes = (shards->bytes - shards->most_bytes) / (shards->files - 1);
    if (shards->most_samples / UNEVEN_RATIO > usual_samples ||
        shards->most_bytes / UNEVEN_RATIO > usual_bytes)
        add(warnings, stg_format("uneven shards: up to %" PRId64 " samples and %s, where the others"
                                 " average %" PRId64 " and %s, so ranks would finish an epoch at"
                                 " different times; write shards of one size",
                                 shards->most_samples, stg_size_text(shards->most_bytes).text,
                                 usual_samples, stg_size_text(usual_bytes).text));
}

static void warn_of_other_formats(const struct stg_contents *contents, enum stg_shard_format format,
                                  struct stg_strings *warnings)
{
    enum stg_shard_format other =
        format == STG_SHARD_WEBDATASET ? STG_SHARD_TFRECORD : STG_SHARD_WEBDATASET;
    int64_t files = contents->stocks[other].files;
    if (files > 0)
        add(warnings, stg_format("mixed formats: %" PRId64 " file%s %s and not %s, and so not"
                                 " counted among the shards",
                                 files, files == 1 ? " is" : "s are", stg_shard_format_name(other),
                                 stg_shard_format_name(format)));
}

void stg_contents_warn(const struct stg_contents *contents, int64_t readers,
                       struct stg_strings *warnings)
{
    if (contents->files >= MANY_FILES && contents->bytes / contents->files < SMALL_FILE_BYTES)
        add(warnings,
            stg_format("many small files: %" PRId64 " of %s on average, each of which"
                       " costs a request to stage and an open to read; pack them into"
                       " shards of 100 MiB or more",
                       contents->files, stg_size_text(contents->bytes / contents->files).text));
    enum stg_shard_format format = stg_contents_format(contents);
    if (format == STG_SHARD_RAW || stg_contents_checked_files(contents) < contents->files)
        return;
    warn_of_few(&contents->stocks[format], readers, warnings);
    warn_of_uneven(&contents->stocks[format], warnings);
    warn_of_other_formats(contents, format, warnings);
}
