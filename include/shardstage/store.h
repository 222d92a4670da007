/* store.h - reading objects from the configured stores, S3 or directory, behind one interface.
 *
 * A fetch yields exactly the bytes of the object that was listed, or fails with:
 *   ESTALE        the object was replaced or deleted since
 *   EACCES        the store refuses these credentials, or there are none
 *   ENOENT        the bucket is gone
 *   EINVAL        the store is not configured, or wrongly
 *   EHOSTUNREACH  passing faults outlasted the store's timeout, in spite of retries
 *   ECANCELED     the caller gave up
 *   EIO           anything else */
#pragma once

#include "shardstage/config.h"
#include "shardstage/object.h"

/* What a process knows of its stores: settings, credentials, regions. Thread-safe. */
struct stg_stores;

/* Touches no store: one that is misconfigured fails when it is used. */
struct stg_stores *stg_stores_new(const struct stg_config *config);
/* Attempts that start from now on use the new settings and credentials. */
void stg_stores_reload(struct stg_stores *stores, const struct stg_config *config);
void stg_stores_free(struct stg_stores *stores); /* after its fetchers; accepts NULL */

/* Where a store is and whose keys it would use, for people; never a secret. It reads profile files
 * but touches no store. Fails with EINVAL, or EACCES for want of keys. The caller frees *text. */
int stg_store_describe(const struct stg_config *config, const struct stg_store_config *store,
                       char **text, struct stg_error *err);

/* One range of one object. The caller owns it and all that it points to, until done is called. */
struct stg_fetch {
    const struct stg_object *object;
    uint64_t offset;
    size_t length; /* not 0, and within the object */
    uint8_t *buffer;
    /* Optional. The first `received` bytes of buffer are final: they are of the right object, and
     * a retry does not touch them. A store that can tell only at the end never calls it. */
    void (*progress)(struct stg_fetch *fetch, size_t received);
    /* Called once. error is NULL on success. It may free fetch and start others. */
    void (*done)(struct stg_fetch *fetch, const struct stg_error *error);
    void *context;
};

/* Runs any number of fetches at once. It belongs to one thread, and calls back only from
 * stg_fetcher_poll and stg_fetcher_free. */
struct stg_fetcher;

int stg_fetcher_new(struct stg_stores *stores, struct stg_fetcher **out, struct stg_error *err);
void stg_fetcher_free(struct stg_fetcher *fetcher); /* cancels what runs; accepts NULL */

void stg_fetcher_start(struct stg_fetcher *fetcher, struct stg_fetch *fetch);
/* Brings done about soon, with ECANCELED unless the fetch has already ended. */
void stg_fetcher_cancel(struct stg_fetcher *fetcher, struct stg_fetch *fetch);

/* Waits until a fetch can move, watch_fd (or -1) is readable, stg_fetcher_wake is called or
 * timeout_ms pass, then does the work that is due. */
void stg_fetcher_poll(struct stg_fetcher *fetcher, int watch_fd, int timeout_ms);
void stg_fetcher_wake(struct stg_fetcher *fetcher); /* for any thread */
