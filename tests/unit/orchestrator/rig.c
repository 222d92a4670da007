#include "rig.h"

#include "catalog/roster.h"
#include "outputs/chores.h"
#include "outputs/content.h"
#include "outputs/intake.h"
#include "outputs/leases.h"
#include "outputs/orders.h"
#include "outputs/reports.h"
#include "outputs/results.h"
#include "shardstage/api.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define PREFIX "s3://runs/7/"

static void put(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(number));
}

static struct stg_label text_of(int64_t number)
{
    struct stg_label label;
    snprintf(label.text, sizeof label.text, "%lld", (long long)number);
    return label;
}

size_t rig_draw(struct rig *rig, size_t limit)
{
    rig->seed = rig->seed * 6364136223846793005U + 1442695040888963407U;
    return (rig->seed >> 33) % limit;
}

struct stg_node *rig_node(const struct rig *rig, size_t index)
{
    return rig->outputs.catalog->cluster.nodes[index];
}

static void open_catalog(struct rig *rig, int64_t now_ms)
{
    struct stg_catalog *catalog = NULL;
    struct stg_error err;
    STG_AUTO_FREE char *path = stg_format("%s/catalog.db", rig->dir);
    assert_int_equal(stg_catalog_open(path, &catalog, &err), 0);
    rig->outputs = (struct stg_outputs){ .catalog = catalog,
                                         .db = catalog->db,
                                         .now_ms = now_ms,
                                         .started_ms = now_ms,
                                         .settle_ms = 2000,
                                         .lease_ms = 30000 };
    stg_catalog_begin(catalog, false);
    stg_leases_extend(&rig->outputs);
}

static void close_catalog(struct rig *rig)
{
    struct stg_error err;
    if (stg_catalog_commit(rig->outputs.catalog, &err) < 0)
        fail_msg("%s", err.cause);
    stg_catalog_close(rig->outputs.catalog);
}

int rig_set_up(void **state)
{
    struct rig *rig = *state = stg_alloc(1, sizeof *rig);
    snprintf(rig->dir, sizeof rig->dir, "/tmp/stg-rig-XXXXXX");
    assert_non_null(mkdtemp(rig->dir));
    open_catalog(rig, INT64_C(1800000000000));
    for (size_t i = 0; i < RIG_NODES; i++) {
        struct stg_node *node = stg_roster_add(rig->outputs.catalog, text_of((int64_t)i).text);
        node->health = STG_UP;
        stg_roster_add_drive(rig->outputs.catalog, node, "drive")->capacity_bytes = STG_GIB;
        rig->blobs[i] = json_object();
        rig->inbox[i] = json_array();
    }
    stg_roster_save(rig->outputs.catalog);
    rig->bucket = json_object();
    rig->written = json_object();
    rig->succeeded = json_object();
    rig->output.dataset = (struct stg_dataset){ .name = stg_copy("run"),
                                                .source = stg_copy(PREFIX),
                                                .scope = stg_copy(PREFIX),
                                                .store = stg_copy("s"),
                                                .copies = 1 };
    rig->output.id = stg_output_create(&rig->outputs, 0, &(struct stg_person){ 0 });
    stg_output_publish(&rig->outputs, rig->output.id, &rig->output.dataset);
    return 0;
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;
    struct stg_error err;
    close_catalog(rig);
    for (size_t i = 0; i < RIG_NODES; i++) {
        json_decref(rig->blobs[i]);
        json_decref(rig->inbox[i]);
    }
    json_decref(rig->bucket);
    json_decref(rig->written);
    json_decref(rig->succeeded);
    stg_output_clear(&rig->output);
    int rc = stg_remove_tree(rig->dir, &err);
    free(rig);
    return rc;
}

void rig_report(struct rig *rig, const json_t *blob, size_t node)
{
    stg_blob_report_take(&rig->outputs, rig_node(rig, node), blob);
}

void rig_restart(struct rig *rig)
{
    close_catalog(rig);
    open_catalog(rig, rig->outputs.now_ms);
    for (size_t i = 0; i < RIG_NODES; i++) {
        const char *id;
        json_t *blob;
        json_array_clear(rig->inbox[i]);
        stg_blob_orders_resend(&rig->outputs, rig_node(rig, i));
        rig_node(rig, i)->contact.blobs.listing = stg_outputs_stamp(&rig->outputs);
        json_object_foreach (rig->blobs[i], id, blob)
            rig_report(rig, blob, i);
        rig_node(rig, i)->contact.blobs.inventory = STG_INVENTORY_DONE;
    }
}

static struct stg_entry entry_of(struct rig *rig, const char *path)
{
    struct stg_entry entry = { .name = stg_path_name(path) };
    STG_AUTO_FREE char *above = stg_format("%.*s", (int)(entry.name - path), path);
    struct stg_inode folder;
    if (stg_tree_resolve(&rig->outputs, rig->output.id, above, &folder))
        entry.folder = folder.ino;
    return entry;
}

