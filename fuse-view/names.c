/* Requests about names and their attributes. */
#include "caller.h"
#include "gate.h"
#include "node.h"
#include "outputs/outputs.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define STATFS_BLOCK_BYTES 4096
#define HANDED_OVER 1 /* the request is another's to answer */

static bool find_top(struct stg_view *view, const struct stg_ref *ref, struct stg_node *node)
{
    stg_node_clear(node);
    node->names = stg_mirror_namespace(view->mirror);
    node->dataset = stg_namespace_dataset(node->names, ref->name);
    node->version = stg_namespace_version(node->dataset, ref->version);
    return node->version != NULL;
}

/* Refusing a name that the kernel knows would drop it for everyone, cutting off their working
 * directories and emptying their caches. Then the folder's own mode keeps the caller out. */
static bool may_see(struct stg_view *view, struct stg_caller *caller, const struct stg_node *node)
{
    return stg_caller_may_read(caller, node->dataset) ||
           (node->id.kind == STG_ID_FOLDER &&
            stg_table_count_lookups(view->table, node->id.slot, 0) > 0);
}

static int find_visible_top(struct stg_view *view, struct stg_caller *caller,
                            const struct stg_ref *ref, struct stg_node *node)
{
    if (!find_top(view, ref, node))
        return -ENOENT;
    node->id = (struct stg_node_id){
        .kind = ref->version ? STG_ID_FOLDER : STG_ID_LINK,
        .slot = stg_node_slot(view, node->dataset, ref->version ? node->version : NULL),
    };
    if (node->id.slot == 0)
        return -ENFILE;
    return may_see(view, caller, node) ? 0 : -ENOENT;
}

static int find_any_top(fuse_req_t request, struct stg_caller *caller, const struct stg_ref *ref,
                        struct stg_node *node)
{
    int rc = find_visible_top(fuse_req_userdata(request), caller, ref, node);
    const struct stg_known_output *output =
        rc == -ENOENT && !ref->version ? stg_namespace_output_named(node->names, ref->name) : NULL;
    return output && stg_output_lookup_top(caller, output) ? HANDED_OVER : rc;
}

static int lookup_top(fuse_req_t request, const char *name, struct fuse_entry_param *out)
{
    struct stg_view *view = fuse_req_userdata(request);
    STG_AUTO_CALLER struct stg_caller caller = { .request = request };
    STG_AUTO_NODE struct stg_node node = { 0 };
    struct stg_ref ref;
    struct stg_error err;
    if (stg_ref_parse(name, &ref, &err) < 0 ||
        strcmp(name, stg_top_name(ref.name, ref.version).text) != 0)
        return -ENOENT;
    int rc = find_any_top(request, &caller, &ref, &node);
    if (rc == -ENOENT) {
        bool sure = stg_mirror_sync(view->mirror);
        rc = find_any_top(request, &caller, &ref, &node);
        if (rc == -ENOENT && !sure) {
            stg_error_set(&err, EIO, NULL, "cannot ask the orchestrator whether %s exists", name);
            return stg_view_complain(view, &err);
        }
    }
    if (rc != 0)
        return rc;
    stg_table_count_lookups(view->table, node.id.slot, 1);
    *out = stg_node_describe(&node);
    return 0;
}

static int lookup_inside(struct stg_view *view, fuse_ino_t parent, const char *name,
                         struct fuse_entry_param *out)
{
    STG_AUTO_NODE struct stg_node folder = { 0 };
    int rc = strlen(name) > NAME_MAX ? -ENAMETOOLONG : stg_node_enter(view, parent, &folder);
    if (rc < 0)
        return rc;
    const struct stg_place within = stg_node_place(&folder);
    struct stg_place place;
    *out = (struct fuse_entry_param){ .entry_timeout = STG_INSIDE_CACHE_S }; /* absent for good */
    if (stg_manifest_lookup(folder.manifest, &within, name, &place)) {
        const struct stg_node child = stg_node_at(view, &folder, &place);
        *out = stg_node_describe(&child);
    }
    return 0;
}

void stg_view_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct fuse_entry_param entry;
    int rc = parent == FUSE_ROOT_ID
                 ? lookup_top(request, name, &entry)
                 : lookup_inside(fuse_req_userdata(request), parent, name, &entry);
    if (rc < 0)
        fuse_reply_err(request, -rc);
    else if (rc != HANDED_OVER)
        fuse_reply_entry(request, &entry);
}

