/* source.h - a dataset's SOURCE: a prefix, one object, a pattern or a list, and its listing. */
#pragma once

#include "shardstage/store.h"

#define STG_DATASET_FILES_MAX 20000000
#define STG_DATASET_BYTES_MAX (UINT64_C(64) << 50) /* so that 64 copies fit an int64_t */
#define STG_LIST_BYTES_MAX (128 << 20)

struct stg_source;

/* Parses "s3://...", "file:///..." or an absolute path. No I/O. Fails with EINVAL or E2BIG. */
int stg_source_parse(const char *text, struct stg_source **out, struct stg_error *err);

/* Parses the contents of an @FILE, which must outlive the source. Errors name label and line. */
int stg_source_parse_list(const char *label, const char *text, size_t size, struct stg_source **out,
                          struct stg_error *err);

void stg_source_free(struct stg_source *source); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_source *, stg_source_free)

/* A URL that all of the source lies at or below, for choosing a store and an allow rule: the
 * folder before the first pattern or a list's common folder, ending in '/'; else the whole URL.
 * A file:// scope has no ".", ".." or empty component. */
const char *stg_source_scope(const struct stg_source *source);

struct stg_listed {
    const char *path; /* below the dataset's top, fit to show; ends in '/' for a folder marker */
    const char *url;  /* in a directory store, with every symbolic link resolved */
    const char *etag;
    uint64_t size;
    int64_t mtime_ns;
};

/* Callbacks return 0, or a negative errno with err filled, which ends the listing. Entries come
 * in any order and may repeat, and one path may come as a file and as a folder. */
struct stg_listing {
    const char *store;
    const char *confine; /* a folder URL that nothing listed may leave, even by a link; or NULL */
    int (*found)(void *context, const struct stg_listed *entry, struct stg_error *err);
    int (*skipped)(void *context, const char *key, const char *reason, struct stg_error *err);
    const _Atomic bool *cancelled; /* optional; ends the listing with ECANCELED */
    void *context;
};

/* Blocks. ENOENT names a missing bucket, folder, or object that a pattern or list spells out. A
 * prefix or wildcard that matches nothing is no error here. An endpoint that refuses connections
 * fails within seconds, with EHOSTUNREACH. */
int stg_source_list(const struct stg_source *source, struct stg_stores *stores,
                    const struct stg_listing *listing, struct stg_error *err);
