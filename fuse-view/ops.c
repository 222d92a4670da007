/* The table of requests, and the terms agreed with the kernel.
 *
 * The mount is read-only, so the kernel answers every change with EROFS, for root too. */
#include "passthrough.h"
#include "view.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/vfs.h>

/* Reads are answered from other threads, so many can wait without holding one each. A low limit
 * would let one slow store block the read-ahead of every other file. */
#define BACKGROUND_REQUESTS 1024

static const struct {
    uint32_t feature;
    bool wanted;
} features[] = {
    { FUSE_CAP_POSIX_ACL, true },
    { FUSE_CAP_PARALLEL_DIROPS, true },
    /* Attributes with every name would have the kernel build an inode for each. */
    { FUSE_CAP_READDIRPLUS_AUTO, true },
    { FUSE_CAP_AUTO_INVAL_DATA, false }, /* contents never change */
    { FUSE_CAP_SPLICE_READ, false },
};

static bool cache_is_stacked(const struct stg_drive_list *drives)
{
    for (size_t i = 0; i < drives->count; i++) {
        struct statfs status;
        if (statfs(drives->items[i].path, &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC)
            return true;
    }
    return false;
}

static void init(void *userdata, struct fuse_conn_info *conn)
{
    struct stg_view *view = userdata;
    const struct stg_config *config = view->config;
    for (size_t i = 0; i < STG_COUNT(features); i++)
        stg_fuse_want(conn, features[i].feature, features[i].wanted);
    conn->max_write = STG_READ_MAX; /* which also bounds reads */
    conn->max_background = BACKGROUND_REQUESTS;
    conn->congestion_threshold = BACKGROUND_REQUESTS / 4 * 3;
    if (!config->view.passthrough)
        view->no_passthrough = "view.passthrough is off";
    else if (config->view.verify == STG_VERIFY_ALWAYS)
        view->no_passthrough = "view.verify is always";
    else if (!stg_passthrough_request(conn, cache_is_stacked(&config->cache.drives)))
        view->no_passthrough = "it needs Linux 6.9 or later, built with CONFIG_FUSE_PASSTHROUGH";
}

int stg_view_complain(struct stg_view *view, const struct stg_error *error)
{
    stg_log_limited(&view->complaints, "a reader gets EIO: %s%s%s", error->cause,
                    error->remedy[0] ? "; " : "", error->remedy);
    return -EIO;
}

const struct fuse_lowlevel_ops stg_view_ops = {
    .init = init,
    .lookup = stg_view_lookup,
    .forget = stg_view_forget,
    .getattr = stg_view_getattr,
    .readlink = stg_view_readlink,
    .getxattr = stg_view_getxattr,
    .statfs = stg_view_statfs,
    .opendir = stg_view_opendir,
    .readdir = stg_view_readdir,
    .readdirplus = stg_view_readdirplus,
    .open = stg_view_open,
    .read = stg_view_read,
    .release = stg_view_release,
};
