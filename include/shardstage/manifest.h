/* manifest.h - the frozen listing of one version, as a file that is mapped and searched in place.
 *
 * Entries are sorted by the bytes of their paths, so all that lies below a folder is one run of
 * entries. A path that ends in '/' marks a folder that may be empty, and is no object. No path is
 * both a file and a folder. An open manifest never changes, so threads may share it. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"
#include "shardstage/scope.h"

#define STG_MANIFEST_FORMAT 1

struct stg_manifest_info {
    struct stg_id uid; /* of the version; never the same for two listings */
    const char *store;
    uint64_t entries;
    int64_t created_ms;
};

/* The strings live as long as the manifest. */
struct stg_entry {
    const char *path;
    int64_t mtime_ns;
    struct stg_object object;
};

/* A file, or a folder and the entries below it. (first, path_length) names it for good. */
struct stg_place {
    uint64_t first;
    uint64_t end;         /* one past its last entry */
    uint32_t path_length; /* of its path in entry first; a folder's includes the '/' */
    bool is_folder;
};

struct stg_manifest;

/* Checks the whole file, so that no later call can fail. Borrows fd only during the call. */
int stg_manifest_open(int fd, struct stg_manifest **out, struct stg_error *err);
void stg_manifest_close(struct stg_manifest *manifest); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_manifest *, stg_manifest_close)

/* Takes the pages read so far out of resident memory. For any thread; strings stay valid. */
void stg_manifest_release_pages(const struct stg_manifest *manifest);

const struct stg_manifest_info *stg_manifest_info(const struct stg_manifest *manifest);
struct stg_entry stg_manifest_entry(const struct stg_manifest *manifest, uint64_t index);

struct stg_place stg_manifest_root(const struct stg_manifest *manifest);
bool stg_manifest_lookup(const struct stg_manifest *manifest, const struct stg_place *folder,
                         const char *name, struct stg_place *out);

/* Finds the first child of folder at or after entry position: pass 0, then each child's end. */
bool stg_manifest_child(const struct stg_manifest *manifest, const struct stg_place *folder,
                        uint64_t position, struct stg_place *out, char name[static 256]);

/* Writes info->entries entries, in order, to the empty file fd, in constant memory. */
struct stg_manifest_writer;
struct stg_manifest_writer *stg_manifest_writer_new(int fd, const struct stg_manifest_info *info);
void stg_manifest_writer_add(struct stg_manifest_writer *writer, const struct stg_entry *entry);
/* Frees writer, and reports the first failure of any step. */
int stg_manifest_writer_finish(struct stg_manifest_writer *writer, struct stg_error *err);
