/* client.h - what a process has learnt about one S3 store. Thread-safe. */
#pragma once

#include "backend.h"
#include "keys/keyring.h"

struct stg_s3_client;

void *stg_s3_client_new(const struct stg_gw_store *store);
void stg_s3_client_free(void *state);

/* The settings, for the caller to release. The files behind them are read again when they are a
 * second old, or now if fresh is set. */
int stg_s3_client_settings(struct stg_s3_client *client, bool fresh, struct stg_s3_settings **out,
                           struct stg_error *err);

struct stg_s3_keyring *stg_s3_client_keyring(const struct stg_s3_client *client);

/* See struct stg_s3_budget. */
bool stg_s3_client_spend_retry(struct stg_s3_client *client);
void stg_s3_client_note_success(struct stg_s3_client *client);

/* Replaces *region if the store has said where url's bucket is. */
void stg_s3_client_region(struct stg_s3_client *client, const char *url,
                          struct stg_s3_region *region);
void stg_s3_client_learn_region(struct stg_s3_client *client, const char *url,
                                const struct stg_s3_region *region);

/* The time by the store's clock, in seconds since the epoch. */
int64_t stg_s3_client_time(const struct stg_s3_client *client);
void stg_s3_client_learn_time(struct stg_s3_client *client, int64_t time_s);
