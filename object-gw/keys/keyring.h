/* keyring.h - a store's temporary keys, renewed on a thread of their own. Thread-safe.
 *
 * Asking for keys never waits for a provider. One renewal runs at a time; it starts when keys are
 * asked for late in their life, and the old ones serve meanwhile. */
#pragma once

#include "backend.h"
#include "s3/fault.h"
#include "s3/settings.h"

struct stg_s3_keyring;

struct stg_s3_keyring *stg_s3_keyring_new(const struct stg_gw_store *store);
void stg_s3_keyring_free(struct stg_s3_keyring *keyring); /* ends a renewal under way */

/* Fills *out with the keys for settings, for the caller to clear. If there are none as yet, *fault
 * says how long asking again is worth it (see retry.h), and err is what to tell after that. */
int stg_s3_keyring_get(struct stg_s3_keyring *keyring, struct stg_s3_settings *settings,
                       struct stg_s3_keys *out, enum stg_s3_fault *fault, struct stg_error *err);

/* The store has refused these keys, so they are not handed out again before a renewal. */
void stg_s3_keyring_reject(struct stg_s3_keyring *keyring, const struct stg_s3_keys *keys);
