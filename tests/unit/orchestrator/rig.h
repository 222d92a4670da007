/* rig.h - one output in a real catalog, with simulated nodes, a model bucket and a clock.
 *
 * A file's bytes are stood for by a number, which is 0 for none. */
#pragma once

#include "unit.h"

#include "outputs/edits.h"

#include <jansson.h>

enum { RIG_NODES = 3, RIG_SMALL = 100, RIG_LARGE = 2 << 20 };

struct rig {
    char dir[32];
    struct stg_outputs outputs;
    struct stg_output output;
    uint64_t seed;
    json_t *bucket;           /* path: {bytes, etag, foreign} */
    json_t *written;          /* inode number: bytes */
    json_t *blobs[RIG_NODES]; /* id: its report, with bytes */
    json_t *inbox[RIG_NODES]; /* orders that have been taken */
    json_t *succeeded;        /* order: true */
    int64_t serial;
    /* Optional. Told of each order when it is taken, and just before it changes the bucket. */
    void (*on_taken)(struct rig *rig, const json_t *order, const char *path);
    void (*on_acting)(struct rig *rig, const json_t *order, const char *path);
};

enum rig_fault { RIG_WORKS, RIG_FAILS, RIG_LOSES_REPLY };

int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

size_t rig_draw(struct rig *rig, size_t limit);
struct stg_node *rig_node(const struct rig *rig, size_t index);
void rig_restart(struct rig *rig); /* of the orchestrator */

/* Paths have no '/' at their end. These return 0 or a negative errno. */
int rig_make(struct rig *rig, const char *path, enum stg_kind kind);
int rig_remove(struct rig *rig, const char *path);
int rig_rename(struct rig *rig, const char *from, const char *to, unsigned flags);
int rig_link(struct rig *rig, const char *from, const char *to);
/* Opens, writes and closes on that node's host, in place if it can and `append` is set. */
int rig_write(struct rig *rig, const char *path, size_t node, int64_t size, bool append);

/* The steps of rig_write. A draft's report is returned, and belongs to the node. */
json_t *rig_open(struct rig *rig, const char *path, size_t node, bool append);
void rig_fill(struct rig *rig, json_t *blob, int64_t size);
void rig_commit(struct rig *rig, json_t *blob, size_t node);
void rig_report(struct rig *rig, const json_t *blob, size_t node);

/* {path: {bytes, ino, file}} of what should have a key. */
json_t *rig_tree(struct rig *rig);
int64_t rig_stored(const struct rig *rig, const char *path); /* -1 if there is no such key */

void rig_turn(struct rig *rig, int64_t elapsed_ms); /* the background works, and orders go out */
bool rig_carry_out(struct rig *rig, size_t node, size_t index, enum rig_fault fault);
void rig_evict(struct rig *rig, size_t node); /* all that is clean */
void rig_converge(struct rig *rig);
void rig_refresh(struct rig *rig); /* lists every object as a small file */
