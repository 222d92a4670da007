/* agenda.h - the errands that a node has taken, and the threads that run them.
 *
 * Errands start in the order they came, each kind in a lane of its own, so that a large upload
 * holds up neither small ones nor second copies. One key is changed by one errand at a time.
 * Thread-safe. */
#pragma once

#include "outputs/vault.h"
#include "stage/stager.h"

#define STG_AGENDA_MAX 4096 /* orders that are unanswered */

struct stg_agenda;

/* key, vault and stager must outlive it. */
struct stg_agenda *stg_agenda_start(const struct stg_config *config, const struct stg_key *key,
                                    struct stg_vault *vault, struct stg_stager *stager);
void stg_agenda_reload(struct stg_agenda *agenda, const struct stg_config *config);
void stg_agenda_stop(struct stg_agenda *agenda); /* suspends uploads and frees it; accepts NULL */

/* Each order ends in one result, however often it is given before that is delivered. */
void stg_agenda_take_orders(struct stg_agenda *agenda, const json_t *orders);

/* Says until when the orchestrator will not give this node's orders to others. That holds for those
 * taken from now on, and those in hand that have not lapsed. One that has changes no key any more.
 * Until the first call none lapses. */
void stg_agenda_renew(struct stg_agenda *agenda, int64_t deadline_ms);

/* The oldest results. They stay until it is told that so many have been delivered. */
json_t *stg_agenda_results(struct stg_agenda *agenda, size_t max);
void stg_agenda_delivered(struct stg_agenda *agenda, size_t count);
json_t *stg_agenda_progress(struct stg_agenda *agenda); /* of the large uploads that run */
size_t stg_agenda_count(struct stg_agenda *agenda);     /* of errands and undelivered results */

/* Call it while the orchestrator's orders are arriving. From time to time it aborts the uploads
 * that the journal knows and no order wants. */
void stg_agenda_sweep(struct stg_agenda *agenda, int64_t now_ms);
