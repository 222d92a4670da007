/* A manifest is a table whose extra field is the version's time of creation. Its heap starts with
 * the store's name. A row is
 *
 *   id[16]  size:8  mtime:8  heap offset:8  stripe size:4  path offset:2  etag offset:2
 *
 * and its heap entry is the URL, the path and the ETag, each ending in NUL. The last two offsets
 * count from the URL; a path that is the URL's tail, as most are, is not stored again. */
#include "shardstage/manifest.h"

#include "format/table.h"

#include <errno.h>

#define ROW_BYTES 48
#define ROW_HEAP_FIELD 32
#define COMPONENT_MAX 255
#define PATH_BYTES_MAX 8192

static const struct stg_table_kind kind = { "STGMANIF", "manifest", STG_MANIFEST_FORMAT,
                                            ROW_BYTES };

struct stg_manifest {
    struct stg_table table;
    struct stg_manifest_info info;
};

struct stg_manifest_writer {
    struct stg_manifest_info info;
    char previous[PATH_BYTES_MAX + 1];
    struct stg_table_writer table;
};

struct strings {
    uint64_t url;
    uint64_t path;
    uint64_t etag;
};

static struct strings string_offsets(const struct stg_manifest *manifest, uint64_t index)
{
    struct stg_cursor in = stg_table_row(&manifest->table, index);
    in.pos = ROW_HEAP_FIELD;
    struct strings at = { .url = stg_take_le(&in, 8) };
    stg_take_bytes(&in, 4);
    at.path = at.url + stg_take_le(&in, 2);
    at.etag = at.url + stg_take_le(&in, 2);
    return at;
}

static const char *path_at(const struct stg_manifest *manifest, uint64_t index)
{
    return (const char *)manifest->table.heap + string_offsets(manifest, index).path;
}

struct stg_entry stg_manifest_entry(const struct stg_manifest *manifest, uint64_t index)
{
    const char *heap = (const char *)manifest->table.heap;
    struct strings at = string_offsets(manifest, index);
    struct stg_cursor in = stg_table_row(&manifest->table, index);
    struct stg_entry entry = {
        .path = heap + at.path,
        .object = { .store = manifest->info.store, .url = heap + at.url, .etag = heap + at.etag },
    };
    memcpy(entry.object.id.bytes, stg_take_bytes(&in, STG_ID_BYTES), STG_ID_BYTES);
    entry.object.size = stg_take_le(&in, 8);
    entry.mtime_ns = (int64_t)stg_take_le(&in, 8);
    stg_take_bytes(&in, 8);
    entry.object.stripe_size = (uint32_t)stg_take_le(&in, 4);
    return entry;
}

static bool path_valid(const char *path)
{
    if (!*path || strlen(path) > PATH_BYTES_MAX)
        return false;
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length == 0 || length > COMPONENT_MAX || (length <= 2 && strspn(path, ".") == length))
            return false;
        path += length + (path[length] == '/');
    }
    return true;
}

/* The writer holds entries to this too, so that no file is written that could not be read. */
static bool entry_valid(const struct stg_entry *entry, const char *previous_path)
{
    const struct stg_object *object = &entry->object;
    if (!path_valid(entry->path) || strcmp(previous_path, entry->path) >= 0)
        return false;
    bool is_marker = entry->path[strlen(entry->path) - 1] == '/';
    return (is_marker || stg_stripe_size_valid(object->stripe_size)) &&
           object->size <= STG_OBJECT_MAX && strlen(object->url) <= STG_URL_MAX &&
           strlen(object->etag) <= STG_ETAG_MAX;
}

static bool entries_valid(const struct stg_manifest *manifest)
{
    uint64_t heap_bytes = manifest->table.heap_bytes;
    if (heap_bytes == 0 || manifest->table.heap[heap_bytes - 1] != '\0' ||
        strlen(manifest->info.store) > STG_NAME_MAX)
        return false;
    const char *previous = "";
    uint64_t released_bytes = 0;
    for (uint64_t i = 0; i < manifest->table.rows; i++) {
        struct strings at = string_offsets(manifest, i);
        if (at.url >= heap_bytes || at.path >= heap_bytes || at.etag >= heap_bytes)
            return false;
        struct stg_entry entry = stg_manifest_entry(manifest, i);
        if (!entry_valid(&entry, previous))
            return false;
        previous = entry.path;
        uint64_t read_bytes = i * ROW_BYTES + at.url;
        if (read_bytes > released_bytes + STG_TABLE_WINDOW_BYTES) {
            stg_manifest_release_pages(manifest);
            released_bytes = read_bytes;
        }
    }
    return true;
}

int stg_manifest_open(int fd, struct stg_manifest **out, struct stg_error *err)
{
    STG_AUTO(stg_manifest_closep) struct stg_manifest *manifest = stg_alloc(1, sizeof *manifest);
    int rc = stg_table_map(fd, &kind, &manifest->table, err);
    if (rc < 0)
        return rc;
    manifest->info = (struct stg_manifest_info){
        .uid = manifest->table.uid,
        .store = (const char *)manifest->table.heap,
        .entries = manifest->table.rows,
        .created_ms = (int64_t)manifest->table.extra,
    };
    if (!entries_valid(manifest))
        return stg_table_damaged(&kind, err);
    stg_manifest_release_pages(manifest);
    *out = STG_TAKE(manifest);
    return 0;
}

