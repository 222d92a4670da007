/* term.h - telling the orchestrator in service from one that it has replaced.
 *
 * A catalog that is new, restored or moved begins a term, numbered by the clock. Every daemon is a
 * witness: it keeps the latest term that it has heard of, names it in each call, and takes no
 * answer from an earlier one. api.h does that for all clients that have the key, which is why there
 * is one witness for the whole process. Thread-safe. */
#pragma once

#include "shardstage/config.h"
#include "shardstage/link.h"

#define STG_TERM_HEADER "X-Shardstage-Term" /* "NUMBER LAST_VERSION", covered by the proof */

struct stg_term {
    int64_t number;       /* 0 if none is known */
    int64_t last_version; /* the highest version number that any dataset has had */
};

/* Starts from the latest of these files, and keeps them all up to date. One that is missing, is
 * damaged or was written under another key counts as knowing nothing. */
void stg_witness_keep_in(const struct stg_strings *paths, const struct stg_key *key);

struct stg_term stg_witness_knows(void);

/* False if heard is an earlier term. What is news is on disk when it returns. */
bool stg_witness_accept(struct stg_term heard);

/* A TERM frame of the data protocol asks a node for the term that it knows. */
#define STG_TERM_FRAME_BYTES (8 + STG_MAC_BYTES)
void stg_term_sign(const struct stg_key *key, int64_t number,
                   uint8_t body[static STG_TERM_FRAME_BYTES]);
int stg_link_term(struct stg_link *link, const struct stg_key *key, int64_t *number,
                  struct stg_error *err);