void stg_view_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
    struct stg_view *view = fuse_req_userdata(request);
    const struct stg_node_id node = stg_node_id_unpack(id);
    if (stg_node_is_top(node))
        stg_table_count_lookups(view->table, node.slot, -(int64_t)lookups);
    fuse_reply_none(request);
}

void stg_view_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    (void)file;
    struct stg_view *view = fuse_req_userdata(request);
    if (id == FUSE_ROOT_ID) {
        const struct stat attributes = stg_node_describe_root(view);
        fuse_reply_attr(request, &attributes, STG_INSIDE_CACHE_S);
        return;
    }
    STG_AUTO_NODE struct stg_node node = { 0 };
    int rc = stg_node_id_unpack(id).kind == STG_ID_FILE ? stg_node_enter(view, id, &node)
                                                        : stg_node_find(view, id, &node);
    if (rc < 0) {
        fuse_reply_err(request, -rc);
        return;
    }
    const struct fuse_entry_param entry = stg_node_describe(&node);
    fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
}

void stg_view_readlink(fuse_req_t request, fuse_ino_t id)
{
    struct stg_view *view = fuse_req_userdata(request);
    STG_AUTO_CALLER struct stg_caller caller = { .request = request };
    STG_AUTO_NODE struct stg_node link = { 0 };
    /* Whoever has just run `refresh` may be here before the news is. */
    stg_mirror_sync_sparingly(view->mirror);
    if (stg_node_find(view, id, &link) < 0 || !stg_caller_may_read(&caller, link.dataset))
        fuse_reply_err(request, ENOENT);
    else
        fuse_reply_readlink(request, stg_top_name(link.dataset->name, link.version->number).text);
}

static int top_acl(struct stg_view *view, fuse_ino_t id, uint8_t **acl, size_t *size)
{
    STG_AUTO_NODE struct stg_node node = { .id = stg_node_id_unpack(id) };
    if (stg_is_output_id(id)) {
        *acl = stg_output_acl(view->outputs, id, size);
        return 0;
    }
    if (node.id.kind != STG_ID_FOLDER || !stg_node_is_top(node.id))
        return 0;
    int rc = stg_node_find(view, id, &node);
    if (rc < 0)
        return rc;
    const struct stg_gate gate = stg_gate_of(node.dataset);
    *acl = stg_gate_acl(&gate, &node.dataset->readers, size);
    return 0;
}

void stg_view_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size)
{
    STG_AUTO_FREE uint8_t *acl = NULL;
    size_t acl_size = 0;
    int rc = strcmp(name, "system.posix_acl_access") == 0
                 ? top_acl(fuse_req_userdata(request), id, &acl, &acl_size)
                 : 0;
    if (!acl)
        fuse_reply_err(request, rc < 0 ? -rc : ENODATA);
    else if (size == 0)
        fuse_reply_xattr(request, acl_size);
    else if (size < acl_size)
        fuse_reply_err(request, ERANGE);
    else
        fuse_reply_buf(request, (const char *)acl, acl_size);
}

void stg_view_statfs(fuse_req_t request, fuse_ino_t id)
{
    (void)id;
    struct stg_view *view = fuse_req_userdata(request);
    STG_AUTO_CALLER struct stg_caller caller = { .request = request };
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(view->mirror);
    struct statvfs totals = { .f_bsize = STG_READ_MAX,
                              .f_frsize = STATFS_BLOCK_BYTES,
                              .f_namemax = NAME_MAX };
    for (size_t i = 0; i < names->dataset_count; i++) {
        if (!stg_caller_may_read(&caller, &names->datasets[i]))
            continue;
        const struct stg_known_version *newest = stg_namespace_version(&names->datasets[i], 0);
        totals.f_blocks += (newest->bytes + STATFS_BLOCK_BYTES - 1) / STATFS_BLOCK_BYTES;
        totals.f_files += newest->files;
    }
    fuse_reply_statfs(request, &totals);
}

/* Only attributes are expired. Expiring a name takes the lock of its folder, which a request that
 * waits for us may hold; a process killed in that call could never exit. A removed name goes all
 * the same: its attributes come back as ESTALE, and the kernel looks it up again. */
void stg_view_expire_tops(void *context)
{
    struct stg_view *view = context;
    struct stg_top top;
    for (uint32_t slot = 1; stg_table_top(view->table, slot, &top); slot++) {
        const struct stg_node_id id = { top.ref.version ? STG_ID_FOLDER : STG_ID_LINK, slot, 0, 0 };
        if (stg_table_count_lookups(view->table, slot, 0) > 0)
            fuse_lowlevel_notify_inval_inode(view->session, stg_node_id_pack(id), -1, 0);
    }
}
