/* claims.h - pins, leases and open files: what keeps a version from being evicted. */
#pragma once

#include "catalog/datasets.h"

#define STG_LEASE_MS 30000
#define STG_VIEW_LAPSE_MS 10000

struct stg_pin {
    uid_t user;
    bool follows; /* moves to each new version */
    bool partial;
    int64_t expires_ms; /* 0 for never */
};

/* A user has one pin that follows a dataset, and one on each version; a second replaces it. */
void stg_pin_add(struct stg_catalog *catalog, const struct stg_version *version,
                 const struct stg_pin *pin);
/* Version 0 stands for all. Returns how many there were. */
int64_t stg_pin_remove(struct stg_catalog *catalog, int64_t dataset, int64_t version, uid_t user);

/* Moves pins to the newest version of their dataset, where that is staged. */
void stg_pins_follow(struct stg_catalog *catalog);
/* Whether this version is the newest, and every pin that follows it is partial. */
bool stg_pins_all_partial(struct stg_catalog *catalog, int64_t version);
/* Moves this dataset's now. */
void stg_pins_move(struct stg_catalog *catalog, int64_t dataset, int64_t newest);

/* A held pin does not move, and the three above pass it over. */
void stg_pins_hold(struct stg_catalog *catalog, int64_t dataset); /* all that follow it */
void stg_pin_set_held(struct stg_catalog *catalog, int64_t dataset, uid_t user, bool held);
/* The users whose pins follow the dataset and are held, or are not. Partial ones come last. */
struct stg_numbers stg_pins_followers(struct stg_catalog *catalog, int64_t dataset, bool held);

bool stg_version_in_demand(struct stg_catalog *catalog, int64_t version); /* by any claim */
bool stg_version_claimed_by(struct stg_catalog *catalog, int64_t version, uid_t user);

/* With a pid, it lasts as long as that process on this host; otherwise STG_LEASE_MS. */
void stg_lease_take(struct stg_catalog *catalog, int64_t version, const char *job, uid_t user,
                    pid_t pid);

/* Ends the claims whose time, process or mount is gone. */
void stg_claims_expire(struct stg_catalog *catalog, int64_t wall_ms);
/* Gives holders time to call again, after this process was away or busy. */
void stg_claims_extend(struct stg_catalog *catalog, int64_t wall_ms);
