/* stager.h - carries out orders, and fetches what readers miss.
 *
 * Both go through one table of pieces in memory, so that bytes which several want at once are
 * fetched once. Thread-safe. */
#pragma once

#include "control/reports.h"
#include "disk/shelf.h"
#include "shardstage/link.h"
#include "stage/order.h"

struct stg_stager;

/* key, shelf and reports must outlive it. */
int stg_stager_start(const struct stg_config *config, const struct stg_key *key,
                     struct stg_shelf *shelf, struct stg_reports *reports, struct stg_stager **out,
                     struct stg_error *err);
/* Takes the new stores, rates and number of fetches. */
void stg_stager_reload(struct stg_stager *stager, const struct stg_config *config);
/* Ends all waits and threads, after committing what has been written. */
void stg_stager_stop(struct stg_stager *stager);
/* After stop, and once every loan is back. */
void stg_stager_free(struct stg_stager *stager);

/* Takes the orders over. Each ends in a report, unless a later one replaces it. */
void stg_stager_submit(struct stg_stager *stager, struct stg_order **orders, size_t count);

/* For a drive that has failed and may never answer: ends its orders without waiting for it. */
void stg_stager_abandon(struct stg_stager *stager, const struct stg_drive *drive);

struct stg_backlog {
    int64_t user; /* if it is one user's */
    size_t objects;
    uint64_t staging_bytes; /* not yet begun */
};

struct stg_backlog stg_stager_backlog(struct stg_stager *stager);
/* That of each user who has one, without rebuilds. Returns how many; the caller frees *out. */
size_t stg_stager_users(struct stg_stager *stager, struct stg_backlog **out);

/* Has staging make way for readers for a while. */
void stg_stager_note_read(struct stg_stager *stager);
bool stg_stager_has_readers(const struct stg_stager *stager); /* during that while */

struct stg_loan {
    const uint8_t *bytes;
    uint32_t length;
    struct stg_piece *piece;
};

/* Starts what stg_stager_borrow would, unless too much is waiting already. */
void stg_stager_prefetch(struct stg_stager *stager, const struct stg_link_read *read);

/* Waits for the first bytes of a read that the drives lack, and lends as many as one piece holds.
 * EAGAIN means that they have reached a drive meanwhile. */
int stg_stager_borrow(struct stg_stager *stager, const struct stg_link_read *read,
                      struct stg_loan *out, struct stg_error *err);
void stg_stager_give_back(struct stg_stager *stager, const struct stg_loan *loan);
