#include "outputs/attr.h"

#include "shardstage/api.h"
#include "shardstage/reader.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BILLION INT64_C(1000000000)

static uint32_t type_of(const char *kind)
{
    if (strcmp(kind, "file") == 0)
        return S_IFREG;
    if (strcmp(kind, "folder") == 0)
        return S_IFDIR;
    return strcmp(kind, "link") == 0 ? S_IFLNK : 0;
}

int stg_attr_parse(const json_t *json, struct stg_attr *out, struct stg_error *err)
{
    const char *blob = stg_json_string(json, "blob");
    uint32_t type = type_of(stg_json_string(json, "kind"));
    *out = (struct stg_attr){
        .ino = (uint64_t)stg_json_int(json, "ino"),
        .mode = type | ((uint32_t)stg_json_int(json, "mode") & ALLPERMS),
        .uid = (uint32_t)stg_json_int(json, "uid"),
        .gid = (uint32_t)stg_json_int(json, "gid"),
        .nlink = (uint32_t)stg_json_int(json, "nlink"),
        .atime_ns = stg_json_int(json, "atime_ns"),
        .mtime_ns = stg_json_int(json, "mtime_ns"),
        .ctime_ns = stg_json_int(json, "ctime_ns"),
        .content.generation = (uint64_t)stg_json_int(json, "generation"),
        .content.size = (uint64_t)stg_json_int(json, "size"),
    };
    if (!type || !out->ino || out->content.size > INT64_MAX ||
        (*blob && !stg_id_parse(blob, &out->content.blob)))
        return stg_fail(err, EPROTO, "run the same release of Shardstage on every host",
                        "the orchestrator's description of a file is malformed");
    return 0;
}

static struct timespec time_of(int64_t time_ns)
{
    int64_t rest = time_ns % BILLION;
    return (struct timespec){ time_ns / BILLION - (rest < 0), rest < 0 ? rest + BILLION : rest };
}

int64_t stg_time_to_ns(struct timespec time)
{
    if (time.tv_sec >= INT64_MAX / BILLION)
        return INT64_MAX;
    return time.tv_sec < INT64_MIN / BILLION ? INT64_MIN : time.tv_sec * BILLION + time.tv_nsec;
}

struct stat stg_attr_to_stat(const struct stg_attr *attr)
{
    return (struct stat){
        .st_ino = attr->ino,
        .st_mode = attr->mode,
        .st_uid = attr->uid,
        .st_gid = attr->gid,
        .st_nlink = attr->nlink,
        .st_size = (off_t)attr->content.size,
        .st_blocks = (blkcnt_t)((attr->content.size + 511) / 512),
        /* Programs size their buffers from it, and each write is a request. */
        .st_blksize = S_ISREG(attr->mode) ? STG_READ_MAX : 4096,
        .st_atim = time_of(attr->atime_ns),
        .st_mtim = time_of(attr->mtime_ns),
        .st_ctim = time_of(attr->ctime_ns),
    };
}

bool stg_content_has_blob(const struct stg_content *content)
{
    return !stg_id_equal(&content->blob, &(struct stg_id){ 0 });
}

bool stg_content_equal(const struct stg_content *a, const struct stg_content *b)
{
    return stg_id_equal(&a->blob, &b->blob) && a->generation == b->generation;
}

/* What follows top in path, or NULL if path is neither top nor below it. */
static const char *below(const char *path, const char *top)
{
    size_t length = strlen(top);
    return strncmp(path, top, length) == 0 && (!path[length] || path[length] == '/') ? path + length
                                                                                     : NULL;
}

static void rebase(struct stg_blob_label *label, const char *top, const char *rest)
{
    STG_AUTO_FREE char *path = stg_format("%s%s", top, rest);
    if (strlen(path) < sizeof label->path)
        snprintf(label->path, sizeof label->path, "%s", path);
}

bool stg_label_follow(struct stg_blob_label *label, const struct stg_blob_move *move)
{
    if (label->output != move->output || label->unlinked)
        return false;
    const char *moved = below(label->path, move->from);
    const char *replaced = move->to ? below(label->path, move->to) : NULL;
    if (moved && move->to)
        rebase(label, move->to, moved);
    else if (replaced && move->exchange)
        rebase(label, move->from, replaced);
    else
        label->unlinked = moved || replaced;
    return moved || replaced;
}
