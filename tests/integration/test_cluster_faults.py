"""A lost node, or a lost orchestrator, stops no job."""

import contextlib
import shutil
import signal
import time

import pytest

from support.reading import InterruptedRead, Job, assert_identical, dataset_folder
from support.shards import KIB, MIB, random_files
from support.waiting import wait_until

THREE = dict.fromkeys(["n1", "n2", "n3"], "256M")
FILES = random_files(6, 6 * MIB)
SIZE = 36 * MIB
QUICK = {"orchestrator.node_timeout": "3s"}


def pin_and_mount(site, *options):
    site.run("pin", "set", site.bucket.put_all("set/", FILES), "--stripe-size", "1M", *options)
    return dataset_folder(site.start_view("gpu"), "set")


def sent_by_store(site):
    return site.network["s3"].sent_bytes("control")


def used_bytes(site):
    return [node["used_bytes"] for node in site.node_reports().values()]


def is_shared_out(site):
    used = used_bytes(site)
    return min(used) >= SIZE / 6 and sum(used) == SIZE


@contextlib.contextmanager
def killed(site, host):
    site.kill(f"cache-{host}")
    yield
    site.start_nodes(host)


def frozen(site, host):
    return site.frozen(f"cache-{host}")


def cut_off(site, host):
    return site.network[host].cut_off()


@pytest.mark.parametrize("fault", [killed, frozen, cut_off])
def test_a_reader_uses_the_store_while_a_node_is_away_and_the_node_keeps_its_data(make_site, fault):
    site = make_site(THREE, settings=QUICK)
    folder = pin_and_mount(site)

    with InterruptedRead(folder, FILES) as read, fault(site, "n2"):
        read.finish()
        site.wait_for_state("set", "degraded")
        assert site.node_reports()["n2"]["state"] == "down"
        site.server.stop()

    site.wait_for_state("set", "ready")
    assert_identical(folder, FILES)


@pytest.mark.parametrize("fault", [killed, frozen])
def test_a_reader_uses_the_other_copy_when_the_store_is_off_too(make_site, fault):
    site = make_site(THREE, settings=QUICK)
    folder = pin_and_mount(site, "--copies", 2)
    site.server.stop()

    with InterruptedRead(folder, FILES) as read, fault(site, "n1"):
        read.finish()


@pytest.mark.parametrize("copies", [1, 2])
def test_a_reader_stops_asking_a_slow_node(make_site, copies):
    site = make_site(THREE)
    folder = pin_and_mount(site, "--copies", copies)
    if copies == 2:
        site.server.stop()
    slow = site.network["n1"]

    def sent_in_a_pass():
        before = slow.sent_bytes("data")
        assert_identical(folder, FILES)
        return slow.sent_bytes("data") - before

    def is_avoided_after_a_slow_pass():
        # It answers and reports, but would take minutes over its share.
        slow.shape(64 * KIB)
        assert sent_in_a_pass() < 2 * MIB
        slow.unshape()
        return sent_in_a_pass() < 4 * MIB

    assert sent_in_a_pass() > 6 * MIB
    # On a busy machine its first rest may end too soon to be seen; each further one is longer.
    assert any(is_avoided_after_a_slow_pass() for _ in range(3))
    assert site.node_reports()["n1"]["state"] == "up"
    wait_until(lambda: sent_in_a_pass() > 6 * MIB, "the node to be asked again", interval=1)


def test_a_failed_drive_costs_only_its_own_stripes_which_peers_restore(make_site):
    site = make_site(THREE | {"n1": "128M 128M"})
    site.reconfigure(rebuild_delay="1s")
    folder = pin_and_mount(site, "--copies", 2)
    site.server.stop()
    lost, kept = (drive["used_bytes"] for drive in site.node_reports()["n1"]["drives"])
    assert lost > 0 and kept > 0

    def restored():
        bad, good = site.node_reports()["n1"]["drives"]
        assert not good["error"] and good["used_bytes"] >= kept
        return bad["error"] and sum(used_bytes(site)) - bad["used_bytes"] == 2 * SIZE

    with Job(folder, FILES):
        shutil.rmtree(site.drive("n1", 0))
        wait_until(restored, "two copies on the other drives", interval=0.2)
        site.wait_for_state("set", "ready")

    assert site.node_reports()["n1"]["state"] == "up"
    assert str(site.drive("n1", 0)) in site.run("nodes").stdout
    site.kill("cache-n2")
    assert_identical(folder, FILES)