static bool find(struct rig *rig, const char *path, struct stg_inode *out)
{
    struct stg_entry entry = entry_of(rig, path);
    return stg_inode_load(&rig->outputs, stg_tree_lookup(&rig->outputs, entry.folder, entry.name),
                          out);
}

int rig_make(struct rig *rig, const char *path, enum stg_kind kind)
{
    struct stg_inode inode = { .kind = kind };
    struct stg_label target = text_of(++rig->serial);
    int rc = stg_edit_create(&rig->outputs, &rig->output, entry_of(rig, path), &inode,
                             kind == STG_LINK ? target.text : NULL, &(struct stg_error){ 0 });
    if (rc == 0 && kind == STG_LINK)
        put(rig->written, text_of(inode.ino).text, rig->serial);
    return rc;
}

int rig_remove(struct rig *rig, const char *path)
{
    struct stg_inode inode;
    bool folder = find(rig, path, &inode) && inode.kind == STG_FOLDER;
    return stg_edit_remove(&rig->outputs, &rig->output, entry_of(rig, path), folder,
                           &(struct stg_error){ 0 });
}

int rig_rename(struct rig *rig, const char *from, const char *to, unsigned flags)
{
    return stg_edit_rename(&rig->outputs, &rig->output, entry_of(rig, from), entry_of(rig, to),
                           flags, &(struct stg_error){ 0 });
}

int rig_link(struct rig *rig, const char *from, const char *to)
{
    struct stg_inode inode;
    return !find(rig, from, &inode) ? -ENOENT
                                    : stg_edit_link(&rig->outputs, &rig->output, entry_of(rig, to),
                                                    &inode, &(struct stg_error){ 0 });
}

json_t *rig_open(struct rig *rig, const char *path, size_t node, bool append)
{
    struct stg_inode inode;
    struct stg_blob old;
    rig_make(rig, path, STG_FILE);
    if (!find(rig, path, &inode) || inode.kind != STG_FILE ||
        stg_lease_grant(&rig->outputs, &inode, rig_node(rig, node)->name,
                        &(struct stg_error){ 0 }) < 0)
        return NULL;
    json_t *blob = append && stg_blob_load(&rig->outputs, inode.blob, &old)
                       ? json_object_get(rig->blobs[node], stg_id_text(&old.uid).text)
                       : NULL;
    if (blob && stg_json_int(blob, "generation") == old.generation)
        return blob;
    struct stg_id uid = stg_outputs_new_blob_id(&rig->outputs);
    blob = json_pack("{s:s, s:b, s:o}", "blob", stg_id_text(&uid).text, "present", true, "label",
                     stg_encode_label(&rig->outputs, &rig->output, inode.ino));
    json_object_set_new(rig->blobs[node], stg_id_text(&uid).text, blob);
    return blob;
}

static int64_t ino_of(const json_t *blob)
{
    return stg_json_int(json_object_get(blob, "label"), "ino");
}

void rig_fill(struct rig *rig, json_t *blob, int64_t size)
{
    put(blob, "generation", ++rig->serial);
    put(blob, "size", size);
    put(blob, "bytes", size ? rig->serial : 0);
    json_object_set_new(blob, "published", json_true());
    json_object_set_new(blob, "clean", json_false());
    put(rig->written, text_of(ino_of(blob)).text, stg_json_int(blob, "bytes"));
}

void rig_commit(struct rig *rig, json_t *blob, size_t node)
{
    struct stg_inode inode;
    struct stg_content content = { .generation = stg_json_int(blob, "generation"),
                                   .size = stg_json_int(blob, "size"),
                                   .host = rig_node(rig, node)->name,
                                   .committed = true,
                                   .written = true };
    assert_true(stg_id_parse(stg_json_string(blob, "blob"), &content.uid));
    assert_true(stg_inode_load(&rig->outputs, ino_of(blob), &inode));
    int64_t id = stg_content_publish(&rig->outputs, &inode, &content);
    stg_copy_learn(&rig->outputs, id,
                   (struct stg_copy){ .node = rig_node(rig, node)->id,
                                      .generation = content.generation,
                                      .size = content.size });
    assert_true(stg_inode_load(&rig->outputs, inode.ino, &inode));
    stg_lease_release(&rig->outputs, &inode, content.host);
}

int rig_write(struct rig *rig, const char *path, size_t node, int64_t size, bool append)
{
    json_t *blob = rig_open(rig, path, node, append);
    if (!blob)
        return -EINVAL;
    rig_fill(rig, blob, size);
    bool report_first = rig_draw(rig, 2);
    if (report_first)
        rig_report(rig, blob, node);
    rig_commit(rig, blob, node);
    if (!report_first)
        rig_report(rig, blob, node);
    return 0;
}

