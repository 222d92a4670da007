/* errand.h - one order of the orchestrator about outputs, as docs/output-protocol.md describes
 * them. */
#pragma once

#include "shardstage/blob.h"

enum stg_deed {
    STG_DO_PUT,
    STG_DO_PUT_TEXT,
    STG_DO_COPY,
    STG_DO_DELETE,
    STG_DO_CANCEL,
    STG_DO_REPLICATE,
    STG_DO_RESTORE,
    STG_DO_CLEAN,
    STG_DO_DROP,
    STG_DO_ABORT, /* the node's own, for an unfinished upload that no order wants */
};

/* It owns its strings, which are NULL where the deed has none. */
struct stg_errand {
    int64_t number;
    enum stg_deed deed;
    int64_t after;
    int64_t target;
    struct stg_id blob;
    uint64_t generation;
    struct stg_blob_label *label;
    char *store;
    char *url;
    char *expect;
    char *token; /* the same for every order that would put the same content */
    char *text;
    char *address;
    struct stg_object source;    /* of a copy or a restore */
    _Atomic int64_t deadline_ms; /* from when its change of a key may have gone to another node */
    bool force;
    bool link;
    bool keep;
};

/* Fails with EPROTO. Clear *out either way. */
int stg_errand_parse(const json_t *order, struct stg_errand *out, struct stg_error *err);
void stg_errand_clear(struct stg_errand *errand);
