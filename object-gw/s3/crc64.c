/* crc64.c - CRC-64/NVME, which AWS gives every new object. ISA-L has it only from 2.31 on. */
#include "s3/checksum.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

#define POLYNOMIAL UINT64_C(0x9a6c9329ac4bc9b5) /* reflected: the top bit stands for 1 */
#define LANES 4
#define FOLD_BYTES (16 * LANES)

static uint64_t tables[8][256];
static uint64_t fold_factors[2];

static uint64_t times_x(uint64_t value, unsigned power)
{
    while (power-- > 0)
        value = (value >> 1) ^ (value & 1 ? POLYNOMIAL : 0);
    return value;
}

static void make_tables(void)
{
    for (unsigned slice = 0; slice < 8; slice++)
        for (unsigned byte = 0; byte < 256; byte++)
            tables[slice][byte] = times_x(byte, 8 * (slice + 1));
    /* They move a lane's two halves on by FOLD_BYTES. A reflected product has a spare factor x. */
    fold_factors[0] = times_x(UINT64_C(1) << 63, 8 * FOLD_BYTES + 64 - 1);
    fold_factors[1] = times_x(UINT64_C(1) << 63, 8 * FOLD_BYTES - 1);
}

static uint64_t by_tables(uint64_t state, const uint8_t *at, size_t size)
{
    for (uint64_t word; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word) ^ state;
        state = 0;
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++)
            state ^= tables[7 - i][(uint8_t)(word >> (8 * i))];
    }
    for (; size > 0; size--)
        state = tables[0][(uint8_t)(state ^ *at++)] ^ (state >> 8);
    return state;
}

#ifdef __x86_64__
#include <wmmintrin.h>

/* Shortens whole runs of FOLD_BYTES to a single one with the same CRC. */
__attribute__((target("pclmul"))) static uint64_t by_folding(uint64_t state, const uint8_t *at,
                                                             size_t size)
{
    const __m128i factors = _mm_loadu_si128((const void *)fold_factors);
    __m128i lanes[LANES];
    memcpy(lanes, at, sizeof lanes);
    lanes[0] ^= _mm_cvtsi64_si128((int64_t)state);
    for (size_t done = FOLD_BYTES; done < size; done += FOLD_BYTES)
#pragma GCC unroll 4
        for (unsigned i = 0; i < LANES; i++)
            lanes[i] = _mm_clmulepi64_si128(lanes[i], factors, 0x00) ^
                       _mm_clmulepi64_si128(lanes[i], factors, 0x11) ^
                       _mm_loadu_si128((const void *)(at + done + 16 * i));
    uint8_t rest[FOLD_BYTES];
    memcpy(rest, lanes, sizeof rest);
    return by_tables(0, rest, sizeof rest);
}
#endif

uint64_t stg_crc64nvme(uint64_t crc, const void *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_tables);
    uint64_t state = ~crc;
    size_t folded = 0;
#ifdef __x86_64__
    folded = __builtin_cpu_supports("pclmul") ? size - size % FOLD_BYTES : 0;
    if (folded > 0)
        state = by_folding(state, data, folded);
#endif
    return ~by_tables(state, (const uint8_t *)data + folded, size - folded);
}
