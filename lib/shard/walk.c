#include "shard/walk.h"

#include "shardstage/text.h"

#include <inttypes.h>

void stg_walk_cut_short(struct stg_walk *walk, uint64_t present, uint64_t size, uint64_t offset,
                        const char *member)
{
    stg_finding_error(&walk->result,
                      (struct stg_finding){ "truncated", offset, member, STG_REMEDY_REPLACE },
                      "the file is truncated: it ends after %" PRIu64 " of these %" PRIu64 " bytes",
                      present, size);
}

bool stg_walk_admit(struct stg_walk *walk, uint64_t size, uint64_t offset, const char *member)
{
    uint64_t room = walk->offset_max - STG_MIN(walk->offset, walk->offset_max);
    if (size <= room)
        return true;
    if (walk->result.compression == STG_SHARD_PLAIN && walk->offset_max < INT64_MAX)
        stg_walk_cut_short(walk, room, size, offset, member);
    else
        stg_finding_error(
            &walk->result,
            (struct stg_finding){ "over-limit", offset, member,
                                  "write the shard again; if its length is right, store it "
                                  "without compression" },
            "it declares %s, more than the limit of %s for this file", stg_size_text(size).text,
            stg_size_text(walk->offset_max).text);
    return false;
}
