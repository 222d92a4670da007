/* store-probe - lists a source, and optionally copies it out, with no daemon in between.
 *
 *   store-probe CONFIG SOURCE|@FILE [DIR]
 *
 * It uses the store named "default" and prints one line for each entry, percent-encoded:
 * "found PATH SIZE" or "skipped KEY REASON". With DIR, the Nth file found is copied to DIR/N. */
#include "shardstage/source.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define FETCHES_MAX 16

struct probe {
    struct stg_fetcher *fetcher; /* NULL when only listing */
    const char *dir;
    uint64_t files;
    unsigned running;
    struct stg_error error; /* of the first fetch that failed */
};

struct piece {
    struct stg_fetch fetch;
    struct stg_object object;
    struct probe *probe;
    char *url, *etag, *path;
};

static void save(const struct piece *piece, struct stg_error *err)
{
    const struct stg_fetch *fetch = &piece->fetch;
    STG_AUTO_CLOSE int fd = open(piece->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    int rc = fd < 0 ? -errno : stg_pwrite_all(fd, fetch->buffer, fetch->length, fetch->offset);
    if (rc < 0)
        stg_error_set(err, -rc, NULL, "cannot write %s: %m", piece->path);
}

static void on_done(struct stg_fetch *fetch, const struct stg_error *error)
{
    struct piece *piece = fetch->context;
    struct probe *probe = piece->probe;
    if (!probe->error.code && error)
        probe->error = *error;
    else if (!probe->error.code)
        save(piece, &probe->error);
    probe->running--;
    free(fetch->buffer);
    free(piece->url);
    free(piece->etag);
    free(piece->path);
    free(piece);
}

static int wait_for_fetches(struct probe *probe, unsigned at_most, struct stg_error *err)
{
    while (probe->running > at_most && !probe->error.code)
        stg_fetcher_poll(probe->fetcher, -1, 1000);
    if (probe->error.code)
        *err = probe->error;
    return -probe->error.code;
}

static void start_piece(struct probe *probe, const struct stg_listed *entry, uint64_t offset)
{
    struct piece *piece = stg_alloc(1, sizeof *piece);
    size_t length = STG_MIN(entry->size - offset, STG_STRIPE_DEFAULT);
    piece->probe = probe;
    piece->url = stg_copy(entry->url);
    piece->etag = stg_copy(entry->etag);
    piece->path = stg_format("%s/%" PRIu64, probe->dir, probe->files);
    piece->object = (struct stg_object){
        .store = "default", .url = piece->url, .etag = piece->etag, .size = entry->size
    };
    piece->fetch = (struct stg_fetch){ .object = &piece->object,
                                       .offset = offset,
                                       .length = length,
                                       .buffer = stg_resize(NULL, length, 1),
                                       .done = on_done,
                                       .context = piece };
    probe->running++;
    stg_fetcher_start(probe->fetcher, &piece->fetch);
}

static int on_found(void *context, const struct stg_listed *entry, struct stg_error *err)
{
    struct probe *probe = context;
    STG_AUTO_FREE char *path = stg_percent_encode(entry->path, "/");
    printf("found %s %" PRIu64 "\n", path, entry->size);
    for (uint64_t at = 0; probe->fetcher && at < entry->size; at += STG_STRIPE_DEFAULT) {
        int rc = wait_for_fetches(probe, FETCHES_MAX - 1, err);
        if (rc < 0)
            return rc;
        start_piece(probe, entry, at);
    }
    probe->files++;
    return 0;
}

static int on_skipped(void *context, const char *key, const char *reason, struct stg_error *err)
{
    STG_AUTO_FREE char *encoded = stg_percent_encode(key, "/");
    (void)context, (void)err;
    printf("skipped %s %s\n", encoded, reason);
    return 0;
}

static int survey(const struct stg_config *config, const struct stg_source *source, const char *dir,
                  struct stg_error *err)
{
    struct probe probe = { .dir = dir };
    const struct stg_listing listing = {
        .store = "default", .found = on_found, .skipped = on_skipped, .context = &probe
    };
    struct stg_stores *stores = stg_stores_new(config);
    int rc = dir ? stg_fetcher_new(stores, &probe.fetcher, err) : 0;
    if (rc == 0)
        rc = stg_source_list(source, stores, &listing, err);
    if (rc == 0)
        rc = wait_for_fetches(&probe, 0, err);
    stg_fetcher_free(probe.fetcher);
    stg_stores_free(stores);
    return rc;
}

static int run(const char *config_path, const char *text, const char *dir, struct stg_error *err)
{
    STG_AUTO(stg_config_releasep) struct stg_config *config = NULL;
    STG_AUTO_FREE char *list = NULL;
    STG_AUTO(stg_source_freep) struct stg_source *source = NULL;
    size_t size = 0;
    int rc = stg_config_load(&(struct stg_config_request){ .path = config_path }, &config, err);
    if (rc == 0 && text[0] == '@')
        rc = stg_read_file(text + 1, STG_LIST_BYTES_MAX, &list, &size, err);
    if (rc == 0)
        rc = list ? stg_source_parse_list(text, list, size, &source, err)
                  : stg_source_parse(text, &source, err);
    return rc < 0 ? rc : survey(config, source, dir, err);
}

int main(int argc, char **argv)
{
    struct stg_error err;
    if (argc != 3 && argc != 4)
        stg_error_set(&err, EINVAL, NULL, "usage: store-probe CONFIG SOURCE|@FILE [DIR]");
    else if (run(argv[1], argv[2], argv[3], &err) == 0)
        return 0;
    stg_error_print("store-probe", &err);
    return stg_exit_status(err.code);
}
