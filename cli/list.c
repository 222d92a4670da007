#include "list.h"

#include "paths.h"

#include "shardstage/source.h"
#include "shardstage/system.h"

#include <openssl/sha.h>
#include <sys/stat.h>

/* JSON may write a byte as six, and a part must still fit in a request. */
#define PART_BYTES (STG_API_BODY_MAX / 8)

static bool is_utf8(const char *text)
{
    STG_AUTO_JSON json_t *string = json_string(text);
    return string != NULL;
}

static int copy_line(struct cli_list *list, char *line, FILE *out, struct stg_error *err)
{
    if (strlen(line) >= PART_BYTES / 2)
        return stg_fail(err, EINVAL, "write one URL or path a line", "the line is too long");
    STG_AUTO_FREE char *copy = stg_copy(line);
    const char *entry = stg_trim(copy);
    STG_AUTO_FREE char *absolute = NULL;
    if (entry[0] && entry[0] != '#' && entry[0] != '/' && !strstr(entry, "://")) {
        if (!list->base && !(list->base = cli_current_dir(err)))
            return -EIO;
        absolute = cli_path_join(list->base, entry);
    }
    if (!is_utf8(absolute ? absolute : line))
        return stg_fail(err, EINVAL, "name the folder, or use a pattern", "the line is not UTF-8");
    fprintf(out, "%s\n", absolute ? absolute : line);
    return 0;
}

static int copy_lines(struct cli_list *list, const char *file, char *text, struct stg_error *err)
{
    FILE *out = open_memstream(&list->text, &list->size);
    if (!out)
        return stg_fail(err, ENOMEM, NULL, "cannot read %s: %m", file);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (stg_starts_with(text, byte_order_mark))
        text += strlen(byte_order_mark);
    int rc = 0;
    for (size_t number = 1; rc == 0 && *text; number++)
        if (copy_line(list, stg_take_line(&text), out, err) < 0)
            rc = stg_error_wrap(err, "%s:%zu", file, number);
    bool lost = ferror(out);
    if ((fclose(out) != 0 || lost) && rc == 0)
        rc = stg_fail(err, ENOMEM, NULL, "cannot read %s: %m", file);
    return rc;
}

static char *label_for(const char *path, const struct cli_list *list)
{
    STG_AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;
    if (real && is_utf8(real) && stat(real, &status) == 0 && S_ISREG(status.st_mode))
        return stg_format("@%s", real);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];
    SHA256((const unsigned char *)list->text, list->size, digest);
    stg_hex_encode(digest, sizeof digest, hex);
    return stg_format("@sha256:%s", hex);
}

int cli_list_read(const char *file, struct cli_list *out, struct stg_error *err)
{
    const char *path = strcmp(file, "-") == 0 ? "/dev/stdin" : file;
    STG_AUTO_FREE char *text = NULL;
    size_t size = 0;
    int rc = stg_read_file(path, STG_LIST_BYTES_MAX, &text, &size, err);
    if (rc < 0)
        return rc;
    if (strlen(text) != size)
        return stg_fail(err, EINVAL, "save it as UTF-8 text, with one URL or path a line",
                        "%s:1: the file is UTF-16 or binary", path);
    rc = copy_lines(out, path, text, err);
    if (rc == 0)
        out->label = label_for(path, out);
    return rc;
}

void cli_list_clear(struct cli_list *list)
{
    free(list->label);
    free(list->text);
    free(list->base);
}

/* Parts end at the end of a line, so that none cuts a character in two. */
static size_t part_size(const char *text, size_t size)
{
    const char *end = size > PART_BYTES ? memrchr(text, '\n', PART_BYTES) : NULL;
    return end ? (size_t)(end + 1 - text) : size;
}

int cli_list_upload(struct cli *cli, const struct cli_list *list, json_t *body,
                    struct stg_error *err)
{
    size_t sent = 0;
    do {
        size_t size = part_size(list->text + sent, list->size - sent);
        STG_AUTO_JSON json_t *part = json_pack("{s:s%, s:O*}", "text", list->text + sent, size,
                                               "list", json_object_get(body, "list"));
        STG_AUTO_JSON json_t *reply = NULL;
        struct cli_request request = { .method = "POST", .path = "/v1/lists", .body = part };
        int rc = cli_call(cli, &request, &reply, err);
        if (rc < 0)
            return rc;
        json_object_set(body, "list", json_object_get(reply, "list"));
        sent += size;
    } while (sent < list->size);
    return 0;
}
