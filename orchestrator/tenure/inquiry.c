#include "tenure/inquiry.h"

#include "shardstage/term.h"

#define NODES_MAX 3
#define TIMEOUT_MS 600

static int64_t ask_node(const struct stg_inquiry *inquiry, const char *address)
{
    STG_AUTO(stg_link_closep) struct stg_link *link = NULL;
    struct stg_error silence;
    int64_t number = 0;
    if (stg_link_connect(address, inquiry->key, inquiry->config->name, TIMEOUT_MS, &link,
                         &silence) == 0)
        stg_link_term(link, inquiry->key, &number, &silence);
    return number;
}

static int ask(struct stg_thread *thread, const _Atomic bool *cancelled, struct stg_error *err)
{
    struct stg_inquiry *inquiry = (struct stg_inquiry *)thread;
    STG_AUTO(stg_api_freep) struct stg_api *api = stg_api_new(inquiry->config, inquiry->key);
    stg_api_call(api, "GET", "/v1/term", NULL, TIMEOUT_MS, NULL, err);
    inquiry->latest = stg_witness_knows().number;
    for (size_t i = 0; i < inquiry->addresses.count && !*cancelled; i++) {
        int64_t number = ask_node(inquiry, inquiry->addresses.items[i]);
        inquiry->latest = STG_MAX(inquiry->latest, number);
    }
    return 0;
}

bool stg_inquiry_start(struct stg_service *service, struct stg_inquiry *inquiry)
{
    const struct stg_cluster *cluster = &service->catalog->cluster;
    stg_inquiry_clear(inquiry);
    inquiry->config = stg_config_hold(service->config);
    inquiry->key = service->key;
    for (size_t i = 0; i < cluster->count && inquiry->addresses.count < NODES_MAX; i++) {
        const struct stg_node *node = cluster->nodes[inquiry->next_node++ % cluster->count];
        if (node->address && !node->removed)
            stg_strings_add(&inquiry->addresses, node->address);
    }
    inquiry->thread.run = ask;
    struct stg_error ignored; /* the next tick tries again */
    return stg_thread_start(service->threads, &inquiry->thread, &ignored) == 0;
}

void stg_inquiry_clear(struct stg_inquiry *inquiry)
{
    stg_config_release(STG_TAKE(inquiry->config));
    stg_strings_clear(&inquiry->addresses);
}
