/* Listing folders. An offset counts entries, and the orchestrator gives them a page at a time,
 * after a name; so a listing skips and repeats nothing while other names come and go. */
#include "outputs/ask.h"
#include "page.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define PAGE_ENTRIES 1000

static struct stg_label key_of(const struct stg_call *call)
{
    struct stg_label key;
    snprintf(key.text, sizeof key.text, "%" PRIx64, call->info.fh);
    return key;
}

static int add_handle(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    struct stg_handle *handle = stg_ledger_add(call->outputs->ledger, STG_HANDLES);
    if (!handle)
        return -ENFILE;
    handle->request = call->flight;
    call->info.fh = handle->record.id;
    return 0;
}

static void remove_handle(struct stg_call *call)
{
    struct stg_outputs *outputs = call->outputs;
    STG_HOLD(&outputs->lock);
    struct stg_handle *handle = stg_ledger_find(outputs->ledger, STG_HANDLES, call->info.fh);
    if (handle)
        stg_ledger_remove(outputs->ledger, STG_HANDLES, handle);
    json_object_del(outputs->listings, key_of(call).text);
}

static int open_folder(struct stg_call *call)
{
    int rc = stg_call_check_access(call, false);
    if (rc < 0 || (rc = add_handle(call)) < 0)
        return rc;
    if (fuse_reply_open(call->request, &call->info) < 0)
        remove_handle(call);
    return stg_call_answered(call);
}

void stg_output_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new(request, id, info);
    if (call)
        stg_call_end(call, open_folder(call));
}

void stg_output_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new_or_grant(request, id, info);
    if (!call)
        return;
    remove_handle(call);
    stg_call_end(call, 0);
}

static json_t *entries_of(const json_t *listing)
{
    return json_object_get(listing, "entries");
}

/* Moves the handle to the page that follows listing. */
static int step(struct stg_handle *handle, const json_t *listing)
{
    size_t count = json_array_size(entries_of(listing));
    const json_t *last = json_array_get(entries_of(listing), count - 1);
    STG_AUTO_FREE char *name = stg_percent_decode(stg_json_string(last, "name"));
    if (!name || !*name)
        return -EIO;
    snprintf(handle->after, sizeof handle->after, "%s", name);
    handle->position += count;
    return 0;
}

/* Leaves the handle, and *listing, at the page with that position, or at the last. The kernel sends
 * the requests of one handle one at a time. */
static int seek(struct stg_call *call, struct stg_handle *handle, uint64_t position,
                json_t **listing)
{
    if (call->offset == 0 || position < handle->position) {
        json_decref(STG_TAKE(*listing));
        handle->position = 0;
        handle->after[0] = '\0';
    }
    for (;;) {
        int rc = *listing
                     ? 0
                     : stg_ask(call, "readdir",
                               json_pack("{s:I,s:o,s:i}", "ino", (json_int_t)call->ino, "after",
                                         stg_ask_encode(handle->after), "limit", PAGE_ENTRIES),
                               0, listing);
        if (rc < 0 || position < handle->position + json_array_size(entries_of(*listing)) ||
            !stg_json_bool(*listing, "more"))
            return rc;
        if ((rc = step(handle, *listing)) < 0)
            return rc;
        json_decref(STG_TAKE(*listing));
    }
}

/* Entries go without their attributes, since the kernel would look each up again anyway. */
static int fill(struct stg_call *call, struct stg_page *page, const json_t *listing, uint64_t first,
                uint64_t position)
{
    uint64_t parent = (uint64_t)stg_json_int(listing, "parent");
    const struct stat self = { .st_ino = call->ino, .st_mode = S_IFDIR };
    const struct stat above = { .st_ino = parent && parent != call->ino ? parent : FUSE_ROOT_ID,
                                .st_mode = S_IFDIR };
    bool room = stg_page_add_dots(page, call->offset, self, above);
    for (const json_t *entry;
         room && (entry = json_array_get(entries_of(listing), position - first));) {
        struct stg_attr attr;
        STG_AUTO_FREE char *name = stg_percent_decode(stg_json_string(entry, "name"));
        if (!name || stg_attr_parse(json_object_get(entry, "attr"), &attr, &call->err) < 0)
            return stg_call_eio(call);
        const struct fuse_entry_param listed = { .attr = stg_attr_to_stat(&attr) };
        room = stg_page_add(page, name, &listed, STG_DOTS + ++position);
    }
    return 0;
}

static int serve_list(struct stg_call *call)
{
    struct stg_outputs *outputs = call->outputs;
    pthread_mutex_lock(&outputs->lock);
    struct stg_handle *handle = stg_ledger_find(outputs->ledger, STG_HANDLES, call->info.fh);
    STG_AUTO_JSON json_t *listing =
        json_incref(json_object_get(outputs->listings, key_of(call).text));
    json_object_del(outputs->listings, key_of(call).text);
    pthread_mutex_unlock(&outputs->lock);
    uint64_t position = STG_MAX(call->offset, STG_DOTS) - STG_DOTS;
    int rc = handle ? seek(call, handle, position, &listing) : -EBADF;
    if (rc < 0)
        return rc == -ESTALE ? -ENOENT : rc;
    STG_AUTO_FREE char *buffer = stg_resize(NULL, call->size, 1);
    struct stg_page page = { call->request, call->flags, buffer, call->size, 0 };
    if ((rc = fill(call, &page, listing, handle->position, position)) < 0)
        return rc;
    pthread_mutex_lock(&outputs->lock);
    json_object_set_new(outputs->listings, key_of(call).text, STG_TAKE(listing));
    pthread_mutex_unlock(&outputs->lock);
    fuse_reply_buf(call->request, buffer, page.used);
    return stg_call_answered(call);
}

static void list(struct stg_call *call, size_t size, off_t offset, bool plus)
{
    if (!call)
        return;
    call->size = size;
    call->offset = (uint64_t)offset;
    call->flags = plus;
    stg_call_submit(call, STG_DUTY_NAMES, serve_list);
}

void stg_output_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                        struct fuse_file_info *info)
{
    list(stg_call_new(request, id, info), size, offset, false);
}

void stg_output_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                            struct fuse_file_info *info)
{
    list(stg_call_new(request, id, info), size, offset, true);
}
