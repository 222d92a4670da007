#include "shardstage/object.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <openssl/sha.h>
#include <string.h>

#define CHARGE_UNIT UINT64_C(4096)

struct stg_id stg_object_identify(const struct stg_object *object)
{
    /* The lengths keep any two different objects from giving the same text. */
    STG_AUTO_FREE char *text = stg_format("%zu:%s%zu:%s%zu:%s%" PRIu64, strlen(object->store),
                                          object->store, strlen(object->url), object->url,
                                          strlen(object->etag), object->etag, object->size);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct stg_id id;
    SHA256((const uint8_t *)text, strlen(text), digest);
    memcpy(id.bytes, digest, sizeof id.bytes);
    return id;
}

struct stg_id_text stg_id_text(const struct stg_id *id)
{
    struct stg_id_text out;
    stg_hex_encode(id->bytes, sizeof id->bytes, out.text);
    return out;
}

bool stg_id_parse(const char *text, struct stg_id *out)
{
    return stg_hex_decode(text, out->bytes, sizeof out->bytes);
}

bool stg_id_equal(const struct stg_id *a, const struct stg_id *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool stg_stripe_size_valid(uint64_t stripe_size)
{
    return stripe_size > 0 && stripe_size <= STG_STRIPE_MAX && stripe_size % STG_BLOCK_BYTES == 0;
}

uint64_t stg_stripe_count(uint64_t size, uint32_t stripe_size)
{
    return size / stripe_size + (size % stripe_size != 0);
}

uint32_t stg_stripe_length(uint64_t size, uint32_t stripe_size, uint64_t stripe)
{
    if (stripe >= stg_stripe_count(size, stripe_size))
        return 0;
    return (uint32_t)STG_MIN(size - stripe * stripe_size, stripe_size);
}

static uint64_t first_slots(uint64_t count)
{
    return count >= STG_SLOTS ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

uint64_t stg_slots_all(uint64_t size, uint32_t stripe_size)
{
    return first_slots(stg_stripe_count(size, stripe_size));
}

uint64_t stg_slots_bytes(uint64_t size, uint32_t stripe_size, uint64_t slots)
{
    uint64_t full = size / stripe_size;
    uint64_t stripes = full / STG_SLOTS * (uint64_t)__builtin_popcountll(slots) +
                       (uint64_t)__builtin_popcountll(slots & first_slots(full % STG_SLOTS));
    return stripes * stripe_size + (slots & stg_slot_of(full) ? size % stripe_size : 0);
}

uint64_t stg_slots_charge(uint64_t size, uint32_t stripe_size, uint64_t slots)
{
    return (stg_slots_bytes(size, stripe_size, slots) + CHARGE_UNIT - 1) & ~(CHARGE_UNIT - 1);
}

uint32_t stg_crc32c(uint32_t crc, const void *data, size_t size)
{
    /* ISA-L takes an int length and leaves the inversions to its caller. */
    crc = ~crc;
    for (size_t done = 0; done < size;) {
        size_t part = STG_MIN(size - done, (size_t)STG_GIB);
        crc = crc32_iscsi((unsigned char *)data + done, (int)part, crc);
        done += part;
    }
    return ~crc;
}
