/* node.h - what a node id names in the current namespace, and how that looks to the kernel. */
#pragma once

#include "ids.h"
#include "view.h"

/* Top-level names and their access can change. Nothing inside a version can. */
#define STG_TOP_CACHE_S 1.0
#define STG_INSIDE_CACHE_S 1e9

/* Start it zeroed. Copies borrow from the original, which alone is cleared. */
struct stg_node {
    struct stg_node_id id;
    struct stg_namespace *names;
    const struct stg_known_dataset *dataset;
    const struct stg_known_version *version; /* for a link, the newest */
    const struct stg_manifest *manifest;     /* after stg_node_enter */
};

void stg_node_clear(struct stg_node *node);
#define STG_AUTO_NODE STG_AUTO(stg_node_clear)

/* For any id but the root's. Uses node->names if that is set. ESTALE if it has been removed. */
int stg_node_find(struct stg_view *view, uint64_t id, struct stg_node *node);

/* The same, with the manifest. Also EIO when that cannot be had. */
int stg_node_enter(struct stg_view *view, uint64_t id, struct stg_node *node);

/* The slot of NAME@N, or of the link NAME if version is NULL; 0 if there is no room. */
uint32_t stg_node_slot(struct stg_view *view, const struct stg_known_dataset *dataset,
                       const struct stg_known_version *version);
bool stg_node_is_top(struct stg_node_id id);

/* These need the manifest. The parent of a version's top is itself. */
struct stg_place stg_node_place(const struct stg_node *folder);
struct stg_place stg_node_parent_place(const struct stg_node *folder);
struct stg_node stg_node_at(struct stg_view *view, const struct stg_node *relative,
                            const struct stg_place *place);

/* Needs the manifest only for a file. */
struct fuse_entry_param stg_node_describe(const struct stg_node *node);
struct stat stg_node_describe_root(const struct stg_view *view);

struct stg_top_name {
    char text[STG_NAME_MAX + 24];
};

/* NAME@N, or NAME for version 0. */
struct stg_top_name stg_top_name(const char *name, int64_t version);
