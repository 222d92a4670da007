/* survey.h - lists a source into a scratch database, in bounded memory. For a thread of its own.
 *
 * The result has the tables entries (path, url, etag, size, mtime_ns, hash), where hash is NULL
 * for a folder marker, and skipped (key, reason). It is fit for a manifest: no path comes twice,
 * or as both a file and a folder. */
#pragma once

#include "catalog/db.h"
#include "shardstage/source.h"

struct stg_survey {
    const struct stg_source *source;
    const char *store;
    const char *confine;
    int64_t max_files;

    struct stg_db *db; /* in a transaction that is never committed */
    int64_t entries;
    int64_t files;
    uint64_t bytes;
    int64_t skipped;
    struct stg_id digest; /* the same for two listings only if nothing changed */
    const char *format;   /* as the names suggest */
    char *reach;          /* the longest start that all its URLs share */
};

int stg_survey_run(struct stg_survey *survey, struct stg_stores *stores, const char *dir,
                   const _Atomic bool *cancelled, struct stg_error *err);
void stg_survey_clear(struct stg_survey *survey);
