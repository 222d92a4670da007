/* Bounding how much of the manifests and hints is resident. Their pages stay in the page cache,
 * so one that is needed again costs only a minor fault. */
#include "read/mirror_state.h"
#include "shardstage/text.h"

#include <stdlib.h>

/* Room for the manifest of a million files; with view.memory's default, under 512 MiB in all. */
#define MAPPED_BYTES_MAX (192 * STG_MIB)
/* One search can bring in many pages, since the kernel maps those around each fault too. */
#define USES_PER_LOOK 8

/* The third number of statm counts the resident pages that files back. */
static uint64_t mapped_bytes(int statm_fd)
{
    char text[128] = "";
    if (pread(statm_fd, text, sizeof text - 1, 0) < 0)
        return 0;
    char *rest = text;
    uint64_t pages = 0;
    for (int i = 0; i < 3; i++)
        pages = strtoull(rest, &rest, 10);
    return pages * (uint64_t)getpagesize();
}

static void release_pages(struct stg_volume *volume)
{
    if (volume->manifest)
        stg_manifest_release_pages(volume->manifest);
    STG_HOLD(&volume->lock);
    if (volume->hints)
        stg_hints_release_pages(volume->hints);
}

void stg_volume_note_search(struct stg_volume *volume)
{
    struct stg_mirror *mirror = volume->mirror;
    if (mirror->manifest_uses++ % USES_PER_LOOK != 0 ||
        mapped_bytes(mirror->statm_fd) <= MAPPED_BYTES_MAX)
        return;
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(mirror);
    for (size_t i = 0; i < names->dataset_count; i++) {
        for (size_t j = 0; j < names->datasets[i].version_count; j++)
            release_pages(names->datasets[i].versions[j].volume);
    }
}
