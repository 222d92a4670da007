"""A lost node, or a lost orchestrator, stops no job."""

import contextlib
import signal

import pytest

from support.reading import InterruptedRead, Job, assert_identical, dataset_folder
from support.shards import MIB, random_files
from support.waiting import wait_until

THREE = dict.fromkeys(["n1", "n2", "n3"], "256M")
FILES = random_files(6, 6 * MIB)
SIZE = 36 * MIB
NO_REBUILD = {"orchestrator.node_timeout": "3s", "orchestrator.rebuild_delay": "1h"}


def pin_and_mount(site, *options):
    site.run("pin", "set", site.bucket.put_all("set/", FILES), "--stripe-size", "1M", *options)
    return dataset_folder(site.start_view("gpu"), "set")


def sent_by_store(site):
    return site.network["s3"].sent_bytes("control")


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
    site = make_site(THREE, settings=NO_REBUILD)
    folder = pin_and_mount(site)

    with InterruptedRead(folder, FILES) as read, fault(site, "n2"):
        read.finish()
        site.wait_for_state("set", "degraded")
        assert site.node_reports()["n2"]["state"] == "down"
        site.minio.stop()

    site.wait_for_state("set", "ready")
    assert_identical(folder, FILES)


@pytest.mark.parametrize("fault", [killed, frozen])
def test_a_reader_uses_the_other_copy_when_the_store_is_off_too(make_site, fault):
    site = make_site(THREE, settings=NO_REBUILD)
    folder = pin_and_mount(site, "--copies", 2)
    site.minio.stop()

    with InterruptedRead(folder, FILES) as read, fault(site, "n1"):
        read.finish()


@pytest.mark.parametrize("copies", [1, 2])
def test_only_lost_stripes_are_rebuilt_and_from_peers_where_they_have_them(make_site, copies):
    site = make_site(THREE, settings=NO_REBUILD | {"orchestrator.rebuild_delay": "2s"})
    folder = pin_and_mount(site, "--copies", copies)
    lost_for_good = site.node_reports()["n3"]["used_bytes"] if copies == 1 else 0
    before = sent_by_store(site)

    site.kill("cache-n3")
    site.wait_for_state("set", "degraded")
    site.wait_for_state("set", "ready")

    assert sent_by_store(site) - before == pytest.approx(lost_for_good, abs=MIB)
    site.minio.stop()
    if copies == 2:
        site.kill("cache-n1")
    assert_identical(folder, FILES)


def test_a_node_is_drained_and_removed_while_a_job_reads_with_the_store_off(make_site):
    site = make_site(THREE)
    folder = pin_and_mount(site)
    site.minio.stop()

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
    site.minio.stop()

    def shared_out():
        used = [node["used_bytes"] for node in site.node_reports().values()]
        return min(used) >= SIZE / 6 and sum(used) == SIZE

    with Job(folder, FILES):
        site.run("node", "resume", "n2")
        site.start_nodes("n3")
        wait_until(shared_out, "every node to hold a share", timeout=60, interval=0.2)


def test_mounts_open_and_read_while_the_orchestrator_is_down(make_site):
    site = make_site(THREE)
    folder = pin_and_mount(site)
    assert_identical(folder, FILES)
    site.minio.stop()

    site.kill("orchestrator")
    site.run("ls", expect=7)
    assert_identical(folder, FILES)
    site.kill("fuse-gpu", signal.SIGTERM)
    site.start_view("gpu")
    assert_identical(folder, FILES)

    site.start_orchestrator()
    site.wait_for_state("set", "ready")
    assert [pin["user"] for pin in site.show("set")["pins"]] == ["root"]
