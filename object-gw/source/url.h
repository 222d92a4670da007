/* url.h - the one spelling of a store URL, and which keys can be shown as files. Pure functions. */
#pragma once

#include "backend.h"

struct stg_gw_url {
    char text[STG_URL_MAX + 1];
};

/* From "s3://...", "file:///..." or an absolute path. A file's path loses its ".", ".." and empty
 * components; a key stays as it is. A bucket alone gains its '/'. Fails with EINVAL or E2BIG. */
int stg_gw_url_parse(const char *text, size_t size, struct stg_gw_url *out, struct stg_error *err);

/* The length of "s3://bucket/" or "file:///" at the start of url. */
size_t stg_gw_url_origin_size(const char *url);

/* The length of text up to and including its last '/' before limit. */
size_t stg_gw_folder_size(const char *text, size_t limit);

/* How many of a's first limit bytes b shares. */
size_t stg_gw_shared_size(const char *a, const char *b, size_t limit);

bool stg_gw_is_folder(const char *url); /* it ends in '/' */
bool stg_gw_has_dots(const char *path); /* a "." or ".." component */

/* Why a path below a dataset's top cannot be shown, or NULL. */
const char *stg_gw_path_problem(const char *path);
