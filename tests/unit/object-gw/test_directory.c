/* Directory stores: what a listing may reach, and fetching exactly what was listed.
 *
 * The store's root is ^/root, and the caller may use ^/root/mine. */
#include "../lib/check.h"

#include "directory/files.h"
#include "directory/resolve.h"

#include <fcntl.h>

#define MINE "file://^/root/mine/"
#define AUTO_SEEN STG_AUTO(clear_seen) struct seen

struct seen {
    struct stg_strings lines; /* "PATH" or "KEY: REASON" */
    char url[STG_URL_MAX + 1], etag[STG_ETAG_MAX + 1];
    struct stg_object last;
    _Atomic bool cancelled;
};

static void clear_seen(struct seen *seen)
{
    stg_strings_clear(&seen->lines);
}

static int on_found(void *context, const struct stg_listed *entry, struct stg_error *err)
{
    struct seen *seen = context;
    (void)err;
    stg_strings_add(&seen->lines, entry->path);
    snprintf(seen->url, sizeof seen->url, "%s", entry->url);
    snprintf(seen->etag, sizeof seen->etag, "%s", entry->etag);
    seen->last = (struct stg_object){
        .store = "s", .url = seen->url, .etag = seen->etag, .size = entry->size
    };
    return 0;
}

static int on_skipped(void *context, const char *key, const char *reason, struct stg_error *err)
{
    STG_AUTO_FREE char *line = stg_format("%s: %s", strrchr(key, '/') + 1, reason);
    (void)err;
    stg_strings_add(&((struct seen *)context)->lines, line);
    return 0;
}

static struct stg_stores *open_stores(void)
{
    STG_AUTO(stg_config_releasep)
    struct stg_config *config = config_of("[store s]\nroot = ^/root", "");
    return stg_stores_new(config);
}

/* A text with a line break is a list. */
static int list(const char *text, const char *confine, struct seen *seen, struct stg_error *err)
{
    STG_AUTO_FREE char *spelt = stg_copy(here(text));
    STG_AUTO(stg_source_freep) struct stg_source *source = NULL;
    int rc = strchr(spelt, '\n') ? stg_source_parse_list("@f", spelt, strlen(spelt), &source, err)
                                 : stg_source_parse(spelt, &source, err);
    struct stg_stores *stores = open_stores();
    const struct stg_listing listing = {
        "s", confine ? here(confine) : NULL, on_found, on_skipped, &seen->cancelled, seen
    };
    if (rc == 0)
        rc = stg_source_list(source, stores, &listing, err);
    stg_stores_free(stores);
    return rc;
}

static void assert_seen(const struct seen *seen, const char *const *starts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t matches = 0;
        for (size_t line = 0; line < seen->lines.count; line++)
            matches += stg_starts_with(seen->lines.items[line], starts[i]);
        if (matches != 1)
            stop_test("\"%s\" was seen %zu times", starts[i], matches);
    }
    assert_int_equal(seen->lines.count, count);
}

static void put_link(const char *path, const char *target)
{
    assert_int_equal(symlink(here(target), here(path)), 0);
}

static void plant(void)
{
    put_file("^/root/mine/d/file", "0123456789");
    put_file("^/root/mine2/secret", "secret");
    put_file("^/root2/secret", "secret");
}

TEST(links_within_bounds_are_followed_and_the_rest_is_skipped)
{
    static const char *const expected[] = {
        "d/file",
        "relative",
        "absolute",
        "folder/file",
        "empty/",
        "neighbour: it leads outside",
        "abroad: it leads outside",
        "dangling: it is a symbolic link to nothing",
        "loop: it is a loop",
        "self: it is a link back",
        "pipe: it is a device",
    };
    AUTO_SEEN seen = { 0 };
    struct stg_error err;
    plant();
    put_link("^/root/mine/relative", "../mine/d/file");
    put_link("^/root/mine/absolute", "^/root/mine/relative");
    put_link("^/root/mine/folder", "d/");
    put_link("^/root/mine/neighbour", "../mine2/secret");
    put_link("^/root/mine/abroad", "^/root2");
    put_link("^/root/mine/dangling", "gone");
    put_link("^/root/mine/loop", "loop");
    put_link("^/root/mine/self", ".");
    assert_int_equal(mkfifo(here("^/root/mine/pipe"), 0600), 0);
    assert_int_equal(mkdir(here("^/root/mine/empty"), 0700), 0);
    assert_ok(list("^/root/mine", MINE, &seen, &err));
    assert_seen(&seen, expected, STG_COUNT(expected));
}

