/* blobs.h - files' content, and where it is: copies on nodes, and keys in the store.
 *
 * A blob and a generation name some bytes. A copy holds a blob if it has that generation or a later
 * one. A dead blob's row stays for some days after its last copy, so that a late report of it is
 * not taken for data that the catalog has lost. */
#pragma once

#include "outputs/tree.h"

/* The copies, as c, that hold the blob b. */
#define STG_HOLDERS "copies c WHERE c.blob = b.id AND c.generation >= b.generation"
/* The keys, as k, that are known to hold it. */
#define STG_SOURCES "keys k WHERE k.blob = b.id AND k.generation = b.generation AND k.state = 0"

enum stg_blob_role { STG_BLOB_LIVE, STG_BLOB_DRAFT, STG_BLOB_DEAD };

enum stg_key_state {
    STG_KEY_SURE,
    STG_KEY_UNSURE,  /* an order is changing it, or may have */
    STG_KEY_FOREIGN, /* someone else has changed it */
};

struct stg_blob {
    int64_t id; /* of its row; 0 until it is saved */
    struct stg_id uid;
    int64_t output;
    int64_t ino;
    enum stg_blob_role state;
    int64_t generation;
    int64_t size;
    bool orphaned; /* its writer's lease lapsed, so it may have changed unseen */
    bool stored;   /* derived: the store has these bytes, or there are none */
};

bool stg_blob_load(struct stg_outputs *outputs, int64_t id, struct stg_blob *out);
bool stg_blob_find(struct stg_outputs *outputs, const struct stg_id *uid, struct stg_blob *out);
void stg_blob_save(struct stg_outputs *outputs, struct stg_blob *blob);
void stg_blob_retire(struct stg_outputs *outputs, int64_t id); /* accepts 0 */

/* After a change to its copies or keys: brings the sums up to date and has it reviewed. */
void stg_blob_touch(struct stg_outputs *outputs, int64_t id);
void stg_blob_review_at(struct stg_outputs *outputs, int64_t id, int64_t when_ms);

struct stg_copy {
    int64_t node;
    int64_t generation;
    int64_t size;
    bool clean; /* the node may evict it */
    bool writing;
};

/* News of an earlier generation than is known is stale, unless that was known before `since`. */
void stg_copy_note(struct stg_outputs *outputs, int64_t blob, struct stg_copy copy, int64_t since);
/* The same from another than its node, whose own report of that generation says more. */
void stg_copy_learn(struct stg_outputs *outputs, int64_t blob, struct stg_copy copy);
void stg_copy_forget(struct stg_outputs *outputs, int64_t blob, int64_t node);

/* A node that is up and holds the blob, by preference this one, or else a dirty copy's; or NULL. */
struct stg_node *stg_blob_holder(struct stg_outputs *outputs, int64_t blob, int64_t preferred);

/* An object with the blob's bytes. The strings are NULL if there is none. */
struct stg_blob_source {
    char *path;
    char *etag;
};

#define STG_AUTO_SOURCE STG_AUTO(stg_blob_source_clear) struct stg_blob_source
struct stg_blob_source stg_blob_source(struct stg_outputs *outputs, int64_t blob);
void stg_blob_source_clear(struct stg_blob_source *source);

#define STG_KEY_LENGTH_MAX 1024                                           /* S3's limit, in bytes */
size_t stg_key_length(const struct stg_output *output, const char *path); /* with the prefix */

/* Records that the key has this ETag and holds inode's content at this generation. */
void stg_key_record(struct stg_outputs *outputs, const char *path, const char *etag,
                    const struct stg_inode *inode, int64_t generation);
/* A key that is not recorded is taken to have had no object. */
void stg_key_set_state(struct stg_outputs *outputs, int64_t output, const char *path,
                       enum stg_key_state state);
void stg_key_forget(struct stg_outputs *outputs, int64_t output, const char *path);
