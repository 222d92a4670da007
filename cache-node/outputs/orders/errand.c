#include "outputs/orders/errand.h"

#include "shardstage/api.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* What an order must have. */
enum { BLOB = 1, GENERATION = 2, KEY = 4, TEXT = 8, SOURCE = 16, LABEL = 32, PEER = 64 };

static const struct {
    const char *name;
    unsigned needs;
} deeds[] = {
    [STG_DO_PUT] = { "put", BLOB | GENERATION | KEY },
    [STG_DO_PUT_TEXT] = { "put_text", KEY | TEXT },
    [STG_DO_COPY] = { "copy", KEY | SOURCE },
    [STG_DO_DELETE] = { "delete", KEY },
    [STG_DO_CANCEL] = { "cancel", 0 },
    [STG_DO_REPLICATE] = { "replicate", BLOB | GENERATION | PEER },
    [STG_DO_RESTORE] = { "restore", BLOB | GENERATION | SOURCE | LABEL },
    [STG_DO_CLEAN] = { "clean", BLOB | GENERATION },
    [STG_DO_DROP] = { "drop", BLOB },
};

static char *copy_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? stg_copy(text) : NULL;
}

static char *decoded(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? stg_percent_decode(text) : NULL;
}

static bool take_source(const json_t *order, struct stg_errand *errand)
{
    bool copies = errand->deed == STG_DO_COPY;
    const json_t *json = json_object_get(order, copies ? "from" : "object");
    struct stg_object *source = &errand->source;
    source->store = copy_of(copies ? order : json, "store");
    source->url = decoded(json, "url");
    source->etag = decoded(json, "etag");
    source->size = stg_json_int(copies ? json : order, "size");
    return source->store && source->url && source->etag && source->size <= STG_OBJECT_MAX;
}

static bool take_label(const json_t *order, struct stg_errand *errand)
{
    const json_t *json = json_object_get(order, "label");
    struct stg_error ignored;
    if (!json_is_object(json))
        return false;
    STG_AUTO_FREE struct stg_blob_label *label = stg_alloc(1, sizeof *label);
    if (stg_blob_label_from_json(json, label, &ignored) == 0)
        errand->label = STG_TAKE(label);
    return errand->label;
}

/* Returns what it found. */
static unsigned take_fields(const json_t *order, struct stg_errand *errand)
{
    int64_t generation = stg_json_int(order, "generation");
    errand->generation = STG_MAX(generation, 0);
    errand->after = stg_json_int(order, "after");
    errand->target = stg_json_int(order, "target");
    errand->store = copy_of(order, "store");
    errand->url = decoded(order, "url");
    errand->expect = decoded(order, "expect");
    errand->text = decoded(order, "text");
    errand->address = copy_of(json_object_get(order, "to"), "address");
    errand->force = stg_json_bool(order, "force");
    errand->link = stg_json_bool(order, "link");
    errand->keep = stg_json_bool(order, "keep");
    return (stg_id_parse(stg_json_string(order, "blob"), &errand->blob) ? BLOB : 0) |
           (json_is_integer(json_object_get(order, "generation")) ? GENERATION : 0) |
           (errand->store && errand->url ? KEY : 0) | (errand->text ? TEXT : 0) |
           (take_source(order, errand) ? SOURCE : 0) | (take_label(order, errand) ? LABEL : 0) |
           (errand->address ? PEER : 0);
}

int stg_errand_parse(const json_t *order, struct stg_errand *out, struct stg_error *err)
{
    const char *name = stg_json_string(order, "do");
    *out = (struct stg_errand){ .number = stg_json_int(order, "order") };
    while (out->deed < STG_COUNT(deeds) && strcmp(deeds[out->deed].name, name) != 0)
        out->deed++;
    if (out->deed == STG_COUNT(deeds) || (deeds[out->deed].needs & ~take_fields(order, out)))
        return stg_fail(err, EPROTO, "run the same release of Shardstage on every host",
                        "the node does not understand order %" PRId64 " (%.20s)", out->number,
                        name);
    out->token = out->deed == STG_DO_PUT
                     ? stg_format("%s-%" PRIu64, stg_id_text(&out->blob).text, out->generation)
                     : stg_format("order-%" PRId64, out->number);
    return 0;
}

void stg_errand_clear(struct stg_errand *errand)
{
    const void *owned[] = { errand->label,       errand->store,      errand->url,
                            errand->expect,      errand->token,      errand->text,
                            errand->address,     errand->source.url, errand->source.etag,
                            errand->source.store };
    for (size_t i = 0; i < STG_COUNT(owned); i++)
        free((void *)owned[i]);
    *errand = (struct stg_errand){ .number = errand->number };
}