TEST(no_form_of_source_leaves_its_bounds_or_tells_what_is_beyond)
{
    static const char *const sources[] = {
        "^/root/mine2",
        "^/root/absent",
        "^/root/mine/../mine2/",
        "^/root/mine/out",
        "^/root/mine/out/",
        "^/root/mine/out/secret",
        "^/root/mine/out/absent",
        "^/root/mine/out/secret/x",
        "^/root/mine/out/*",
        "^/root/mine/out/absent/*",
        "^/root/mine/out/set@2",
        "^/root/mine/{d/file,out/secret}",
        "^/root/mine/{d/file,out/absent}",
        "^/root/mine/{d,out}/",
        "^/root/mine/d/file\n^/root/mine/out/secret",
        "^/root/mine/d/file\n^/root/mine2/secret",
        "^/root/mine/to_absent",
        "^/root/mine/round_trip",
        "^/root/mine/round_trip_absent",
    };
    plant();
    put_link("^/root/mine/out", "../mine2");
    put_link("^/root/mine/to_absent", "../mine2/absent");
    put_link("^/root/mine/round_trip", "^/root/mine2/../mine/d/file");
    put_link("^/root/mine/round_trip_absent", "^/root/absent/../mine/d/file");
    EACH (it, sources) {
        AUTO_SEEN seen = { 0 };
        struct stg_error err;
        assert_fails(list(*it, MINE, &seen, &err), EACCES, "leads outside");
        assert_null(strstr(seen.url, "secret"));
    }
}

TEST(without_a_rule_the_root_is_the_bound)
{
    AUTO_SEEN seen = { 0 };
    struct stg_error err;
    plant();
    put_link("^/root/mine/neighbour", "../mine2/secret");
    put_link("^/root/mine/abroad", "^/root2");
    assert_fails(list("^/root2/", NULL, &seen, &err), EACCES, "leads outside");
    assert_fails(list("^/root/mine/abroad/secret", NULL, &seen, &err), EACCES, "leads outside");
    assert_fails(list("^/root/absent", NULL, &seen, &err), ENOENT, "no such file or folder");
    assert_ok(list("^/root/mine/neighbour", NULL, &seen, &err));
    assert_string_equal(seen.url, here("file://^/root/mine2/secret"));
    seen.cancelled = true;
    assert_fails(list("^/root/", NULL, &seen, &err), ECANCELED, "cancelled");
}

static void draw_path(uint64_t *seed, char *out)
{
    static const char *const names[] = {
        "d", "d", "file", "..", ".", "0", "1", "2", "3", "absent"
    };
    for (uint64_t left = 1 + draw(seed) % 3; left > 0; left--)
        out = stpcpy(stpcpy(out, names[draw(seed) % STG_COUNT(names)]), left > 1 ? "/" : "");
}

TEST(within_bounds_links_resolve_as_the_kernel_resolves_them)
{
    const struct stg_dir_bounds everything = { .root = "/" };
    uint64_t seed = 1;
    put_file("^/1/2/3/d/file", "");
    put_file("^/1/2/3/file", "");
    for (int i = 0; i < 5000; i++) {
        char text[32];
        STG_AUTO_FREE char *link = stg_format("%s/1/2/3/%s%d", scratch, i & 4 ? "d/" : "", i % 4);
        draw_path(&seed, text);
        unlink(link);
        put_link(link, text);
        draw_path(&seed, text);
        STG_AUTO_FREE char *path = stg_format("%s/1/2/3/%s", scratch, text);
        STG_AUTO_FREE char *expected = realpath(path, NULL);
        int code = expected ? 0 : errno;
        char *real = NULL;
        assert_int_equal(stg_dir_resolve(&everything, path, &real), -code);
        assert_made(real, expected ? expected : "(NULL)");
    }
}

