/* tar_header.h - the blocks and pax records of a tar, read as Python's tarfile reads them. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STG_TAR_BLOCK 512

struct stg_tar_header {
    char type;
    char name[257]; /* with its prefix */
    uint64_t size_bytes;
    bool is_plain;        /* it has no prefix, and an octal size */
    bool has_sparse_tail; /* a block of the old GNU sparse map follows */
};

/* What pax and long-name headers say of a member. Start it zeroed. */
struct stg_tar_overrides {
    char *name;
    bool has_size;
    uint64_t size_bytes;
    bool is_sparse;
};

bool stg_tar_is_zero(const uint8_t *bytes, size_t size);

/* Returns NULL, or what is wrong with the block. */
const char *stg_tar_header_parse(const uint8_t block[static STG_TAR_BLOCK],
                                 struct stg_tar_header *out);

/* Applies pax records, of which the last wins. False if they are malformed. */
bool stg_tar_pax_parse(const char *text, size_t size, struct stg_tar_overrides *overrides);

/* Gives overrides whatever it lacks and fallback has. */
void stg_tar_overrides_fill(struct stg_tar_overrides *overrides,
                            const struct stg_tar_overrides *fallback);
void stg_tar_overrides_clear(struct stg_tar_overrides *overrides);
