#include "upload/policy.h"

#include "s3/sigv4.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define HASH_DIGITS 32
#define RANK_AT (2 * HASH_DIGITS + 2)
#define CHUNK_MIN (4 * STG_KIB)
#define CHUNK_MAX (512 * STG_KIB)
#define PAUSE_SHORT_MS 20
#define PAUSE_LONG_MS 100

uint64_t stg_up_part_size(uint64_t size, uint64_t least, uint64_t max_parts)
{
    uint64_t needed = STG_MAX(least, size / max_parts + (size % max_parts != 0));
    return needed > STG_UP_PART_MAX ? 0 : (needed + STG_MIB - 1) / STG_MIB * STG_MIB;
}

static struct stg_sigv4_digest hash(const char *text, const char *url)
{
    STG_AUTO_FREE char *both = stg_format("%zu %s%s", strlen(url), url, text ? text : "");
    return stg_sigv4_sha256(both, strlen(both));
}

struct stg_up_mark stg_up_mark(const struct stg_upload *upload, bool link)
{
    struct stg_up_mark mark;
    (void)snprintf(mark.text, sizeof mark.text, "%.*s-%.*s-%016" PRIx64 "-%s", HASH_DIGITS,
                   hash(upload->author, upload->url).text, HASH_DIGITS,
                   hash(upload->token, upload->url).text, upload->rank, link ? "link" : "file");
    return mark;
}

bool stg_up_mark_is_link(const struct stg_up_mark *mark)
{
    const char *kind = strrchr(mark->text, '-');
    return kind && strcmp(kind, "-link") == 0;
}

bool stg_up_is_marker(const char *url)
{
    return *url && url[strlen(url) - 1] == '/';
}

static bool has_same_author(const struct stg_upload *upload, const struct stg_up_mark *mark)
{
    return upload->author && strlen(mark->text) > RANK_AT &&
           strncmp(mark->text, hash(upload->author, upload->url).text, HASH_DIGITS) == 0;
}

static bool is_expected(const struct stg_upload *upload, const struct stg_up_found *found)
{
    return upload->expect && strcmp(upload->expect, found->etag) == 0;
}

/* The rank comes before the ETag, which a later change has too if it wrote the same bytes. */
bool stg_up_may_replace(const struct stg_upload *upload, const struct stg_up_found *found)
{
    if (!found->exists || upload->force || (stg_up_is_marker(upload->url) && found->size == 0))
        return true;
    if (has_same_author(upload, &found->mark))
        return strtoull(found->mark.text + RANK_AT, NULL, 16) <= upload->rank;
    return is_expected(upload, found);
}

/* A write may replace the very bytes that it expects whatever their rank, since ranks can fall when
 * a catalog is lost and the clock is behind. */
enum stg_up_verdict stg_up_judge(const struct stg_upload *upload, const struct stg_up_mark *mark,
                                 uint64_t size, const struct stg_up_found *found)
{
    if (found->exists && found->size == size &&
        strncmp(found->mark.text, mark->text, RANK_AT) == 0 &&
        stg_up_mark_is_link(&found->mark) == stg_up_mark_is_link(mark))
        return STG_UP_DONE;
    return is_expected(upload, found) || stg_up_may_replace(upload, found) ? STG_UP_GO
                                                                           : STG_UP_CONFLICT;
}

size_t stg_up_next_chunk(size_t chunk, int64_t pause_ms)
{
    if (pause_ms > PAUSE_LONG_MS)
        chunk /= 2;
    else if (pause_ms < PAUSE_SHORT_MS)
        chunk *= 2;
    return STG_MIN(STG_MAX(chunk, CHUNK_MIN), CHUNK_MAX);
}
