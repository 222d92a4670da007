/* keys.h - how the webdataset library reads a member's name. Pure. */
#pragma once

#include <stddef.h>

/* The length of the key, which a dot and the extension follow; 0 if the member is skipped. */
size_t stg_member_key_length(const char *name);

/* As Python's str.lower, leaving alone bytes that are not UTF-8. The caller frees it. */
char *stg_member_field(const char *extension);
