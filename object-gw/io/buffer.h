/* buffer.h - text that grows. Start it zeroed. The caller bounds its size. */
#pragma once

#include <stddef.h>

struct stg_gw_buffer {
    char *data; /* ends in a NUL once anything, even nothing, was added */
    size_t size;
    size_t capacity;
};

#define STG_GW_AUTO_BUFFER __attribute__((cleanup(stg_gw_buffer_clear)))

void stg_gw_buffer_add(struct stg_gw_buffer *buffer, const void *data, size_t size);
void stg_gw_buffer_add_text(struct stg_gw_buffer *buffer, const char *text);
void stg_gw_buffer_cut(struct stg_gw_buffer *buffer, size_t size); /* keeps the first size bytes */
void stg_gw_buffer_clear(struct stg_gw_buffer *buffer);            /* frees */
