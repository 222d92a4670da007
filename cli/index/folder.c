#include "index/folder.h"

#include "paths.h"

#include "shardstage/system.h"

#include <errno.h>
#include <sys/stat.h>

#define REMEDY "give --out a folder that you can write to, outside the dataset"

int cli_folder_open(struct cli_folder *folder, const char *path, struct stg_error *err)
{
    folder->path = cli_path_resolve(path, err);
    if (!folder->path)
        return -err->code;
    if (stg_make_dirs(folder->path, 0755, err) < 0)
        return stg_error_advise(err, REMEDY);
    STG_AUTO_FREE char *draft = stg_format("%s/.shardstage-XXXXXX", folder->path);
    if (!mkdtemp(draft))
        return stg_fail(err, errno, REMEDY, "cannot write in %s: %m", folder->path);
    folder->draft = STG_TAKE(draft);
    return 0;
}

void cli_folder_clear(struct cli_folder *folder)
{
    struct stg_error ignored;
    if (folder->draft)
        stg_remove_tree(folder->draft, &ignored);
    free(folder->draft);
    free(folder->path);
    stg_strings_clear(&folder->names);
}

static int make_way(const char *root, const char *name, char **path, struct stg_error *err)
{
    *path = stg_format("%s/%s", root, name);
    STG_AUTO_FREE char *parent = cli_path_parent(*path);
    return stg_make_dirs(parent, 0755, err);
}

int cli_folder_reserve(struct cli_folder *folder, const char *name, char **path,
                       struct stg_error *err)
{
    stg_strings_add(&folder->names, name);
    return make_way(folder->draft, name, path, err);
}

static bool copy(FILE *from, FILE *to)
{
    char buffer[64 << 10];
    if (ferror(from) || fseek(from, 0, SEEK_SET) < 0)
        return false;
    while (!feof(from) && !ferror(from) && !ferror(to))
        fwrite(buffer, 1, fread(buffer, 1, sizeof buffer, from), to);
    return !ferror(from);
}

int cli_folder_write(struct cli_folder *folder, const char *name, const char *head, FILE *body,
                     struct stg_error *err)
{
    STG_AUTO_FREE char *path = NULL;
    if (cli_folder_reserve(folder, name, &path, err) < 0)
        return -err->code;
    FILE *file = fopen(path, "wxe");
    bool written = file && fputs(head, file) >= 0 && (!body || copy(body, file)) && !ferror(file);
    if (!file || fclose(file) != 0 || !written)
        return stg_fail(err, errno, NULL, "cannot write %s/%s: %m", folder->path, name);
    return 0;
}

bool cli_folder_has(const struct cli_folder *folder, const char *name)
{
    STG_AUTO_FREE char *path = stg_format("%s/%s", folder->path, name);
    struct stat status;
    return lstat(path, &status) == 0;
}

int cli_folder_publish(struct cli_folder *folder, struct stg_error *err)
{
    for (size_t i = 0; i < folder->names.count; i++) {
        STG_AUTO_FREE char *from = stg_format("%s/%s", folder->draft, folder->names.items[i]);
        STG_AUTO_FREE char *to = NULL;
        if (make_way(folder->path, folder->names.items[i], &to, err) < 0)
            return -err->code;
        if (rename(from, to) < 0)
            return stg_fail(err, errno, NULL, "cannot write %s: %m", to);
    }
    return 0;
}