def test_a_rebuild_keeps_to_its_rate_and_a_node_that_returns_late_still_counts(make_site):
    site = make_site(THREE, settings=QUICK | {"cache.rebuild_rate": "1K"})
    site.reconfigure(rebuild_delay="1s")
    folder = pin_and_mount(site)
    share = site.node_reports()["n3"]["used_bytes"]
    before = sent_by_store(site)

    site.kill("cache-n3")
    wait_until(lambda: "rebuilding" in site.log("orchestrator"), "n3 to be given up")
    time.sleep(1.5)  # With no limit, the rebuild takes a fraction of this.
    assert site.show("set")["state"] == "degraded"
    assert sent_by_store(site) - before < share / 2

    site.server.stop()
    site.start_nodes("n3")
    site.wait_for_state("set", "ready")
    assert_identical(folder, FILES)


def test_a_node_that_returns_after_a_rebuild_takes_a_share_and_leaves_no_surplus(make_site):
    site = make_site(THREE, settings=QUICK)
    site.reconfigure(rebuild_delay="1s")
    folder = pin_and_mount(site)
    site.kill("cache-n3")
    wait_until(lambda: sum(used_bytes(site)[:2]) == SIZE, "the rebuild", interval=0.2)
    site.server.stop()

    with Job(folder, FILES):
        site.start_nodes("n3")
        wait_until(lambda: is_shared_out(site), "every node to hold a share", interval=0.2)
    assert site.show("set")["state"] == "ready"


@pytest.mark.parametrize("copies", [1, 2])
def test_only_lost_stripes_are_rebuilt_and_from_peers_where_they_have_them(make_site, copies):
    site = make_site(THREE, settings=QUICK)
    folder = pin_and_mount(site, "--copies", copies)
    lost_for_good = site.node_reports()["n3"]["used_bytes"] if copies == 1 else 0
    before = sent_by_store(site)

    site.kill("cache-n3")
    site.wait_for_state("set", "degraded")
    site.reconfigure(rebuild_delay="1s")
    site.wait_for_state("set", "ready")

    assert sent_by_store(site) - before == pytest.approx(lost_for_good, abs=MIB)
    site.server.stop()
    if copies == 2:
        site.kill("cache-n1")
    assert_identical(folder, FILES)


def test_a_node_is_drained_and_removed_while_a_job_reads_with_the_store_off(make_site):
    site = make_site(THREE)
    folder = pin_and_mount(site)
    site.server.stop()

    with Job(folder, FILES):
        assert "drain" in site.run("node", "remove", "n1", expect=1).stderr
        site.run("node", "drain", "n1")
        site.wait_for_nodes("drained", "n1")
        site.kill("cache-n1", signal.SIGTERM)
        site.run("node", "remove", "n1")

    assert sorted(site.node_reports()) == ["n2", "n3"]
    assert site.show("set")["state"] == "ready"


def test_a_new_node_and_a_resumed_one_take_their_shares_while_a_job_reads(make_site):
    site = make_site(THREE, started=["n1", "n2"])
    site.run("node", "drain", "n2")
    folder = pin_and_mount(site)
    assert site.node_reports()["n2"]["used_bytes"] == 0
    site.server.stop()

    with Job(folder, FILES):
        site.run("node", "resume", "n2")
        site.start_nodes("n3")
        wait_until(
            lambda: is_shared_out(site), "every node to hold a share", timeout=60, interval=0.2
        )


def test_mounts_open_and_read_while_the_orchestrator_is_down(make_site):
    site = make_site(THREE)
    folder = pin_and_mount(site)
    assert_identical(folder, FILES)
    site.server.stop()

    site.kill("orchestrator")
    site.run("ls", expect=7)
    assert_identical(folder, FILES)
    site.kill("fuse-gpu", signal.SIGTERM)
    site.start_view("gpu")
    assert_identical(folder, FILES)

    site.start_orchestrator()
    site.wait_for_state("set", "ready")
    assert [pin["user"] for pin in site.show("set")["pins"]] == ["root"]
