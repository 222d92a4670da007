/* terms.h - the catalog's term, which shardstage/term.h explains, and its floor for versions.
 *
 * A restored catalog has forgotten the numbers that later versions were given, while jobs may still
 * have them in their paths. So new versions are numbered above all that anyone remembers. */
#pragma once

#include "catalog/db.h"
#include "shardstage/term.h"

struct stg_term stg_term_load(struct stg_db *db);

/* Begins a term after `known` unless the catalog is still the file named by home. Returns whether
 * it is one that had been in service elsewhere. */
bool stg_term_settle(struct stg_db *db, const char *home, int64_t known, int64_t wall_ms);

/* Has the next start begin a term after that one. */
void stg_term_uproot(struct stg_db *db, struct stg_term after);

void stg_term_raise_floor(struct stg_db *db, int64_t last_version);