json_t *rig_tree(struct rig *rig)
{
    json_t *tree = json_object();
    STG_EACH_ROW (rig->outputs.db,
                  "SELECT parent, name, ino, kind FROM entries JOIN inodes USING (ino)") {
        json_int_t ino = stg_row_int(&row, 2);
        STG_AUTO_FREE char *path = stg_tree_entry_path(&rig->outputs, stg_row_int(&row, 0),
                                                       stg_row_text(&row, 1), stg_row_int(&row, 3));
        if (stg_tree_empty(&rig->outputs, ino))
            json_object_set_new(tree, path,
                                json_pack("{s:I, s:I, s:b}", "ino", ino, "bytes",
                                          (json_int_t)stg_json_int(rig->written, text_of(ino).text),
                                          "file", stg_row_int(&row, 3) == STG_FILE));
    }
    return tree;
}

int64_t rig_stored(const struct rig *rig, const char *path)
{
    const json_t *object = json_object_get(rig->bucket, path);
    return object ? stg_json_int(object, "bytes") : -1;
}

static const char *path_of(const json_t *holder)
{
    const char *url = stg_json_string(holder, "url");
    return *url ? url + strlen(PREFIX) : "";
}

void rig_turn(struct rig *rig, int64_t elapsed_ms)
{
    struct stg_error err;
    rig->outputs.now_ms += elapsed_ms;
    for (size_t i = 0; i < RIG_NODES; i++)
        if (rig_node(rig, i)->health == STG_UP)
            rig_node(rig, i)->contact.blobs.reported_ms = rig->outputs.now_ms;
    while (stg_outputs_work(&rig->outputs) && stg_db_check(rig->outputs.db, &err) == 0)
        continue;
    if (stg_db_check(rig->outputs.db, &err) < 0)
        fail_msg("%s", err.cause);
    for (size_t i = 0; i < RIG_NODES; i++) {
        STG_AUTO_JSON json_t *orders = stg_blob_orders_take(&rig->outputs, rig_node(rig, i));
        for (size_t j = 0; rig->on_taken && j < json_array_size(orders); j++)
            rig->on_taken(rig, json_array_get(orders, j), path_of(json_array_get(orders, j)));
        json_array_extend(rig->inbox[i], orders);
    }
}

static bool is(const json_t *order, const char *kind)
{
    return strcmp(stg_json_string(order, "do"), kind) == 0;
}

/* The bytes of an object that an order reads, or a negative errno. */
static int64_t read_object(const struct rig *rig, const json_t *source)
{
    const json_t *object = json_object_get(rig->bucket, path_of(source));
    bool same =
        object && json_equal(json_object_get(object, "etag"), json_object_get(source, "etag"));
    return same ? stg_json_int(object, "bytes") : -ESTALE;
}

static int change_key(struct rig *rig, const json_t *order, const json_t *blob)
{
    const char *path = path_of(order);
    int64_t bytes = strtoll(stg_json_string(order, "text"), NULL, 10);
    if (is(order, "copy"))
        bytes = read_object(rig, json_object_get(order, "from"));
    if (is(order, "put"))
        bytes = stg_json_int(blob, "generation") == stg_json_int(order, "generation")
                    ? stg_json_int(blob, "bytes")
                    : -EAGAIN;
    if (bytes < 0)
        return (int)bytes;
    if (stg_json_bool(json_object_get(rig->bucket, path), "foreign") &&
        !stg_json_bool(order, "force"))
        return -EEXIST;
    if (rig->on_acting)
        rig->on_acting(rig, order, path);
    if (is(order, "delete"))
        json_object_del(rig->bucket, path);
    else
        json_object_set_new(rig->bucket, path,
                            json_pack("{s:I, s:s}", "bytes", (json_int_t)bytes, "etag",
                                      text_of(++rig->serial).text));
    return 0;
}

static void forget_blob(struct rig *rig, size_t node, json_t *blob)
{
    json_object_set_new(blob, "present", json_false());
    rig_report(rig, blob, node);
    STG_AUTO_FREE char *id = stg_copy(stg_json_string(blob, "blob"));
    json_object_del(rig->blobs[node], id);
}

static void receive(struct rig *rig, size_t node, json_t *blob)
{
    const char *id = stg_json_string(blob, "blob");
    if (stg_json_int(json_object_get(rig->blobs[node], id), "generation") <
        stg_json_int(blob, "generation"))
        json_object_set(rig->blobs[node], id, blob);
    rig_report(rig, json_object_get(rig->blobs[node], id), node);
    json_decref(blob);
}

