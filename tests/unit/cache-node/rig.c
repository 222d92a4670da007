#include "rig.h"

#include <signal.h>

const struct stg_key rig_key = { "the key of the unit tests" };

struct rig *rig_start(const char *name, const char *drive_size, const char *settings)
{
    signal(SIGPIPE, SIG_IGN);
    struct rig *rig = stg_alloc(1, sizeof *rig);
    struct path root = scratch_path("");
    STG_AUTO_FREE char *text =
        stg_format("[cluster]\nrun_dir = %1$s\n[store default]\nroot = %1$sstore\n[cache]\n"
                   "listen = 127.0.0.1:0\npath = %1$s%2$s-0:%3$s\npath = %1$s%2$s-1:%3$s\n%4$s\n",
                   root.text, name, drive_size, settings);
    struct stg_config_request request = {
        .path = "test.conf", .text = text, .name = name, .environment = &(struct stg_strings){ 0 }
    };
    struct stg_drive_watcher watcher = alarms_watcher(&rig->alarms);
    rig->reports = stg_reports_new();
    MUST(stg_config_load(&request, &rig->config, &err));
    MUST(stg_shelf_open(&rig->shelf, &rig->config->cache, &watcher, &err));
    MUST(stg_vault_open(rig->config, &rig->shelf, &rig->vault, &err));
    MUST(stg_server_new(rig->config, &rig_key, &rig->server, &err));
    MUST(stg_stager_start(rig->config, &rig_key, &rig->shelf, rig->reports, &rig->stager, &err));
    stg_server_start(rig->server, &rig->shelf, rig->stager, rig->vault);
    return rig;
}

void rig_stop(struct rig *rig)
{
    stg_server_stop(rig->server);
    stg_stager_stop(rig->stager);
    stg_vault_stop(rig->vault);
    stg_server_free(rig->server);
    stg_vault_close(rig->vault);
    stg_stager_free(rig->stager);
    stg_shelf_close(&rig->shelf);
    stg_reports_free(rig->reports);
    stg_config_release(rig->config);
    free(rig);
}

struct stg_order *rig_order(const struct rig *rig, const struct sample *sample, uint64_t slots)
{
    static int64_t orders_made;
    struct stg_order *order = stg_order_new(&sample->object);
    order->number = ++orders_made;
    order->slots = slots;
    order->drive = rig->shelf.drives[0].id;
    return order;
}

void rig_submit(struct rig *rig, struct stg_order *order)
{
    stg_stager_submit(rig->stager, &order, 1);
}

static int64_t take_outcome(struct rig *rig, struct stg_error *err)
{
    int64_t number = 0;
    struct stg_report_list taken;
    while (!number && stg_reports_take(rig->reports, 1, &taken)) {
        const struct stg_report *report = TAILQ_FIRST(&taken);
        number = report->order;
        *err = report->error ? *report->error : (struct stg_error){ 0 };
        stg_reports_settle(rig->reports, &taken, true);
    }
    return number;
}

int64_t rig_await(struct rig *rig, struct stg_error *err)
{
    int64_t number;
    AWAIT((number = take_outcome(rig, err)));
    return number;
}

int rig_carry_out(struct rig *rig, struct stg_order *order, struct stg_error *err)
{
    int64_t number = order->number;
    rig_submit(rig, order);
    assert_int_equal(rig_await(rig, err), number);
    return -err->code;
}

void rig_hold(struct rig *rig, const struct sample *sample, uint64_t slots)
{
    MUST(rig_carry_out(rig, rig_order(rig, sample, slots), &err));
    assert_int_equal(rig_held(rig, sample), slots);
}

uint64_t rig_held(struct rig *rig, const struct sample *sample)
{
    struct stg_record record;
    struct stg_drive *drive = stg_shelf_find(&rig->shelf, &sample->object.id, &record);
    return drive ? sample_held(drive, sample) : 0;
}

struct stg_link *rig_connect(const struct rig *rig, bool local)
{
    STG_AUTO_FREE char *socket_path = stg_config_node_socket(rig->config, rig->config->name);
    const char *address = local ? socket_path : stg_server_address(rig->server);
    struct stg_link *link = NULL;
    MUST(stg_link_connect(address, &rig_key, "reader", PATIENCE_MS, &link, &err));
    return link;
}

int link_read(struct stg_link *link, const struct sample *sample, uint64_t offset, uint32_t length,
              uint32_t flags, struct stg_error *err)
{
    const struct stg_link_read read = { &sample->object, offset, length, flags };
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(length, 1);
    if (stg_link_send_read(link, &read, err) < 0 ||
        stg_link_receive_read(link, &read, bytes, err) < 0)
        return -err->code;
    assert_true(memcmp(bytes, sample->bytes + offset, length) == 0);
    return 0;
}
