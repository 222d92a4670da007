#include "work/survey.h"

#include "shardstage/shard.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

STG_DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)

static const char tables[] =
    "CREATE TABLE entries (path TEXT PRIMARY KEY, url TEXT, etag TEXT, size INTEGER,"
    "  mtime_ns INTEGER, hash BLOB) WITHOUT ROWID;"
    "CREATE TABLE skipped (key TEXT PRIMARY KEY, reason TEXT) WITHOUT ROWID;"
    "BEGIN";

/* '0' follows '/', so the range holds all that lies below the path. */
static const char clashes[] =
    "CREATE TABLE clashes AS SELECT path FROM entries e WHERE hash IS NOT NULL AND EXISTS"
    "  (SELECT 1 FROM entries WHERE path >= e.path || '/' AND path < e.path || '0');"
    "INSERT OR IGNORE INTO skipped SELECT path, 'a folder has the same name' FROM clashes;"
    "DELETE FROM entries WHERE path IN clashes";

static void narrow_reach(struct stg_survey *survey, const char *url)
{
    if (!survey->reach)
        survey->reach = stg_copy(url);
    size_t shared = 0;
    while (url[shared] && url[shared] == survey->reach[shared])
        shared++;
    survey->reach[shared] = '\0';
}

static int check_size(const struct stg_survey *survey, struct stg_error *err)
{
    if (survey->entries > survey->max_files)
        return stg_fail(err, E2BIG, "split it into several datasets",
                        "the source holds more than %" PRId64 " objects (orchestrator.max_files)",
                        survey->max_files);
    if (survey->bytes > STG_DATASET_BYTES_MAX)
        return stg_fail(err, E2BIG, "split it into several datasets",
                        "the source holds more than %s", stg_size_text(STG_DATASET_BYTES_MAX).text);
    return 0;
}

static int on_found(void *context, const struct stg_listed *entry, struct stg_error *err)
{
    struct stg_survey *survey = context;
    struct stg_object object = {
        .store = survey->store, .url = entry->url, .etag = entry->etag, .size = entry->size
    };
    bool marker = entry->path[strlen(entry->path) - 1] == '/';
    if (!marker) {
        object.id = stg_object_identify(&object);
        narrow_reach(survey, entry->url);
    }
    const struct stg_id *hash = marker ? NULL : &object.id;
    bool added =
        stg_db_run(survey->db, "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?)",
                   entry->path, entry->url, entry->etag, entry->size, entry->mtime_ns, hash);
    survey->entries += added;
    survey->bytes += added ? entry->size : 0;
    return check_size(survey, err) < 0 ? -err->code : stg_db_check(survey->db, err);
}

static int on_skipped(void *context, const char *key, const char *reason, struct stg_error *err)
{
    struct stg_survey *survey = context;
    stg_db_run(survey->db, "INSERT OR IGNORE INTO skipped VALUES (?, ?)", key, reason);
    return stg_db_check(survey->db, err);
}

/* The most common kind of shard decides. */
static int lean_of(const char *path)
{
    enum stg_shard_format format = stg_shard_format_by_name(path);
    return (format == STG_SHARD_WEBDATASET) - (format == STG_SHARD_TFRECORD);
}

static void sum_up(struct stg_survey *survey)
{
    STG_AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
        abort();
    int64_t lean = 0;
    survey->entries = 0;
    survey->bytes = 0;
    STG_EACH_ROW (survey->db, "SELECT path, hash, size, hash IS NOT NULL FROM entries") {
        const char *path = stg_row_text(&row, 0);
        struct stg_id id = stg_row_id(&row, 1);
        EVP_DigestUpdate(hash, path, strlen(path) + 1);
        EVP_DigestUpdate(hash, id.bytes, sizeof id.bytes);
        survey->entries++;
        survey->bytes += stg_row_int(&row, 2);
        survey->files += stg_row_int(&row, 3);
        lean += lean_of(path);
    }
    STG_EACH_ROW (survey->db, "SELECT key FROM skipped") {
        EVP_DigestUpdate(hash, stg_row_text(&row, 0), strlen(stg_row_text(&row, 0)) + 1);
        survey->skipped++;
    }
    uint8_t digest[EVP_MAX_MD_SIZE];
    EVP_DigestFinal_ex(hash, digest, NULL);
    memcpy(survey->digest.bytes, digest, sizeof survey->digest.bytes);
    survey->format = lean > 0 ? "webdataset" : lean < 0 ? "tfrecord" : "raw";
}

int stg_survey_run(struct stg_survey *survey, struct stg_stores *stores, const char *dir,
                   const _Atomic bool *cancelled, struct stg_error *err)
{
    struct stg_id name;
    stg_random(&name, sizeof name);
    STG_AUTO_FREE char *path = stg_format("%s/listing-%s", dir, stg_id_text(&name).text);
    int rc = stg_db_open(path, STG_DB_SCRATCH, &survey->db, err);
    if (rc < 0)
        return rc;
    stg_db_script(survey->db, tables);
    const struct stg_listing listing = {
        .store = survey->store,
        .confine = survey->confine,
        .found = on_found,
        .skipped = on_skipped,
        .cancelled = cancelled,
        .context = survey,
    };
    rc = stg_source_list(survey->source, stores, &listing, err);
    if (rc < 0)
        return rc;
    stg_db_script(survey->db, clashes);
    sum_up(survey);
    return stg_db_check(survey->db, err);
}

void stg_survey_clear(struct stg_survey *survey)
{
    stg_db_close(STG_TAKE(survey->db));
    free(STG_TAKE(survey->reach));
}
