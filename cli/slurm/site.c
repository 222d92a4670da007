#include "slurm/site.h"

#include "paths.h"

#include "shardstage/system.h"
#include "shardstage/text.h"

#include <glob.h>
#include <string.h>
#include <strings.h>

enum { DEPTH_MAX = 8 };

struct reading {
    const char *dir;
    const char *except;
    struct stg_strings *out;
    bool included;
};

static void read_file(struct reading *reading, const char *path, int depth);

static void include(struct reading *reading, const char *name, int depth)
{
    STG_AUTO_FREE char *pattern = cli_path_join(reading->dir, name);
    if (strcmp(strrchr(pattern, '/') + 1, reading->except) == 0) {
        reading->included = true;
        return;
    }
    glob_t found;
    if (depth == DEPTH_MAX || glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (strcmp(strrchr(found.gl_pathv[i], '/') + 1, reading->except) == 0)
            reading->included = true;
        else
            read_file(reading, found.gl_pathv[i], depth + 1);
    }
    globfree(&found);
}

/* A line may hold several settings, with spaces around '=' and quotes around a value. */
static void read_settings(const char *line, struct stg_strings *out)
{
    while (*(line += strspn(line, " \t"))) {
        int key_length = (int)strcspn(line, " \t=");
        const char *value = line + key_length + strspn(line + key_length, " \t");
        if (*value++ != '=')
            return;
        value += strspn(value, " \t");
        bool quoted = *value == '"';
        value += quoted;
        int length = (int)strcspn(value, quoted ? "\"" : " \t");
        STG_AUTO_FREE char *setting = stg_format("%.*s=%.*s", key_length, line, length, value);
        stg_strings_add(out, setting);
        line = value + length + (value[length] == '"');
    }
}

static void read_file(struct reading *reading, const char *path, int depth)
{
    STG_AUTO_FREE char *text = NULL;
    struct stg_error ignored;
    if (stg_read_file(path, 64 * STG_MIB, &text, NULL, &ignored) < 0)
        return;
    for (char *join = text; (join = strstr(join, "\\\n"));)
        memmove(join, join + 2, strlen(join + 2) + 1);
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "#")] = '\0';
        line = stg_trim(line);
        if (strncasecmp(line, "include", 7) == 0 && (line[7] == ' ' || line[7] == '\t'))
            include(reading, stg_trim(line + 7), depth);
        else
            read_settings(line, reading->out);
    }
}

bool cli_site_read(const char *dir, const char *name, const char *except, struct stg_strings *out)
{
    struct reading reading = { dir, except, out, false };
    STG_AUTO_FREE char *path = cli_path_join(dir, name);
    read_file(&reading, path, 0);
    return reading.included;
}

const char *cli_site_get(const struct stg_strings *settings, const char *key)
{
    size_t length = strlen(key);
    for (size_t i = settings->count; i-- > 0;)
        if (strncasecmp(settings->items[i], key, length) == 0 && settings->items[i][length] == '=')
            return settings->items[i] + length + 1;
    return NULL;
}

bool cli_site_lists(const char *list, const char *item)
{
    STG_AUTO_FREE char *copy = stg_copy(list ? list : "");
    for (char *rest = copy; rest;)
        if (strcasecmp(strsep(&rest, ","), item) == 0)
            return true;
    return false;
}