TEST(both_ways_of_opening_refuse_every_link)
{
    int (*const ways[])(const char *, int) = { stg_dir_open, stg_dir_open_stepwise };
    plant();
    put_link("^/root/mine/folder", "d");
    put_link("^/root/mine/link", "d/file");
    EACH (it, ways) {
        STG_AUTO_CLOSE int fd = (*it)(here("^/root/mine/d/file"), O_RDONLY);
        assert_true(fd >= 0);
        assert_int_equal((*it)(here("^/root/mine/folder/file"), O_RDONLY), -ELOOP);
        assert_int_equal((*it)(here("^/root/mine/link"), O_RDONLY), -ELOOP);
        assert_int_equal((*it)(here("^/root/mine/link"), O_PATH), -ELOOP);
        assert_int_equal((*it)(here("^/root/mine/../mine2/secret"), O_RDONLY), -EINVAL);
    }
}

struct piece {
    struct stg_fetch fetch;
    unsigned calls;
    struct stg_error error;
};

static void on_done(struct stg_fetch *fetch, const struct stg_error *error)
{
    struct piece *piece = fetch->context;
    piece->calls++;
    if (error)
        piece->error = *error;
}

static void start(struct stg_fetcher *fetcher, struct piece *piece, const struct stg_object *object,
                  uint64_t offset, size_t length, void *buffer)
{
    *piece = (struct piece){ .fetch = { object, offset, length, buffer, NULL, on_done, piece } };
    stg_fetcher_start(fetcher, &piece->fetch);
}

static int fetch_four(const struct stg_object *object, char *out, struct stg_error *err)
{
    struct stg_stores *stores = open_stores();
    struct stg_fetcher *fetcher = NULL;
    struct piece piece;
    assert_int_equal(stg_fetcher_new(stores, &fetcher, err), 0);
    start(fetcher, &piece, object, 2, 4, out);
    while (piece.calls == 0)
        stg_fetcher_poll(fetcher, -1, -1);
    stg_fetcher_free(fetcher);
    stg_stores_free(stores);
    *err = piece.error;
    return -err->code;
}

TEST(a_file_that_is_not_as_listed_is_never_read)
{
    AUTO_SEEN seen = { 0 };
    struct stg_error err;
    char bytes[5] = "";
    plant();
    assert_ok(list("^/root/mine/", MINE, &seen, &err));
    assert_ok(fetch_four(&seen.last, bytes, &err));
    const struct timespec times[] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
    put_file("^/root/mine/d/file", "abcdefghij");
    assert_int_equal(utimensat(AT_FDCWD, here("^/root/mine/d/file"), times, 0), 0);
    assert_fails(fetch_four(&seen.last, bytes, &err), ESTALE, "changed or replaced");
    assert_int_equal(unlink(here("^/root/mine/d/file")), 0);
    assert_fails(fetch_four(&seen.last, bytes, &err), ESTALE, "deleted");
    assert_int_equal(mkfifo(here("^/root/mine/d/file"), 0600), 0);
    assert_fails(fetch_four(&seen.last, bytes, &err), ESTALE, "changed or replaced");
    assert_int_equal(rename(here("^/root"), here("^/unmounted")), 0);
    assert_fails(fetch_four(&seen.last, bytes, &err), EHOSTUNREACH, "is not there");
    assert_string_equal(bytes, "2345");
}

