/* Starting and stopping. */
#include "outputs/file.h"
#include "outputs/remote.h"
#include "outputs/spares.h"
#include "shardstage/system.h"
#include "shared.h"
#include "supervisor/keep.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#define LOCALS_BYTES (STG_FILES_MAX * sizeof(struct stg_local))
#define DRAIN_MS 2000

/* A queued write holds its data, so the queues that take writes are short. */
static const struct {
    const char *name;
    size_t threads_max;
    size_t queue_max;
} duties[STG_DUTIES] = {
    [STG_DUTY_NAMES] = { "output-names", 64, 65536 },
    [STG_DUTY_FILES] = { "output-files", 64, 65536 },
    [STG_DUTY_ROOM] = { "output-room", 64, 1024 },
    [STG_DUTY_READS] = { "output-reads", 32, 65536 },
    [STG_DUTY_AHEAD] = { "output-ahead", 16, 65536 },
    [STG_DUTY_CHORES] = { "output-chores", 16, STG_FILES_MAX },
};

static int open_ledger(struct stg_outputs *outputs, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = stg_keep_inherit(outputs->view->board, STG_KEEP_LEDGER);
    if (fd >= 0)
        return stg_ledger_attach(fd, &outputs->ledger, err);
    int rc = stg_ledger_new(&outputs->ledger, err);
    if (rc == 0)
        stg_keep_put(outputs->view->board, STG_KEEP_LEDGER, stg_ledger_fd(outputs->ledger), true);
    return rc;
}

/* If the kernel does not say, each mount counts as a boot. */
static char *name_boot(const struct stg_ledger *ledger)
{
    char *id = NULL;
    if (stg_read_file("/proc/sys/kernel/random/boot_id", 64, &id, NULL, &(struct stg_error){ 0 }) <
        0)
        return stg_format("%" PRIx64, stg_ledger_identity(ledger));
    id[strcspn(id, "\n")] = '\0';
    return id;
}

int stg_outputs_new(struct stg_view *view, const struct stg_key *key, struct stg_outputs **out,
                    struct stg_error *err)
{
    const struct stg_config *config = view->config;
    struct stg_outputs *outputs = stg_alloc(1, sizeof *outputs);
    outputs->view = view;
    outputs->config = config;
    outputs->key = key;
    if (strcmp(config->view.node, "none") != 0)
        outputs->node_socket = stg_config_node_socket(config, config->view.node);
    outputs->spool = config->view.spool ? stg_copy(config->view.spool)
                                        : stg_format("%s/spool", config->view.state_dir);
    outputs->spool_in_use = true;
    outputs->stores = stg_stores_new(config);
    outputs->spares = stg_spares_new();
    outputs->listings = json_object();
    for (size_t i = 0; i < STG_DUTIES; i++)
        outputs->pools[i] =
            stg_pool_new(duties[i].name, duties[i].threads_max, duties[i].queue_max);
    pthread_mutex_init(&outputs->lock, NULL);
    pthread_cond_init(&outputs->turn_ended, NULL);
    pthread_cond_init(&outputs->keeper_wake, NULL);
    void *locals = NULL;
    int rc = stg_sparse_new(LOCALS_BYTES, &locals, err);
    outputs->locals = locals;
    if (rc < 0 || (rc = open_ledger(outputs, err)) < 0) {
        stg_outputs_free(outputs);
        return rc;
    }
    outputs->boot = name_boot(outputs->ledger);
    *out = outputs;
    return 0;
}

int stg_outputs_start(struct stg_outputs *outputs, struct stg_error *err)
{
    int rc = stg_spawn(&outputs->keeper, "output-keeper", stg_keeper_run, outputs, err);
    outputs->keeping = rc == 0;
    return rc;
}

void stg_outputs_reload(struct stg_outputs *outputs, const struct stg_config *config)
{
    stg_stores_reload(outputs->stores, config);
}

static bool has_releases(struct stg_outputs *outputs)
{
    STG_HOLD(&outputs->lock);
    for (struct stg_file *file = NULL;
         (file = stg_ledger_next(outputs->ledger, STG_FILES, file));) {
        if (file->writers == 0 && (file->leased || file->commit.request))
            return true;
    }
    return false;
}

void stg_outputs_stop(struct stg_outputs *outputs)
{
    /* Files that were closed a moment ago would otherwise stay leased until that lapses. */
    int64_t until_ms = stg_now_ms() + DRAIN_MS;
    while (outputs->keeping && !outputs->silent_ms && has_releases(outputs) &&
           stg_now_ms() < until_ms)
        stg_sleep_ms(1);
    pthread_mutex_lock(&outputs->lock);
    outputs->stopping = true;
    pthread_cond_signal(&outputs->keeper_wake);
    pthread_mutex_unlock(&outputs->lock);
    if (outputs->keeping)
        pthread_join(outputs->keeper, NULL);
    outputs->keeping = false;
    for (size_t i = 0; i < STG_DUTIES; i++)
        stg_pool_stop(outputs->pools[i]);
}

/* The node publishes what was still open, once it sees that no writer is left. */
static void close_files(struct stg_outputs *outputs)
{
    for (struct stg_file *file = NULL;
         (file = stg_ledger_next(outputs->ledger, STG_FILES, file));) {
        struct stg_local *local = stg_file_local(outputs, file);
        stg_close_fdp(&local->read_fd);
        stg_close_fdp(&local->write_fd);
        stg_remote_release(local->remote);
    }
}

void stg_outputs_free(struct stg_outputs *outputs)
{
    if (!outputs)
        return;
    stg_outputs_stop(outputs);
    if (outputs->ledger)
        close_files(outputs);
    for (size_t i = 0; i < STG_DUTIES; i++)
        stg_pool_free(outputs->pools[i]);
    stg_spares_free(outputs->spares);
    stg_stores_free(outputs->stores);
    stg_ledger_free(outputs->ledger);
    if (outputs->locals)
        munmap(outputs->locals, LOCALS_BYTES);
    json_decref(outputs->listings);
    free(outputs->node_socket);
    free(outputs->spool);
    free(outputs->boot);
    free(outputs);
}
