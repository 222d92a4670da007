/* deeds.h - carrying out one errand. */
#pragma once

#include "outputs/orders/errand.h"
#include "outputs/vault.h"
#include "shardstage/upload.h"

/* What all of a node's errands share. Set the first three fields and zero the rest. */
struct stg_workshop {
    struct stg_vault *vault;
    const struct stg_key *key;
    const char *name;      /* of the node */
    _Atomic uint64_t rate; /* of all uploads together; 0 is no limit */
    _Atomic bool closing;  /* uploads that are cancelled now keep their parts */
    _Atomic int64_t paid_until_us;
    _Atomic bool troubled; /* the last upload failed, so bytes that are sent promise no room */
};

/* What one thread keeps between errands. Start it zeroed but for workshop. */
struct stg_bench {
    struct stg_workshop *workshop;
    struct stg_uploader *uploader;
};

void stg_bench_clear(struct stg_bench *bench);

/* Blocks until it is done, or soon after *cancelled is set. Not for a cancel. It adds what
 * it sends to the store to *sent_bytes. */
int stg_errand_run(struct stg_bench *bench, const struct stg_errand *errand,
                   const _Atomic bool *cancelled, _Atomic uint64_t *sent_bytes,
                   struct stg_upload_result *result, struct stg_error *err);
