#include "shards/scan.h"

#include "output.h"

#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum { FIRST_BAR_MS = 500, BAR_MS = 100, FIRST_LINE_MS = 2000, LINE_MS = 15000 };

void cli_scan_clear(struct cli_scan *scan)
{
    free(scan->info_path);
    stg_shard_counts_free(scan->counts);
    cli_status_clear();
}

void cli_scan_advance(struct cli_scan *scan, uint64_t bytes)
{
    int64_t now_ms = stg_now_ms();
    scan->done_bytes += (int64_t)bytes;
    if (now_ms < scan->next_line_ms)
        return;
    bool terminal = cli_status_possible();
    cli_meter_update(&scan->meter, now_ms, scan->done_bytes, scan->total_bytes, false);
    if (scan->next_line_ms == 0) {
        scan->next_line_ms = now_ms + (terminal ? FIRST_BAR_MS : FIRST_LINE_MS);
        return;
    }
    STG_AUTO_FREE char *line =
        cli_meter_line(&scan->meter, scan->label, "", terminal ? cli_status_width() : 0);
    if (terminal)
        cli_status_show(line);
    else
        cli_note("%s", line);
    scan->next_line_ms = now_ms + (terminal ? BAR_MS : LINE_MS);
}

static void load_counts(struct cli_scan *scan, const char *path)
{
    const char *slash = strrchr(path, '/');
    STG_AUTO_FREE char *info_path =
        stg_format("%.*s" STG_SHARD_INFO_NAME, slash ? (int)(slash + 1 - path) : 0, path);
    if (scan->info_path && strcmp(scan->info_path, info_path) == 0)
        return;
    free(scan->info_path);
    scan->info_path = STG_TAKE(info_path);
    stg_shard_counts_free(STG_TAKE(scan->counts));
    STG_AUTO_FREE char *text = NULL;
    size_t size;
    struct stg_error err;
    int rc = stg_read_file(scan->info_path, STG_SHARD_INFO_MAX, &text, &size, &err);
    if (rc == 0)
        rc = stg_shard_counts_parse(text, size, &scan->counts, &err);
    if (rc < 0 && rc != -ENOENT)
        cli_warn("the counts in %s are not used: %s", scan->info_path, err.cause);
}

int cli_scan_file(struct cli_scan *scan, const char *path,
                  const struct stg_shard_observer *observer, struct stg_shard_result *out,
                  struct stg_error *err)
{
    cli_scan_advance(scan, 0);
    STG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return stg_fail(err, errno, NULL, "cannot open %s: %m", path);
    int rc = stg_shard_check_fd(fd, path, observer, out, err);
    if (rc < 0 || out->format != STG_SHARD_TFRECORD)
        return rc;
    load_counts(scan, path);
    uint64_t records;
    if (scan->counts && stg_shard_counts_find(scan->counts, path, &records))
        stg_shard_expect_records(out, records);
    return 0;
}
