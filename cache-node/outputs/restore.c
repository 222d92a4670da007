/* Fetching a blob back from the store, once for all who ask and asked-for pieces first. */
#include "outputs/state.h"
#include "shardstage/text.h"

#define PIECE_BYTES (8 * STG_MIB)
#define RESTORES_MAX 512
#define LOOK_MS 100 /* between looks at what ends a wait */
#define LINGER_MS 5000
#define TRIES_MAX 3 /* of a blob that is evicted before its reader gets to it */

enum piece { MISSING, WANTED, FETCHING, WRITTEN };

struct stg_restore {
    TAILQ_ENTRY(stg_restore) link;
    struct stg_id id;
    uint64_t generation;
    struct stg_object object; /* it owns the strings */
    struct stg_blob_label label;
    struct stg_arrival arrival;
    uint8_t *pieces;
    size_t count;
    size_t unclaimed; /* pieces that are missing or wanted */
    size_t wanted;
    size_t fetching;
    size_t cursor;
    size_t users;
    bool running; /* pieces may be fetched, and read */
    bool ended;   /* it is off the list, and its last user frees it */
    struct stg_error error;
};

static void leave(struct stg_restore *restore)
{
    if (--restore->users > 0 || !restore->ended)
        return;
    free((char *)restore->object.store);
    free((char *)restore->object.url);
    free((char *)restore->object.etag);
    free(restore->pieces);
    free(restore);
}

static void end(struct stg_vault *vault, struct stg_restore *restore)
{
    TAILQ_REMOVE(&vault->restores, restore, link);
    vault->restore_count--;
    restore->ended = true;
    pthread_cond_broadcast(&vault->restored);
}

/* For a user, once no piece is being fetched. Lets go of the lock meanwhile. */
static void conclude(struct stg_vault *vault, struct stg_restore *restore)
{
    struct stg_error error = restore->error;
    restore->running = false;
    pthread_mutex_unlock(&vault->lock);
    if (error.code)
        stg_arrival_abandon(vault, &restore->arrival);
    else if (stg_arrival_finish(vault, &restore->arrival, &restore->label, &error) == 0)
        error.code = 0;
    pthread_mutex_lock(&vault->lock);
    restore->error = error;
    end(vault, restore);
}

/* For its first user. Lets go of the lock meanwhile. */
static void start(struct stg_vault *vault, struct stg_restore *restore)
{
    struct stg_blob_push content = { .blob = restore->id,
                                     .generation = restore->generation,
                                     .size = restore->object.size,
                                     .mtime_ns = stg_wall_ms() * 1000000 - 1000000000 };
    struct stg_error error;
    pthread_mutex_unlock(&vault->lock);
    int rc = stg_arrival_begin(vault, &content, true, &restore->arrival, &error);
    pthread_mutex_lock(&vault->lock);
    if (rc < 0)
        restore->error = error;
    if (rc != 0) {
        end(vault, restore);
        return;
    }
    restore->count = restore->unclaimed = (content.size + PIECE_BYTES - 1) / PIECE_BYTES;
    restore->pieces = stg_alloc(restore->count + 1, 1);
    restore->running = true;
    pthread_cond_broadcast(&vault->restored);
    for (size_t i = 0; i < STG_MIN(restore->count, STG_CREW_MAX); i++)
        stg_crew_call(&vault->restorers);
    if (vault->stopping)
        stg_error_set(&restore->error, ECANCELED, NULL, "the cache node is stopping");
    if (restore->count == 0 || vault->stopping)
        conclude(vault, restore);
}