void stg_manifest_close(struct stg_manifest *manifest)
{
    if (manifest)
        stg_table_unmap(&manifest->table);
    free(manifest);
}

void stg_manifest_release_pages(const struct stg_manifest *manifest)
{
    stg_table_release_pages(&manifest->table);
}

const struct stg_manifest_info *stg_manifest_info(const struct stg_manifest *manifest)
{
    return &manifest->info;
}

struct stg_place stg_manifest_root(const struct stg_manifest *manifest)
{
    return (struct stg_place){ .end = manifest->info.entries, .is_folder = true };
}

/* The first entry of folder whose path, past the folder's own, starts with key or sorts after it;
 * with `beyond`, the first that sorts after all that start with key. */
static uint64_t search(const struct stg_manifest *manifest, const struct stg_place *folder,
                       const char *key, size_t length, bool beyond)
{
    uint64_t low = folder->first;
    uint64_t high = folder->end;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        int order = strncmp(path_at(manifest, middle) + folder->path_length, key, length);
        if (order < 0 || (beyond && order == 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The child of folder that starts at entry index. */
static struct stg_place place_at(const struct stg_manifest *manifest,
                                 const struct stg_place *folder, uint64_t index)
{
    const char *rest = path_at(manifest, index) + folder->path_length;
    size_t length = strcspn(rest, "/");
    bool is_folder = rest[length] == '/';
    return (struct stg_place){
        .first = index,
        .end = is_folder ? search(manifest, folder, rest, length + 1, true) : index + 1,
        .path_length = (uint32_t)(folder->path_length + length + is_folder),
        .is_folder = is_folder,
    };
}

bool stg_manifest_lookup(const struct stg_manifest *manifest, const struct stg_place *folder,
                         const char *name, struct stg_place *out)
{
    static const char endings[] = { '\0', '/' };
    char key[COMPONENT_MAX + 2] = "";
    size_t length = strlen(name);
    if (!folder->is_folder || length == 0 || length > COMPONENT_MAX || strchr(name, '/'))
        return false;
    memcpy(key, name, length + 1);
    for (size_t i = 0; i < sizeof endings; i++) {
        key[length] = endings[i];
        uint64_t index = search(manifest, folder, key, length + 1, false);
        if (index < folder->end &&
            strncmp(path_at(manifest, index) + folder->path_length, key, length + 1) == 0) {
            *out = place_at(manifest, folder, index);
            return true;
        }
    }
    return false;
}

bool stg_manifest_child(const struct stg_manifest *manifest, const struct stg_place *folder,
                        uint64_t position, struct stg_place *out, char name[static 256])
{
    uint64_t index = STG_MAX(position, folder->first);
    if (index < folder->end && path_at(manifest, index)[folder->path_length] == '\0')
        index++; /* the folder's own marker */
    if (!folder->is_folder || index >= folder->end)
        return false;
    const char *rest = path_at(manifest, index) + folder->path_length;
    *(char *)mempcpy(name, rest, strcspn(rest, "/")) = '\0';
    *out = place_at(manifest, folder, index);
    return true;
}

static void append_string(struct stg_manifest_writer *writer, const char *text)
{
    stg_table_append(&writer->table, &writer->table.heap, text, strlen(text) + 1);
}

struct stg_manifest_writer *stg_manifest_writer_new(int fd, const struct stg_manifest_info *info)
{
    struct stg_manifest_writer *writer = stg_alloc(1, sizeof *writer);
    writer->info = *info;
    stg_table_begin(&writer->table, &kind, fd, info->entries);
    append_string(writer, info->store);
    return writer;
}

void stg_manifest_writer_add(struct stg_manifest_writer *writer, const struct stg_entry *entry)
{
    const struct stg_object *object = &entry->object;
    size_t url_length = strlen(object->url);
    size_t path_length = strlen(entry->path);
    if (!entry_valid(entry, writer->previous)) {
        stg_table_refuse(&writer->table);
        return;
    }
    memcpy(writer->previous, entry->path, path_length + 1);
    bool is_tail = path_length <= url_length &&
                   strcmp(object->url + url_length - path_length, entry->path) == 0;

    uint8_t row[ROW_BYTES];
    struct stg_writer out = { .buf = row, .len = sizeof row };
    stg_put_bytes(&out, object->id.bytes, STG_ID_BYTES);
    stg_put_le(&out, object->size, 8);
    stg_put_le(&out, (uint64_t)entry->mtime_ns, 8);
    stg_put_le(&out, writer->table.heap.length, 8);
    stg_put_le(&out, object->stripe_size, 4);
    stg_put_le(&out, is_tail ? url_length - path_length : url_length + 1, 2);
    stg_put_le(&out, url_length + 1 + (is_tail ? 0 : path_length + 1), 2);
    stg_table_append(&writer->table, &writer->table.rows, row, sizeof row);
    append_string(writer, object->url);
    if (!is_tail)
        append_string(writer, entry->path);
    append_string(writer, object->etag);
}

int stg_manifest_writer_finish(struct stg_manifest_writer *writer, struct stg_error *err)
{
    int rc =
        stg_table_finish(&writer->table, &writer->info.uid, (uint64_t)writer->info.created_ms, err);
    free(writer);
    return rc;
}
