/* The orders that a node is given, about datasets and about outputs. */
#include "../fuzz.h"

#include "outputs/orders/errand.h"
#include "shardstage/api.h"
#include "stage/order.h"

static void parse_order(const json_t *json)
{
    struct stg_order *order = NULL;
    struct stg_error err;
    if (!fuzz_accepted(stg_order_parse(json, &order, &err), &err))
        return;
    const struct stg_object *object = &order->object;
    assert_true(order->peer_count <= STG_ORDER_PEERS_MAX);
    if (order->slots) {
        assert_true(object->size <= STG_OBJECT_MAX && stg_stripe_size_valid(object->stripe_size));
        assert_true(strlen(object->url) <= STG_URL_MAX && strlen(object->etag) <= STG_ETAG_MAX);
    }
    stg_order_free(order);
}

void fuzz_one(char *text, size_t size)
{
    STG_AUTO_JSON json_t *json = json_loadb(text, size, 0, NULL);
    struct stg_errand errand = { 0 };
    struct stg_error err;
    parse_order(json);
    if (fuzz_accepted(stg_errand_parse(json, &errand, &err), &err))
        assert_true(errand.deed < STG_DO_ABORT);
    stg_errand_clear(&errand);
}

#define ID "'0123456789abcdef0123456789abcdef'"

void fuzz_seeds(void)
{
    static const char *const deeds[] = { "put",       "put_text", "copy",  "delete", "cancel",
                                         "replicate", "restore",  "clean", "drop" };
    fuzz_seed_text("{'order':17,'id':" ID ",'store':'default','url':'s3://b/a%20b','etag':'e',"
                   "'size':33554432,'stripe_size':8388608,'slots':'f','drive':" ID ",'user':7,"
                   "'priority':1,'inspect':true,'peers':[{'address':'n2:7471','slots':'3'}]}");
    EACH (deed, deeds) {
        STG_AUTO_FREE char *order = stg_format(
            "{'order':2,'do':'%s','after':1,'target':1,'blob':" ID ",'generation':5,'size':9,"
            "'store':'default','url':'s3://b/k','expect':'e','text':'t','link':true,"
            "'from':{'url':'s3://b/j','etag':'e','size':9},'to':{'name':'n2','address':'n2:1'},"
            "'object':{'store':'default','url':'s3://b/j','etag':'e'},'label':{'output':4,"
            "'name':'runs','store':'default','url':'s3://b/','ino':9,'path':'k','mode':420}}",
            *deed);
        fuzz_seed_text(order);
    }
}
