/* pass.h - one pass over an object's bytes, in order, which ends in its verdict.
 *
 * The caller finds the bytes. A pass belongs to one thread at a time. */
#pragma once

#include "shardstage/object.h"

#include <jansson.h>

struct stg_pass;

struct stg_pass *stg_pass_new(const struct stg_object *object);
void stg_pass_free(struct stg_pass *pass); /* accepts NULL */

/* Takes bytes that start at the wanted offset, which at first is 0. Returns the next one: further
 * on if some bytes need not be read, and the object's size if no more do. */
uint64_t stg_pass_feed(struct stg_pass *pass, const uint8_t *bytes, size_t size);

/* Call once, after the last bytes. docs/api.md has the fields. */
json_t *stg_pass_verdict(struct stg_pass *pass);
