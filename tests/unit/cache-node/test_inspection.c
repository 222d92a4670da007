/* Verdicts on objects as they are staged, from memory, a drive and peers. */
#include "rig.h"

#include "shardstage/api.h"

#include <fcntl.h>
#include <sys/stat.h>

#define RECORD_BYTES 5000 /* with its framing */

static void append_sum(uint8_t *bytes, size_t size)
{
    uint32_t crc = stg_crc32c(0, bytes, size);
    uint32_t masked = htole32((crc >> 15 | crc << 17) + 0xa282ead8);
    memcpy(bytes + size, &masked, sizeof masked);
}

/* Every byte of a TFRecord file is under a checksum, so none can be missed or repeated unseen. */
static const struct sample *records_new(uint64_t records, uint32_t stripe_size)
{
    struct sample *sample = sample_new(records * RECORD_BYTES, stripe_size);
    for (uint64_t at = 0; at < sample->object.size; at += RECORD_BYTES) {
        memcpy(sample->bytes + at, &(uint64_t){ htole64(RECORD_BYTES - 16) }, 8);
        append_sum(sample->bytes + at, 8);
        append_sum(sample->bytes + at + 12, RECORD_BYTES - 16);
    }
    STG_AUTO_CLOSE int fd = MUST(open(sample_source(sample), O_WRONLY));
    MUST(stg_write_all(fd, sample->bytes, sample->object.size));
    MUST(futimens(fd, (struct timespec[]){ { .tv_sec = 1 }, { .tv_sec = 1 } }));
    return sample;
}

static struct stg_order *order_verdict(const struct rig *rig, const struct sample *sample,
                                       uint64_t slots, const struct rig *peer)
{
    struct stg_order *order = rig_order(rig, sample, slots);
    order->inspect = true;
    order->peers = stg_alloc(1, sizeof *order->peers);
    order->peers[order->peer_count++] =
        (struct stg_peer){ stg_copy(stg_server_address(peer->server)), ~slots };
    return order;
}

/* Returns how many of the reports so far have a verdict, each of which must be the right one. */
static size_t take_verdicts(struct rig *rig)
{
    size_t count = 0;
    struct stg_report_list taken;
    stg_reports_take(rig->reports, SIZE_MAX, &taken);
    const struct stg_report *report;
    TAILQ_FOREACH (report, &taken, link) {
        struct stg_record record;
        if (!report->verdict)
            continue;
        assert_null(report->error);
        assert_non_null(stg_shelf_find(&rig->shelf, &report->id, &record));
        assert_int_equal(stg_json_int(report->verdict, "samples"), record.size / RECORD_BYTES);
        assert_int_equal(json_array_size(json_object_get(report->verdict, "problems")), 0);
        count++;
    }
    stg_reports_settle(rig->reports, &taken, true);
    return count;
}

static void changing_orders_and_readers_never_change_a_verdict(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "memory = 16M");
    struct rig *peer = rig_start("p", "1G", "");
    const struct sample *samples[40];
    uint64_t seed = 11;
    for (size_t i = 0; i < STG_COUNT(samples); i++) {
        samples[i] = records_new(1 + next_random(&seed) % 100, BLOCK << i % 3);
        rig_submit(peer, rig_order(peer, samples[i], samples[i]->slots));
    }
    AWAIT(stg_stager_backlog(peer->stager).objects == 0);
    STG_AUTO(stg_link_closep) struct stg_link *link = rig_connect(rig, false);
    for (size_t step = 0; step < 10 * STG_COUNT(samples); step++) {
        bool is_last = step >= 9 * STG_COUNT(samples);
        const struct sample *sample =
            samples[(is_last ? step : next_random(&seed)) % STG_COUNT(samples)];
        uint64_t slots = next_random(&seed) & sample->slots;
        struct stg_order *order = order_verdict(rig, sample, slots ? slots : sample->slots, peer);
        order->inspect = is_last || step % 4 != 0;
        order->verify = step % 5 == 0;
        order->user = (int64_t)step % 3;
        rig_submit(rig, order);
        MUST(link_read(link, sample, next_random(&seed) % sample->object.size, 1, STG_READ_FETCH,
                       &err));
    }
    AWAIT(stg_stager_backlog(rig->stager).objects == 0);
    assert_int_equal(take_verdicts(rig), STG_COUNT(samples));
    rig_stop(rig);
    rig_stop(peer);
}

static void a_stripe_of_several_pieces_is_inspected_in_less_memory_than_it_takes(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "memory = 16M");
    const struct sample *sample = records_new(6000, 20 * STG_MIB);
    rig_submit(rig, order_verdict(rig, sample, sample->slots, rig));
    AWAIT(stg_stager_backlog(rig->stager).objects == 0);
    assert_int_equal(take_verdicts(rig), 1);
    rig_stop(rig);
}

static void a_peer_without_sound_bytes_gives_no_verdict_and_no_read_of_the_store(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    struct rig *peer = rig_start("p", "1G", "");
    const struct sample *sample = records_new(20, BLOCK);
    MUST_FAIL(rig_carry_out(rig, order_verdict(rig, sample, 0x1, peer), &err), EAGAIN,
              "other nodes");
    rig_hold(peer, sample, 0x2);
    flip_byte(sample_path(&peer->shelf.drives[0], sample, ".part").text, BLOCK + 9);
    MUST_FAIL(rig_carry_out(rig, order_verdict(rig, sample, 0x1, peer), &err), EAGAIN, "checksum");

    AWAIT(rig_held(peer, sample) == 0);
    rig_hold(peer, sample, 0x2);
    MUST(unlink(sample_source(sample)));
    rig_submit(rig, order_verdict(rig, sample, 0x1, peer));
    AWAIT(stg_stager_backlog(rig->stager).objects == 0);
    assert_int_equal(take_verdicts(rig), 1);
    rig_stop(rig);
    rig_stop(peer);
}

static void large_verdicts_are_spread_over_calls_and_outlive_a_failed_one(void **state)
{
    (void)state;
    struct stg_reports *reports = stg_reports_new();
    STG_AUTO_JSON json_t *verdict = json_pack("[o]", json_sprintf("%*s", STG_API_BODY_MAX / 8, ""));
    for (uint8_t i = 1; i <= 10; i++)
        stg_reports_end_order(reports, &(struct stg_id){ { i } }, i, NULL, verdict);
    struct stg_report_list taken;
    for (int call = 0; call < 6; call++) {
        assert_int_equal(stg_reports_take(reports, 10, &taken), 2);
        assert_true(json_equal(TAILQ_FIRST(&taken)->verdict, verdict));
        assert_ptr_not_equal(TAILQ_FIRST(&taken)->verdict, verdict); /* another thread frees it */
        stg_reports_settle(reports, &taken, call > 0);
    }
    assert_int_equal(stg_reports_count(reports), 0);
    stg_reports_free(reports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(changing_orders_and_readers_never_change_a_verdict),
        SCRATCH_TEST(a_stripe_of_several_pieces_is_inspected_in_less_memory_than_it_takes),
        SCRATCH_TEST(a_peer_without_sound_bytes_gives_no_verdict_and_no_read_of_the_store),
        cmocka_unit_test(large_verdicts_are_spread_over_calls_and_outlive_a_failed_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
