#include "outputs/spares.h"

#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <string.h>

#define SPARES_MAX 64

struct spare {
    char *key;
    void *item;
    void (*release)(void *item);
    int64_t since_ms;
};

struct stg_spares {
    pthread_mutex_t lock;
    struct spare items[SPARES_MAX + 1]; /* the oldest first */
    size_t count;
};

struct stg_spares *stg_spares_new(void)
{
    struct stg_spares *spares = stg_alloc(1, sizeof *spares);
    pthread_mutex_init(&spares->lock, NULL);
    return spares;
}

void stg_spares_free(struct stg_spares *spares)
{
    if (spares)
        stg_spares_trim(spares, 0);
    free(spares);
}

static struct spare take_at(struct stg_spares *spares, size_t index)
{
    struct spare *place = &spares->items[index];
    free(STG_TAKE(place->key));
    const struct spare spare = *place;
    memmove(place, place + 1, (--spares->count - index) * sizeof spare);
    return spare;
}

void *stg_spares_take(struct stg_spares *spares, const char *key)
{
    STG_HOLD(&spares->lock);
    for (size_t i = spares->count; i-- > 0;) {
        if (strcmp(spares->items[i].key, key) == 0)
            return take_at(spares, i).item;
    }
    return NULL;
}

void stg_spares_put(struct stg_spares *spares, const char *key, void *item,
                    void (*release)(void *item))
{
    pthread_mutex_lock(&spares->lock);
    spares->items[spares->count++] = (struct spare){ stg_copy(key), item, release, stg_now_ms() };
    const struct spare oldest =
        spares->count > SPARES_MAX ? take_at(spares, 0) : (struct spare){ 0 };
    pthread_mutex_unlock(&spares->lock);
    if (oldest.item)
        oldest.release(oldest.item);
}

static struct spare take_idle(struct stg_spares *spares, int64_t idle_ms)
{
    STG_HOLD(&spares->lock);
    bool idle = spares->count > 0 && stg_now_ms() - spares->items[0].since_ms >= idle_ms;
    return idle ? take_at(spares, 0) : (struct spare){ 0 };
}

void stg_spares_trim(struct stg_spares *spares, int64_t idle_ms)
{
    for (struct spare spare; (spare = take_idle(spares, idle_ms)).item;)
        spare.release(spare.item);
}
