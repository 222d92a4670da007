/* object.h - an object's identity, and how its bytes divide into stripes, slots and blocks.
 *
 * Stripe i belongs to slot i mod 64. A node holds whole slots, so a 64-bit mask says which part
 * of an object it has or should have. Each block of 64 KiB has a CRC32C; a stripe is a whole
 * number of blocks. The last stripe and block may be short. An empty object is never placed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STG_ID_BYTES 16
#define STG_SLOTS 64
#define STG_BLOCK_BYTES (UINT32_C(64) << 10)
#define STG_STRIPE_DEFAULT (UINT32_C(8) << 20)
#define STG_STRIPE_MAX (UINT32_C(1) << 30)
#define STG_OBJECT_MAX (UINT64_C(16) << 40)
#define STG_URL_MAX 4200 /* bytes, without the NUL */
#define STG_ETAG_MAX 255
#define STG_NAME_MAX 63 /* of a dataset, a store or a node */

struct stg_id {
    uint8_t bytes[STG_ID_BYTES];
};

struct stg_id_text {
    char text[2 * STG_ID_BYTES + 1];
};

/* The strings are borrowed. */
struct stg_object {
    struct stg_id id;
    const char *store;
    const char *url;  /* "s3://bucket/key" or "file:///path", in raw bytes: nothing is escaped */
    const char *etag; /* opaque, without quotes */
    uint64_t size;
    uint32_t stripe_size;
};

/* The start of a SHA-256 over store, url, etag and size. */
struct stg_id stg_object_identify(const struct stg_object *object);
struct stg_id_text stg_id_text(const struct stg_id *id);
bool stg_id_parse(const char *text, struct stg_id *out);
bool stg_id_equal(const struct stg_id *a, const struct stg_id *b);

bool stg_stripe_size_valid(uint64_t stripe_size);
uint64_t stg_stripe_count(uint64_t size, uint32_t stripe_size);
uint32_t stg_stripe_length(uint64_t size, uint32_t stripe_size, uint64_t stripe);

static inline uint64_t stg_slot_of(uint64_t stripe) /* as a mask */
{
    return UINT64_C(1) << (stripe % STG_SLOTS);
}

uint64_t stg_slots_all(uint64_t size, uint32_t stripe_size); /* the slots that hold any byte */
uint64_t stg_slots_bytes(uint64_t size, uint32_t stripe_size, uint64_t slots);

/* What those slots count against a drive's capacity: their bytes, rounded up to 4 KiB. */
uint64_t stg_slots_charge(uint64_t size, uint32_t stripe_size, uint64_t slots);

/* The standard CRC32C of data; pass 0, or an earlier result to continue it. */
uint32_t stg_crc32c(uint32_t crc, const void *data, size_t size);
