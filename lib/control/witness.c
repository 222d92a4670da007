#include "shardstage/api.h"
#include "shardstage/bounded.h"
#include "shardstage/log.h"
#include "shardstage/system.h"
#include "shardstage/term.h"
#include "shardstage/text.h"
#include "shardstage/threads.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MARK_BYTES 8
#define WRITE_PATIENCE_MS 1000 /* the call that brought the news may be a heartbeat */

static struct {
    pthread_mutex_t lock; /* guards known */
    struct stg_term known;
    pthread_mutex_t files_lock; /* guards the rest, and is taken first */
    struct stg_strings paths;
    char cluster[2 * MARK_BYTES + 1];
    struct stg_log_limit log;
} witness = { .lock = PTHREAD_MUTEX_INITIALIZER, .files_lock = PTHREAD_MUTEX_INITIALIZER };

static struct stg_term later(struct stg_term one, struct stg_term other)
{
    return (struct stg_term){ STG_MAX(one.number, other.number),
                              STG_MAX(one.last_version, other.last_version) };
}

static struct stg_term load(const char *path)
{
    STG_AUTO_JSON json_t *saved = json_load_file(path, 0, NULL);
    if (strcmp(stg_json_string(saved, "cluster"), witness.cluster) != 0)
        return (struct stg_term){ 0 };
    return (struct stg_term){ stg_json_int(saved, "term"), stg_json_int(saved, "last_version") };
}

struct note {
    char path[PATH_MAX];
    char text[128];
    struct stg_error error;
};

static int write_note(void *argument)
{
    struct note *note = argument;
    return stg_write_file(note->path, note->text, strlen(note->text), 0600, &note->error);
}

static void save(const char *path, struct stg_term term)
{
    struct note *note = stg_alloc(1, sizeof *note);
    snprintf(note->path, sizeof note->path, "%s", path);
    snprintf(note->text, sizeof note->text,
             "{\"cluster\": \"%s\", \"term\": %" PRId64 ", \"last_version\": %" PRId64 "}\n",
             witness.cluster, term.number, term.last_version);
    STG_AUTO_FREE void *owned = note;
    if (stg_run_bounded(write_note, &owned, WRITE_PATIENCE_MS) < 0 && owned)
        stg_log_limited(&witness.log, "%s", note->error.cause);
}

static void set_known(struct stg_term term)
{
    STG_HOLD(&witness.lock);
    witness.known = term;
}

struct stg_term stg_witness_knows(void)
{
    STG_HOLD(&witness.lock);
    return witness.known;
}

void stg_witness_keep_in(const struct stg_strings *paths, const struct stg_key *key)
{
    STG_HOLD(&witness.files_lock);
    uint8_t mac[STG_MAC_BYTES];
    stg_key_sign(key, "cluster mark", "", 0, mac);
    stg_hex_encode(mac, MARK_BYTES, witness.cluster);
    stg_strings_clear(&witness.paths);
    struct stg_term term = { 0 };
    for (size_t i = 0; i < paths->count; i++) {
        stg_strings_add(&witness.paths, paths->items[i]);
        term = later(term, load(paths->items[i]));
    }
    for (size_t i = 0; i < paths->count; i++) /* a new drive may outlive those that know */
        if (load(paths->items[i]).number < term.number)
            save(paths->items[i], term);
    set_known(term);
}

static bool is_news(struct stg_term heard)
{
    struct stg_term known = stg_witness_knows();
    return heard.number > known.number ||
           (heard.number == known.number && heard.last_version > known.last_version);
}

static void learn(struct stg_term heard)
{
    STG_HOLD(&witness.files_lock);
    if (!is_news(heard))
        return;
    struct stg_term term = later(stg_witness_knows(), heard);
    for (size_t i = 0; i < witness.paths.count; i++)
        save(witness.paths.items[i], term);
    set_known(term);
}

bool stg_witness_accept(struct stg_term heard)
{
    if (is_news(heard))
        learn(heard);
    return heard.number >= stg_witness_knows().number;
}
