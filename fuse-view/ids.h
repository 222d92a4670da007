/* ids.h - FUSE node ids, which spell out what they name.
 *
 * A version never changes, so its files need no record: an id is the slot of a top-level name in
 * table.h and a place in that version's manifest. Memory therefore does not grow with the number
 * of files that the kernel has looked up. Ids with the top bit set belong to outputs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STG_SLOT_BITS 23
#define STG_ENTRY_BITS 25
#define STG_DETAIL_BITS 13
#define STG_DETAIL_MAX ((1U << STG_DETAIL_BITS) - 1)

#define STG_OUTPUT_ID_BIT (UINT64_C(1) << 63)

static inline bool stg_is_output_id(uint64_t id)
{
    return id & STG_OUTPUT_ID_BIT;
}

enum stg_id_kind { STG_ID_ROOT, STG_ID_LINK, STG_ID_FOLDER, STG_ID_FILE };

struct stg_node_id {
    enum stg_id_kind kind;
    uint32_t slot;
    uint32_t entry;
    /* A folder's path length, which is 0 for the top of a version. A file's incarnation: a file
     * gets another id when it must be opened in a new way while it is still open in the old. */
    uint32_t detail;
};

static inline uint64_t stg_node_id_pack(struct stg_node_id id)
{
    uint64_t packed = id.kind;
    packed = packed << STG_SLOT_BITS | id.slot;
    packed = packed << STG_ENTRY_BITS | id.entry;
    return packed << STG_DETAIL_BITS | id.detail;
}

static inline struct stg_node_id stg_node_id_unpack(uint64_t packed)
{
    return (struct stg_node_id){
        .kind = (packed >> (STG_DETAIL_BITS + STG_ENTRY_BITS + STG_SLOT_BITS)) & 3,
        .slot = (packed >> (STG_DETAIL_BITS + STG_ENTRY_BITS)) & ((1U << STG_SLOT_BITS) - 1),
        .entry = (packed >> STG_DETAIL_BITS) & ((1U << STG_ENTRY_BITS) - 1),
        .detail = packed & STG_DETAIL_MAX,
    };
}
