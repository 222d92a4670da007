/* key.h - the cluster key, which daemons prove to each other and never send. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STG_MAC_BYTES 32

struct stg_key {
    uint8_t secret[32];
};

/* Writes a new key with mode 0600. EEXIST rather than replace one. */
int stg_key_generate(const char *path, struct stg_error *err);

/* Refuses a file that group or others can read or write. */
int stg_key_load(const char *path, struct stg_key *out, struct stg_error *err);

/* HMAC-SHA-256. purpose keeps a proof made for one use from passing for another. */
void stg_key_sign(const struct stg_key *key, const char *purpose, const void *data, size_t size,
                  uint8_t mac[static STG_MAC_BYTES]);
bool stg_key_check(const struct stg_key *key, const char *purpose, const void *data, size_t size,
                   const uint8_t mac[static STG_MAC_BYTES]);
