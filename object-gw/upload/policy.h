/* policy.h - how to cut an upload into parts, and whether it may go ahead. Pure functions. */
#pragma once

#include "shardstage/text.h"
#include "shardstage/upload.h"

#define STG_UP_PART_MAX (5 * STG_GIB) /* S3's limit, for a request of any kind */

/* Whole MiB and the same for all parts but the last, as R2 demands. 0 if size is too large. */
uint64_t stg_up_part_size(uint64_t size, uint64_t least, uint64_t max_parts);

/* What our objects bear: "AUTHOR-TOKEN-RANK-file" or "-link". Both hashes cover the URL, because
 * other programs copy an object's metadata along with its bytes. */
struct stg_up_mark {
    char text[96];
};

struct stg_up_mark stg_up_mark(const struct stg_upload *upload, bool link);
bool stg_up_mark_is_link(const struct stg_up_mark *mark);

/* What a key holds. */
struct stg_up_found {
    bool exists;
    char etag[STG_ETAG_MAX + 1];
    uint64_t size;
    struct stg_up_mark mark;
};

enum stg_up_verdict { STG_UP_GO, STG_UP_DONE, STG_UP_CONFLICT };

/* Whether what was found may be overwritten or deleted. */
bool stg_up_may_replace(const struct stg_upload *upload, const struct stg_up_found *found);
enum stg_up_verdict stg_up_judge(const struct stg_upload *upload, const struct stg_up_mark *mark,
                                 uint64_t size, const struct stg_up_found *found);

/* How much to send at once, after that much was followed by a pause. Under a rate limit the parts
 * take turns, and a store hangs up on one whose turn is too long in coming. */
size_t stg_up_next_chunk(size_t chunk, int64_t pause_ms);

bool stg_up_is_marker(const char *url);
