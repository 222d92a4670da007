#include "table.h"

#include "output.h"

#include <stdarg.h>

void cli_table_add(struct cli_table *table, const char *fmt, ...)
{
    STG_AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, fmt);
    int length = vasprintf(&text, fmt, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    STG_AUTO_FREE char *printable = stg_text_printable(length > 0 ? text : "-");
    stg_strings_add(&table->cells, printable);
}

static bool on_the_right(const struct cli_table *table, size_t column)
{
    return table->titles[column][0] == '>';
}

/* Counts the titles as the first row. */
static const char *cell_at(const struct cli_table *table, size_t columns, size_t index)
{
    if (index < columns)
        return table->titles[index] + on_the_right(table, index);
    return table->cells.items[index - columns];
}

void cli_table_finish(struct cli_table *table, FILE *out)
{
    size_t columns = 1;
    while (columns < CLI_TABLE_COLUMNS_MAX && table->titles[columns])
        columns++;
    size_t count = columns + table->cells.count;
    size_t widths[CLI_TABLE_COLUMNS_MAX] = { 0 };
    for (size_t i = 0; i < count; i++)
        widths[i % columns] =
            STG_MAX(widths[i % columns], cli_text_width(cell_at(table, columns, i)));
    for (size_t i = 0; i < count; i++) {
        const char *cell = cell_at(table, columns, i);
        size_t column = i % columns;
        int padding = (int)(widths[column] - cli_text_width(cell));
        int before = on_the_right(table, column) ? padding : 0;
        if (column + 1 == columns)
            fprintf(out, "%*s%s\n", before, "", cell);
        else
            fprintf(out, "%*s%s%*s", before, "", cell, padding - before + 2, "");
    }
    stg_strings_clear(&table->cells);
}
