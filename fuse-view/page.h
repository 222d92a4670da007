/* page.h - one reply to READDIR or READDIRPLUS, as it is filled. */
#pragma once

#include "libfuse.h"

#define STG_DOTS 2 /* "." and ".." take the first offsets */

struct stg_page {
    fuse_req_t request;
    bool plus;
    char *buffer;
    size_t size;
    size_t used;
};

/* False once the page is full. An entry whose ino is 0 is listed without being looked up. */
bool stg_page_add(struct stg_page *page, const char *name, const struct fuse_entry_param *entry,
                  uint64_t next_offset);
bool stg_page_add_dots(struct stg_page *page, uint64_t offset, struct stat self,
                       struct stat parent);
