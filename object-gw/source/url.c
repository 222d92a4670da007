#include "source/url.h"

#include "s3/address.h"
#include "shardstage/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define FORMS "write s3://bucket/prefix/, file:///path or an absolute path"

static bool is_dots(const char *name, size_t size)
{
    return (size == 1 || size == 2) && strncmp(name, "..", size) == 0;
}

/* In place. A path that ended in a folder's own name, such as "/.", ends in '/'. */
static void normalise(char *path)
{
    size_t kept = 1;
    for (const char *name = path + 1; *name;) {
        size_t size = strcspn(name, "/"), with_slash = size + (name[size] == '/');
        if (size == 2 && is_dots(name, size) && kept > 1)
            kept = stg_gw_folder_size(path, kept - 1);
        if (size > 0 && !is_dots(name, size)) {
            memmove(path + kept, name, with_slash);
            kept += with_slash;
        }
        name += with_slash;
    }
    path[kept] = '\0';
}

static bool has_scheme(const char *text, size_t size, const char *scheme)
{
    return size >= strlen(scheme) && strncasecmp(text, scheme, strlen(scheme)) == 0;
}

static int finish_s3(char *url, struct stg_error *err)
{
    size_t size = stg_s3_bucket_size(url), end = strlen(STG_S3_SCHEME) + size;
    if (size == 0)
        return stg_fail(err, EINVAL, "write s3://bucket/prefix/, with any pattern after the bucket",
                        "%.300s does not name a valid bucket", url);
    if (!url[end])
        memcpy(url + end, "/", 2);
    return 0;
}

int stg_gw_url_parse(const char *text, size_t size, struct stg_gw_url *out, struct stg_error *err)
{
    int shown = (int)STG_MIN(size, 200U);
    bool s3 = has_scheme(text, size, STG_S3_SCHEME);
    const char *scheme = s3 ? STG_S3_SCHEME : STG_FILE_SCHEME;
    size_t given = has_scheme(text, size, scheme) ? strlen(scheme) : 0;
    if (!s3 && (size == given || text[given] != '/'))
        return stg_fail(err, EINVAL, FORMS, "'%.*s' is not an S3 URL or an absolute path", shown,
                        text);
    if (size - given >= STG_URL_MAX - strlen(scheme))
        return stg_fail(err, E2BIG, NULL, "the URL that begins %.*s is too long", shown, text);
    char *rest = stpcpy(out->text, scheme);
    memcpy(rest, text + given, size - given);
    rest[size - given] = '\0';
    if (s3)
        return finish_s3(out->text, err);
    normalise(rest);
    return 0;
}

size_t stg_gw_url_origin_size(const char *url)
{
    return stg_starts_with(url, STG_S3_SCHEME) ? (size_t)(stg_s3_key(url) - url)
                                               : strlen(STG_FILE_SCHEME "/");
}

size_t stg_gw_folder_size(const char *text, size_t limit)
{
    const char *slash = memrchr(text, '/', limit);
    return slash ? (size_t)(slash - text) + 1 : 0;
}

size_t stg_gw_shared_size(const char *a, const char *b, size_t limit)
{
    size_t size = 0;
    while (size < limit && a[size] && a[size] == b[size])
        size++;
    return size;
}

bool stg_gw_is_folder(const char *url)
{
    return *url && url[strlen(url) - 1] == '/';
}

static const char *next_component(const char *name)
{
    name = strchrnul(name, '/');
    return *name ? name + 1 : name;
}

bool stg_gw_has_dots(const char *path)
{
    for (const char *name = path; *name; name = next_component(name))
        if (is_dots(name, strcspn(name, "/")))
            return true;
    return false;
}

const char *stg_gw_path_problem(const char *path)
{
    if (stg_gw_has_dots(path))
        return "it has a '.' or '..' component, which cannot be a file name";
    for (const char *name = path; *name; name = next_component(name)) {
        size_t size = strcspn(name, "/");
        if (size == 0)
            return "it has an empty component ('//'), which cannot be a file name";
        if (size > NAME_MAX)
            return "it has a component longer than the 255 bytes of a file name";
    }
    return strlen(path) < PATH_MAX ? NULL : "its path is too long";
}