static int join(struct stg_vault *vault, const struct stg_blob_read *read, struct stg_restore **out,
                struct stg_error *err)
{
    struct stg_restore *restore;
    TAILQ_FOREACH (restore, &vault->restores, link) {
        if (stg_id_equal(&restore->id, &read->blob) && restore->generation == read->generation) {
            restore->users++;
            *out = restore;
            return 0;
        }
    }
    if (vault->restore_count >= RESTORES_MAX)
        return stg_fail(err, ENOSPC, NULL, "the cache node is restoring %d files already",
                        RESTORES_MAX);
    const struct stg_object *object = read->object;
    *out = restore = stg_alloc(1, sizeof *restore);
    *restore = (struct stg_restore){
        .id = read->blob,
        .generation = read->generation,
        .object = { stg_object_identify(object), stg_copy(object->store), stg_copy(object->url),
                    stg_copy(object->etag), object->size, PIECE_BYTES },
        .label = *read->label,
        .users = 1,
    };
    TAILQ_INSERT_TAIL(&vault->restores, restore, link);
    vault->restore_count++;
    start(vault, restore);
    return 0;
}

/* Asks for the pieces of a read, and returns whether they have all been written. */
static bool ask(struct stg_restore *restore, const struct stg_blob_read *read)
{
    bool ready = true;
    size_t last = (read->offset + read->length - 1) / PIECE_BYTES;
    for (size_t i = read->offset / PIECE_BYTES; i <= last && i < restore->count; i++) {
        if (restore->pieces[i] == MISSING) {
            restore->pieces[i] = WANTED;
            restore->wanted++;
        }
        ready &= restore->pieces[i] == WRITTEN;
    }
    return ready;
}

/* Returns a descriptor while the restore runs, or ENOENT once it has ended well. */
static int await(struct stg_vault *vault, struct stg_restore *restore,
                 const struct stg_blob_read *read, const _Atomic bool *cancelled,
                 struct stg_error *err)
{
    while (!restore->ended) {
        if (vault->stopping || (cancelled && *cancelled))
            return stg_fail(err, ECANCELED, NULL, "the restore is no longer waited for");
        if (read->length > 0 && restore->pieces && !restore->error.code && ask(restore, read)) {
            struct stg_blob_name name = stg_blob_name(&restore->arrival.record);
            int fd = openat(restore->arrival.depot->dir_fd, name.text, O_RDONLY | O_CLOEXEC);
            if (fd >= 0)
                return fd;
        }
        stg_wait_until(&vault->restored, &vault->lock, stg_now_ms() + LOOK_MS);
    }
    *err = restore->error;
    return err->code ? -err->code : -ENOENT;
}

int stg_vault_open_range(struct stg_vault *vault, const struct stg_blob_read *read,
                         const _Atomic bool *cancelled, struct stg_blob_state *out,
                         struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    for (int tries = 0;; tries++) {
        int fd = stg_blob_open_to_read(vault, &read->blob, read->generation, out, err);
        struct stg_restore *restore;
        if ((fd != -ENOENT && fd != -ESTALE) || !read->object || tries == TRIES_MAX)
            return fd;
        if (join(vault, read, &restore, err) < 0)
            return -err->code;
        *out =
            (struct stg_blob_state){ .generation = read->generation, .size = restore->object.size };
        fd = await(vault, restore, read, cancelled, err);
        leave(restore);
        if (fd >= 0 || err->code)
            return fd;
    }
}

/* Those that readers wait for come first. Otherwise restores take turns. */
static struct stg_restore *pick(struct stg_vault *vault)
{
    struct stg_restore *restore;
    struct stg_restore *first = NULL;
    TAILQ_FOREACH (restore, &vault->restores, link) {
        if (!restore->running || restore->unclaimed == 0 || restore->error.code)
            continue;
        if (restore->wanted > 0)
            return restore;
        first = first ? first : restore;
    }
    return first;
}