TEST(a_link_made_after_the_listing_is_not_followed)
{
    AUTO_SEEN seen = { 0 };
    struct stg_error err;
    char bytes[5] = "";
    plant();
    assert_ok(list("^/root/mine/", MINE, &seen, &err));
    /* The file keeps its size and time, so only the link can give it away. */
    assert_int_equal(rename(here("^/root/mine/d"), here("^/root2/d")), 0);
    put_link("^/root/mine/d", "^/root2/d");
    assert_fails(fetch_four(&seen.last, bytes, &err), ESTALE, "replaced by a link");
    seen.last.url = here("file://^/root2/d/file");
    assert_fails(fetch_four(&seen.last, bytes, &err), EACCES, "outside the store's root");
    seen.last.url = here("file://^/root/../root2/d/file");
    assert_fails(fetch_four(&seen.last, bytes, &err), EIO, "cannot read");
    assert_string_equal(bytes, "");
}

TEST(a_root_may_itself_be_a_link)
{
    AUTO_SEEN seen = { 0 };
    struct stg_error err;
    char bytes[5] = "";
    put_file("^/disk/mine/file", "0123456789");
    put_link("^/root", "disk");
    assert_ok(list("^/root/mine/", MINE, &seen, &err));
    assert_ok(fetch_four(&seen.last, bytes, &err));
    assert_string_equal(bytes, "2345");
}

/* There are more fetches than may run at once, so cancelling meets them at every stage. */
TEST(each_fetch_ends_once_with_its_bytes_or_as_cancelled)
{
    enum { PIECES = 600, FILE_BYTES = 700000 };
    static uint8_t data[FILE_BYTES];
    static struct piece pieces[PIECES];
    AUTO_SEEN seen = { 0 };
    struct stg_error err;
    struct stg_fetcher *fetcher = NULL;
    uint64_t seed = 2;
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)draw(&seed);
    plant();
    assert_ok(stg_write_file(here("^/root/big"), data, sizeof data, 0600, &err));
    assert_ok(list("^/root/big", NULL, &seen, &err));
    struct stg_stores *stores = open_stores();
    assert_ok(stg_fetcher_new(stores, &fetcher, &err));
    for (size_t i = 0; i < PIECES; i++) {
        size_t length = 1 + draw(&seed) % (i % 20 ? 5000 : FILE_BYTES);
        uint64_t offset = draw(&seed) % (FILE_BYTES - length + 1);
        start(fetcher, &pieces[i], &seen.last, offset, length, stg_alloc(length, 1));
    }
    stg_fetcher_cancel(fetcher, &pieces[1].fetch);
    while (pieces[0].calls == 0) {
        stg_fetcher_poll(fetcher, -1, 0);
        stg_fetcher_cancel(fetcher, &pieces[1 + draw(&seed) % (PIECES - 1)].fetch);
    }
    stg_fetcher_free(fetcher);
    stg_stores_free(stores);
    assert_int_equal(pieces[0].error.code, 0);
    assert_int_equal(pieces[1].error.code, ECANCELED);
    EACH (it, pieces) {
        assert_int_equal(it->calls, 1);
        if (it->error.code == 0)
            assert_memory_equal(it->fetch.buffer, data + it->fetch.offset, it->fetch.length);
        else
            assert_int_equal(it->error.code, ECANCELED);
        free(it->fetch.buffer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(links_within_bounds_are_followed_and_the_rest_is_skipped),
        scratch_test(no_form_of_source_leaves_its_bounds_or_tells_what_is_beyond),
        scratch_test(without_a_rule_the_root_is_the_bound),
        scratch_test(within_bounds_links_resolve_as_the_kernel_resolves_them),
        scratch_test(both_ways_of_opening_refuse_every_link),
        scratch_test(a_file_that_is_not_as_listed_is_never_read),
        scratch_test(a_link_made_after_the_listing_is_not_followed),
        scratch_test(a_root_may_itself_be_a_link),
        scratch_test(each_fetch_ends_once_with_its_bytes_or_as_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
