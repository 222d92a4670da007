#include "page.h"

bool stg_page_add(struct stg_page *page, const char *name, const struct fuse_entry_param *entry,
                  uint64_t next_offset)
{
    char *at = page->buffer + page->used;
    size_t room = page->size - page->used;
    size_t size =
        page->plus
            ? fuse_add_direntry_plus(page->request, at, room, name, entry, (off_t)next_offset)
            : fuse_add_direntry(page->request, at, room, name, &entry->attr, (off_t)next_offset);
    if (size <= room)
        page->used += size;
    return size <= room;
}

bool stg_page_add_dots(struct stg_page *page, uint64_t offset, struct stat self, struct stat parent)
{
    return (offset > 0 || stg_page_add(page, ".", &(struct fuse_entry_param){ .attr = self }, 1)) &&
           (offset > 1 ||
            stg_page_add(page, "..", &(struct fuse_entry_param){ .attr = parent }, 2));
}
