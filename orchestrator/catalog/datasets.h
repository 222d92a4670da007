/* datasets.h - the rows of datasets and versions. */
#pragma once

#include "catalog/catalog.h"
#include "policy/access.h"
#include "shardstage/names.h"

struct stg_dataset {
    int64_t id; /* 0 until it is saved */
    char *name;
    char *source;
    char *list; /* the token of its @FILE, or NULL */
    char *store;
    char *scope;
    char *format; /* NULL to go by the contents */
    struct stg_sharing sharing;
    enum stg_layout layout;
    int copies;
    uint32_t stripe_size;
};

struct stg_version {
    int64_t id;
    struct stg_id uid;
    struct stg_id digest; /* of its listing */
    int64_t dataset;
    struct stg_ref ref;
    int64_t created_ms;
    int64_t entries; /* files and folder markers */
    int64_t files;
    uint64_t bytes;
    int64_t skipped;
    enum stg_layout layout;
    int copies;
    int64_t kept;
    int64_t goal;
    int64_t epoch;
    uint64_t verify_bytes;
    int64_t damaged_stripes;
};

#define STG_AUTO_DATASET STG_AUTO(stg_dataset_clear) struct stg_dataset
void stg_dataset_clear(struct stg_dataset *dataset);

int64_t stg_dataset_find(struct stg_catalog *catalog, const char *name); /* or 0 */
bool stg_dataset_load(struct stg_catalog *catalog, int64_t id, struct stg_dataset *out);
/* Also passes its settings on to its versions, and has those placed again that change. */
void stg_dataset_save(struct stg_catalog *catalog, struct stg_dataset *dataset);
void stg_dataset_remove(struct stg_catalog *catalog, const struct stg_dataset *dataset);

int64_t stg_version_find(struct stg_catalog *catalog, int64_t dataset, int64_t number); /* or 0 */
bool stg_version_load(struct stg_catalog *catalog, int64_t id, struct stg_version *out);
/* Makes an imported version the dataset's newest. */
void stg_version_publish(struct stg_catalog *catalog, const struct stg_dataset *dataset,
                         int64_t version);
/* Has its placement looked at again. */
void stg_version_unsettle(struct stg_catalog *catalog, int64_t version);
/* Brings its staging forward, or with may_delay also back. Lower goes first. */
void stg_version_prioritise(struct stg_catalog *catalog, int64_t version, int64_t priority,
                            bool may_delay);
/* Has it staged from this user's share of the bandwidth, unless it is under way for another who has
 * no more to stage before it. */
void stg_version_assign(struct stg_catalog *catalog, int64_t version, uid_t user);
/* Both return at once; the space is released in the background. */
void stg_version_evict(struct stg_catalog *catalog, int64_t version);
void stg_version_remove(struct stg_catalog *catalog, int64_t version);

struct stg_title {
    char text[STG_NAME_MAX + 24];
};

struct stg_title stg_version_title(const struct stg_version *version); /* NAME@N */