/* The next piece that is wanted, or else missing: readers usually go on from where they are. */
static size_t claim(struct stg_vault *vault, struct stg_restore *restore)
{
    enum piece sought = restore->wanted > 0 ? WANTED : MISSING;
    while (restore->pieces[restore->cursor] != sought)
        restore->cursor = (restore->cursor + 1) % restore->count;
    restore->pieces[restore->cursor] = FETCHING;
    restore->wanted -= sought == WANTED;
    restore->unclaimed--;
    restore->fetching++;
    restore->users++;
    TAILQ_REMOVE(&vault->restores, restore, link);
    TAILQ_INSERT_TAIL(&vault->restores, restore, link);
    return restore->cursor;
}

struct restorer {
    struct stg_vault *vault;
    struct stg_fetcher *fetcher;
    uint8_t *buffer;
    bool done;
    struct stg_error error;
};

static void on_done(struct stg_fetch *fetch, const struct stg_error *error)
{
    struct restorer *restorer = fetch->context;
    restorer->done = true;
    restorer->error = error ? *error : (struct stg_error){ 0 };
}

static bool is_stopping(struct stg_vault *vault)
{
    STG_LOCKED(&vault->lock);
    return vault->stopping;
}

static int fetch_piece(struct restorer *restorer, const struct stg_restore *restore, size_t piece)
{
    struct stg_error *err = &restorer->error;
    if (is_stopping(restorer->vault))
        return stg_fail(err, ECANCELED, NULL, "the cache node is stopping");
    if (!restorer->fetcher && stg_fetcher_new(restorer->vault->stores, &restorer->fetcher, err) < 0)
        return -err->code;
    if (!restorer->buffer && !(restorer->buffer = malloc(PIECE_BYTES)))
        return stg_fail(err, ENOMEM, NULL, "cannot restore a file: %m");
    struct stg_fetch fetch = {
        .object = &restore->object,
        .offset = piece * PIECE_BYTES,
        .length = stg_stripe_length(restore->object.size, PIECE_BYTES, piece),
        .buffer = restorer->buffer,
        .done = on_done,
        .context = restorer,
    };
    restorer->done = false;
    stg_fetcher_start(restorer->fetcher, &fetch);
    for (bool cancelled = false; !restorer->done;
         stg_fetcher_poll(restorer->fetcher, -1, LOOK_MS)) {
        if (!cancelled && (cancelled = is_stopping(restorer->vault)))
            stg_fetcher_cancel(restorer->fetcher, &fetch);
    }
    return err->code ? -err->code
                     : stg_arrival_write(&restore->arrival, fetch.buffer, fetch.length,
                                         fetch.offset, err);
}

static void work(struct restorer *restorer, struct stg_restore *restore)
{
    struct stg_vault *vault = restorer->vault;
    size_t piece = claim(vault, restore);
    pthread_mutex_unlock(&vault->lock);
    int rc = fetch_piece(restorer, restore, piece);
    pthread_mutex_lock(&vault->lock);
    if (rc == 0)
        restore->pieces[piece] = WRITTEN;
    else if (!restore->error.code)
        restore->error = restorer->error;
    pthread_cond_broadcast(&vault->restored);
    if (--restore->fetching == 0 && (restore->unclaimed == 0 || restore->error.code))
        conclude(vault, restore);
    leave(restore);
}

static void put_tools_away(struct restorer *restorer)
{
    stg_fetcher_free(STG_TAKE(restorer->fetcher));
    free(STG_TAKE(restorer->buffer));
}

void *stg_restorer_run(void *argument)
{
    struct restorer restorer = { .vault = argument };
    struct stg_vault *vault = restorer.vault;
    STG_LOCKED(&vault->lock);
    int64_t worked_ms = 0;
    for (struct stg_restore *restore; (restore = pick(vault)) || !vault->stopping;) {
        if (restore) {
            work(&restorer, restore);
            worked_ms = stg_now_ms();
            continue;
        }
        if (stg_now_ms() - worked_ms >= LINGER_MS)
            put_tools_away(&restorer);
        stg_crew_rest(&vault->restorers, &vault->lock, stg_now_ms() + LINGER_MS);
    }
    put_tools_away(&restorer);
    return NULL;
}
