/* upload-probe - makes one change to a store, with no daemon in between.
 *
 *   upload-probe CONFIG file|text|link|copy|delete|abort|readlink URL [KEY=VALUE]...
 *
 * It uses the store named "default". The keys are the text fields of struct stg_upload, and
 *   force=1   from=FILE|TEXT|URL   etag= size= (of the object to copy or read)   rate=BYTES
 *   then=change|cancel|suspend|die   after=BYTES (sent)
 * It prints "NAME VALUE" lines: begun, etag, target, error, unfinished, sent, peak_kib. */
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "shardstage/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct probe {
    char **options;
    uint64_t sent;
    int64_t started_ms;
    _Atomic bool cancelled, suspended;
};

static const char *option(const struct probe *probe, const char *name)
{
    for (char **each = probe->options; *each; each++)
        if (stg_starts_with(*each, name) && (*each)[strlen(name)] == '=')
            return *each + strlen(name) + 1;
    return NULL;
}

static uint64_t number(const struct probe *probe, const char *name)
{
    const char *text = option(probe, name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static bool is_due(const struct probe *probe, const char *event)
{
    const char *then = option(probe, "then");
    return then && strcmp(then, event) == 0 && probe->sent >= number(probe, "after");
}

static int on_begun(void *context, const char *upload_id, struct stg_error *err)
{
    (void)context, (void)err;
    printf("begun %s\n", upload_id);
    return fflush(stdout);
}

static bool on_unchanged(void *context)
{
    return !is_due(context, "change");
}

static int64_t on_sent(void *context, size_t bytes)
{
    struct probe *probe = context;
    uint64_t rate = number(probe, "rate");
    probe->sent += bytes;
    probe->cancelled = is_due(probe, "cancel");
    probe->suspended = is_due(probe, "suspend");
    if (is_due(probe, "die"))
        (void)raise(SIGKILL);
    return rate ? probe->started_ms + (int64_t)(probe->sent * 1000 / rate) - stg_now_ms() : 0;
}

static int send_file(struct stg_uploader *uploader, const struct stg_upload *upload,
                     struct stg_upload_result *result, struct stg_error *err)
{
    struct stat status;
    const char *path = option(upload->context, "from");
    STG_AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || fstat(fd, &status) < 0)
        return stg_fail(err, EINVAL, NULL, "from= names no file");
    uint64_t size = STG_MAX((uint64_t)status.st_size, number(upload->context, "size"));
    return stg_upload_file(uploader, upload, fd, size, result, err);
}

static int act(struct stg_uploader *uploader, const char *verb, const struct stg_upload *upload,
               struct stg_upload_result *result, struct stg_error *err)
{
    const struct probe *probe = upload->context;
    const char *from = option(probe, "from");
    const struct stg_object object = { .store = upload->store,
                                       .url = from ? from : upload->url,
                                       .etag = option(probe, "etag"),
                                       .size = number(probe, "size") };
    if (strcmp(verb, "file") == 0)
        return send_file(uploader, upload, result, err);
    if (strcmp(verb, "text") == 0 || strcmp(verb, "link") == 0)
        return stg_upload_text(uploader, upload, from, verb[0] == 'l', result, err);
    if (strcmp(verb, "copy") == 0)
        return stg_upload_copy(uploader, upload, &object, result, err);
    if (strcmp(verb, "delete") == 0)
        return stg_upload_delete(uploader, upload, err);
    if (strcmp(verb, "abort") == 0)
        return stg_upload_abort(uploader, upload, err);
    STG_AUTO_FREE char *target = NULL;
    int rc = stg_upload_read_link(uploader, &object, &target, err);
    if (target)
        printf("target %s\n", target);
    return rc;
}

static void print_peak(void)
{
    STG_AUTO_FREE char *status = NULL;
    size_t size;
    struct stg_error ignored;
    stg_read_file("/proc/self/status", STG_MIB, &status, &size, &ignored);
    const char *line = status ? strstr(status, "VmHWM:") : NULL;
    if (line)
        printf("peak_kib %llu\n", strtoull(line + strlen("VmHWM:"), NULL, 10));
}

static int run(char **argv, struct stg_error *err)
{
    struct probe probe = { .options = argv + 4, .started_ms = stg_now_ms() };
    const struct stg_upload upload = { .store = "default",
                                       .url = argv[3],
                                       .token = option(&probe, "token"),
                                       .expect = option(&probe, "expect"),
                                       .force = number(&probe, "force"),
                                       .author = option(&probe, "author"),
                                       .resume = option(&probe, "resume"),
                                       .cancelled = &probe.cancelled,
                                       .suspended = &probe.suspended,
                                       .begun = on_begun,
                                       .unchanged = on_unchanged,
                                       .sent = on_sent,
                                       .context = &probe };
    STG_AUTO(stg_config_releasep) struct stg_config *config = NULL;
    int rc = stg_config_load(&(struct stg_config_request){ .path = argv[1] }, &config, err);
    if (rc < 0)
        return rc;
    struct stg_upload_result result = { 0 };
    struct stg_uploader *uploader = NULL;
    struct stg_stores *stores = stg_stores_new(config);
    rc = stg_uploader_new(stores, &uploader, err);
    if (rc == 0)
        rc = act(uploader, argv[2], &upload, &result, err);
    stg_uploader_free(uploader);
    stg_stores_free(stores);
    printf("%s %s\n", rc < 0 ? "error" : "etag", rc < 0 ? stg_errno_name(-rc) : result.etag);
    printf("unfinished %d\nsent %" PRIu64 "\n", result.unfinished, probe.sent);
    print_peak();
    return rc;
}

int main(int argc, char **argv)
{
    struct stg_error err;
    if (argc < 4)
        stg_error_set(&err, EINVAL, NULL, "usage: upload-probe CONFIG VERB URL [KEY=VALUE]...");
    else if (run(argv, &err) == 0)
        return 0;
    stg_error_print("upload-probe", &err);
    return stg_exit_status(err.code);
}
