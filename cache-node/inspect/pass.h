/* pass.h - one pass over an object's bytes, in order, which ends in its verdict.
 *
 * The caller finds the bytes. A pass belongs to one thread at a time. */
#pragma once

#include "shardstage/audit.h"

#include <jansson.h>

struct stg_pass;

struct stg_pass *stg_pass_new(const struct stg_object *object);
/* Before the first bytes: has the pass also compare them all with the store's checksum, if there
 * is one. It blocks on the store, and fails only if it was cancelled. */
int stg_pass_audit(struct stg_pass *pass, struct stg_auditor *auditor,
                   const struct stg_object *object, struct stg_error *err);
void stg_pass_free(struct stg_pass *pass); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_pass *, stg_pass_free)

/* Takes bytes that start at the wanted offset, which at first is 0. Returns the next one: further
 * on if some bytes need not be read, and the object's size if no more do. */
uint64_t stg_pass_feed(struct stg_pass *pass, const uint8_t *bytes, size_t size);

/* Call once, after the last bytes. docs/daemon-api.md has the fields. */
json_t *stg_pass_verdict(struct stg_pass *pass);
