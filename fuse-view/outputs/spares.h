/* spares.h - idle connections, kept for a short while for whoever needs one next. Thread-safe. */
#pragma once

#include <stdint.h>

struct stg_spares;

struct stg_spares *stg_spares_new(void);
void stg_spares_free(struct stg_spares *spares); /* accepts NULL */

/* The newest that was put under key, or NULL. */
void *stg_spares_take(struct stg_spares *spares, const char *key);
/* May release the oldest to make room. */
void stg_spares_put(struct stg_spares *spares, const char *key, void *item,
                    void (*release)(void *item));
void stg_spares_trim(struct stg_spares *spares, int64_t idle_ms);
