/* contacts.h - one thread's links to other nodes. A peer that fails is left alone for a while. */
#pragma once

#include "shardstage/link.h"
#include "stage/policy.h"

#define STG_CONTACTS 16
#define STG_CONTACT_LINGER_MS 5000 /* an unused link would count against the peer's max_clients */

struct stg_contact {
    char *address;
    struct stg_link *link;
    int64_t used_ms;
    int64_t shunned_until_ms;
    struct stg_error failure; /* why it is shunned */
};

/* Start it with key and name, which are borrowed, and the rest zeroed. */
struct stg_contacts {
    const struct stg_key *key;
    const char *name;
    struct stg_contact items[STG_CONTACTS];
};

/* Copies at most a piece, within one stripe, and verifies its checksums. The peer does not go to
 * the store for it. */
int stg_contacts_read(struct stg_contacts *contacts, const char *address,
                      const struct stg_object *object, struct stg_range range, uint8_t *buffer,
                      struct stg_error *err);

void stg_contacts_close_unused(struct stg_contacts *contacts);
void stg_contacts_clear(struct stg_contacts *contacts);
