#include "shardstage/config.h"

void stg_strings_add(struct stg_strings *list, const char *text)
{
    /* The array is full exactly when count is 0 or a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = stg_resize(list->items, STG_MAX(2 * list->count, 1), sizeof *list->items);
    list->items[list->count++] = stg_copy(text);
}

void stg_strings_clear(struct stg_strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct stg_strings){ 0 };
}
