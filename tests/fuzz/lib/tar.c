/* Tar shards, compressed or not. The verdict may not depend on how the bytes were cut. */
#include "../shards.h"

void fuzz_one(char *text, size_t size)
{
    struct file *file = file_of(text, size);
    /* A header whose checksum ends as seal leaves it is sealed again; the others stay wrong. */
    for (size_t at = 0; at + BLOCK <= file->size; at += BLOCK)
        if (memcmp(file->bytes + at + 154, "\0 ", 2) == 0)
            seal(file->bytes + at);
    checked("00000.tar", file);
}

void fuzz_seeds(void)
{
    static struct file file;
    make_tar(&file, "a.jpg|a.txt|d/b.jpg|d/b.txt");
    seed_shard(&file);
    file.size = 0;
    add_pax(&file, 'g', "comment", "all");
    add_pax(&file, 'x', "path", "long/a.json");
    add_member(&file, "a", '0', "{}");
    add_member(&file, "././@LongLink", 'L', "long/b.cls");
    add_member(&file, "b", '0', "7");
    add_pax(&file, 'x', "size", "1");
    add_member(&file, "c.cls", '0', "7");
    add_member(&file, "d/", '5', "");
    add_end(&file);
    seed_shard(&file);
}
