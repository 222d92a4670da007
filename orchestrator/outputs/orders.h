/* orders.h - what nodes are to do with blobs and keys. An order stays until its result comes.
 *
 * It is sent from a durable transaction, so a node never acts on one that the catalog could forget.
 * A key has one order at a time, and a blob one that changes its copies. */
#pragma once

#include "outputs/blobs.h"

#include <jansson.h>

enum stg_task_kind {
    STG_DO_PUT,
    STG_DO_PUT_TEXT,
    STG_DO_COPY,
    STG_DO_DELETE,
    STG_DO_CANCEL,
    STG_DO_REPLICATE,
    STG_DO_RESTORE,
    STG_DO_CLEAN,
    STG_DO_DROP,
};

struct stg_blob_order {
    int64_t id;
    int64_t node;
    enum stg_task_kind kind;
    int64_t output;
    char *path; /* of the key that it changes, or NULL */
    /* The content that it is about. */
    int64_t ino;
    int64_t blob;
    int64_t generation;
    int64_t size;
    /* For a key, whether a cancel has followed. For replicate, the receiver. For restore, whether
     * the copy is to stay dirty. */
    int64_t detail;
    char *source; /* the path of the key that it reads, or NULL */
};

#define STG_AUTO_ORDER STG_AUTO(stg_blob_order_clear) struct stg_blob_order
void stg_blob_order_clear(struct stg_blob_order *order);
bool stg_blob_order_load(struct stg_outputs *outputs, int64_t id, struct stg_blob_order *out);

/* Takes body, which gains `order` and `do`. Returns the id. */
int64_t stg_blob_order_add(struct stg_outputs *outputs, const struct stg_blob_order *order,
                           json_t *body);

/* An order about this generation of the blob, and a body that names it. */
struct stg_blob_order stg_blob_order_for(const struct stg_blob *blob, enum stg_task_kind kind,
                                         int64_t node);
json_t *stg_blob_order_body(const struct stg_blob *blob);

/* The node with an unfinished order that changes the blob's copies, or 0. */
int64_t stg_blob_busy_node(struct stg_outputs *outputs, int64_t blob);

/* Has a node fetch the blob from source; with keep, as a copy that it may not evict. */
void stg_blob_order_restore(struct stg_outputs *outputs, const struct stg_output *output,
                            const struct stg_blob *blob, const struct stg_node *node,
                            const struct stg_blob_source *source, bool keep);

json_t *stg_blob_orders_take(struct stg_outputs *outputs, struct stg_node *node); /* an array */
void stg_blob_orders_resend(struct stg_outputs *outputs, struct stg_node *node);

/* As the wire has them. */
json_t *stg_encode_text(const char *text); /* percent-encoded; null for NULL */
json_t *stg_encode_url(const struct stg_output *output, const char *path);
json_t *stg_encode_object(const struct stg_output *output, const struct stg_blob_source *source);
json_t *stg_encode_label(struct stg_outputs *outputs, const struct stg_output *output, int64_t ino);