static int change_blob(struct rig *rig, size_t node, json_t *order, json_t *blob)
{
    int64_t ahead = stg_json_int(blob, "generation") - stg_json_int(order, "generation");
    if (is(order, "restore") && ahead < 0) {
        int64_t bytes = read_object(rig, json_object_get(order, "object"));
        if (bytes < 0)
            return (int)bytes;
        blob = json_pack("{s:I, s:b, s:b, s:b}", "bytes", (json_int_t)bytes, "present", true,
                         "published", true, "clean", !stg_json_bool(order, "keep"));
        json_object_update(blob, order);
        receive(rig, node, blob);
    } else if (!blob || ahead != 0) {
        return is(order, "drop") && !blob ? 0 : -EAGAIN;
    } else if (is(order, "drop")) {
        forget_blob(rig, node, blob);
    } else if (is(order, "replicate")) {
        receive(rig, strtoul(stg_json_string(json_object_get(order, "to"), "name"), NULL, 10),
                json_deep_copy(blob));
    } else {
        json_object_set_new(blob, "clean", json_boolean(is(order, "clean")));
        rig_report(rig, blob, node);
    }
    return 0;
}

/* Orders on keys run in any order, but for `after`. Those on one blob run as they came. */
static bool must_wait(const json_t *inbox, size_t index)
{
    const json_t *order = json_array_get(inbox, index);
    for (size_t i = 0; i < index; i++) {
        const json_t *earlier = json_array_get(inbox, i);
        if (stg_json_int(earlier, "order") == stg_json_int(order, "after") ||
            (!*path_of(order) && !*path_of(earlier) &&
             json_equal(json_object_get(order, "blob"), json_object_get(earlier, "blob"))))
            return true;
    }
    return false;
}

bool rig_carry_out(struct rig *rig, size_t node, size_t index, enum rig_fault fault)
{
    if (index >= json_array_size(rig->inbox[node]) || must_wait(rig->inbox[node], index) ||
        rig_node(rig, node)->health != STG_UP)
        return false;
    STG_AUTO_JSON json_t *order = json_incref(json_array_get(rig->inbox[node], index));
    json_array_remove(rig->inbox[node], index);
    json_t *blob = json_object_get(rig->blobs[node], stg_json_string(order, "blob"));
    int64_t after = stg_json_int(order, "after");
    int rc = after && !stg_json_bool(rig->succeeded, text_of(after).text) ? -ECANCELED
             : fault == RIG_FAILS || is(order, "cancel")                  ? -EHOSTUNREACH
             : *path_of(order) ? change_key(rig, order, blob)
                               : change_blob(rig, node, order, blob);
    rc = rc == 0 && fault == RIG_LOSES_REPLY ? -EHOSTUNREACH : rc;
    json_object_set_new(rig->succeeded, text_of(stg_json_int(order, "order")).text,
                        json_boolean(rc == 0));
    struct stg_error error;
    stg_error_set(&error, -rc, NULL, "%m");
    stg_result_take(&rig->outputs, rig_node(rig, node)->id, stg_json_int(order, "order"),
                    stg_json_string(json_object_get(rig->bucket, path_of(order)), "etag"),
                    rc < 0 ? &error : NULL);
    return true;
}

void rig_evict(struct rig *rig, size_t node)
{
    const char *id;
    json_t *blob;
    void *next;
    json_object_foreach_safe(rig->blobs[node], next, id, blob)
    {
        if (stg_json_bool(blob, "clean"))
            forget_blob(rig, node, blob);
    }
}

/* Until a few turns, which outlast any backoff, have brought no order. */
void rig_converge(struct rig *rig)
{
    for (int turns = 0, quiet = 0; quiet < 4; turns++) {
        assert_in_range(turns, 0, 1000);
        rig_turn(rig, 10000);
        quiet++;
        for (size_t node = 0; node < RIG_NODES; node++)
            while (rig_carry_out(rig, node, 0, RIG_WORKS))
                quiet = 0;
    }
}

void rig_refresh(struct rig *rig)
{
    STG_AUTO(stg_survey_clear) struct stg_survey survey = { 0 };
    STG_AUTO_FREE char *file = stg_format("%s/listing", rig->dir);
    assert_int_equal(stg_db_open(file, STG_DB_SCRATCH, &survey.db, &(struct stg_error){ 0 }), 0);
    stg_db_script(survey.db, "CREATE TABLE entries (path, etag, size, mtime_ns, hash);"
                             "CREATE TABLE links (path, target);"
                             "CREATE TABLE skipped (key, reason)");
    const char *path;
    json_t *object;
    json_object_foreach (rig->bucket, path, object)
        stg_db_run(survey.db, "INSERT INTO entries VALUES (?, ?, ?, 0, 1)", path,
                   stg_json_string(object, "etag"), RIG_SMALL);
    struct stg_intake intake = { .output = rig->output.id,
                                 .began = stg_outputs_stamp(&rig->outputs) };
    while (stg_intake_step(&rig->outputs, &intake, 0, &survey))
        continue;
    free(intake.after);
}
