#include "io/buffer.h"

#include "shardstage/scope.h"

#include <string.h>

void stg_gw_buffer_add(struct stg_gw_buffer *buffer, const void *data, size_t size)
{
    if (!buffer->data || size >= buffer->capacity - buffer->size) {
        buffer->capacity = 2 * (buffer->size + size) + 256;
        buffer->data = stg_resize(buffer->data, buffer->capacity, 1);
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void stg_gw_buffer_add_text(struct stg_gw_buffer *buffer, const char *text)
{
    stg_gw_buffer_add(buffer, text, strlen(text));
}

void stg_gw_buffer_cut(struct stg_gw_buffer *buffer, size_t size)
{
    buffer->size = size;
    stg_gw_buffer_add(buffer, "", 0);
}

void stg_gw_buffer_clear(struct stg_gw_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct stg_gw_buffer){ 0 };
}
