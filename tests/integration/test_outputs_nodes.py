"""Outputs while their cache nodes crash, vanish or fill up."""

import errno
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import needs
from support.faulty_s3 import is_commit, is_put
from support.metrics import Scrape, address
from support.outputs import SETTINGS, Output, opened, write_synced
from support.shards import MIB
from support.site import WatchedSite
from support.waiting import wait_until

HOSTS = ("n1", "n2")
PART = 5 * MIB
MODEL = random.Random(6).randbytes(2 * PART + 7)
PARTS = {
    "store.default.part_size": "5M",
    "store.default.upload_parts": 1,
    "store.default.max_parts": 10,
}
LOSS = {"orchestrator.node_timeout": "2s", "orchestrator.rebuild_delay": "0s"}


class RevivableSite(WatchedSite):
    def revive(self, host):
        self.start_daemon(f"cache-{host}", "cache", host)


@pytest.fixture(scope="module")
def shared_site(programs):
    needs.separate_hosts()
    with RevivableSite(programs, dict.fromkeys(HOSTS, "1G"), None, SETTINGS | PARTS | LOSS) as site:
        site.start()
        for host in HOSTS:
            site.start_view(host)
        yield site


@pytest.fixture
def site(shared_site, show_logs):
    shared_site.proxy.forget()
    yield show_logs(shared_site)
    shared_site.proxy.heal()
    for host in HOSTS:
        if f"cache-{host}" not in shared_site.pids():
            shared_site.revive(host)
    shared_site.wait_for_nodes("up", *HOSTS)


@pytest.fixture
def output(site):
    return Output(site, site.bucket)


def upload_errors(site):
    with site.network["n1"].entered():
        return Scrape(address(site.dir / "hosts/n1/run", "cache"))("cache_upload_errors_total")


def part_number(request):
    return int(request.query.get("partNumber", 0))


def kill_at(site, when, answered, hosts=("n1",)):
    """Kills nodes at the next such request, which the store acts on or not. Returns an Event."""
    killed = threading.Event()

    def action(_request, forward):
        if answered:
            forward()
        for host in hosts:
            site.kill(f"cache-{host}")
        killed.set()
        raise ConnectionResetError

    site.proxy.intercept(action, when, times=1)
    return killed


def test_a_writer_goes_on_through_a_kill_of_its_node_after_every_call(site, output):
    folder = output.on("n1")
    (folder / "step.tmp").mkdir()
    steps = "import os, sys\nfor line in sys.stdin: exec(line); print('done', flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", steps], cwd=folder, text=True, **pipes) as writer:
        for call in (
            "fd = os.open('step.tmp/model', os.O_RDWR | os.O_CREAT)",
            "os.write(fd, b'first')",
            "os.fsync(fd)",
            "os.write(fd, b'x' * 9_000_000)",
            "os.close(fd)",
            "os.rename('step.tmp', 'step')",
        ):
            print(call, file=writer.stdin, flush=True)
            assert writer.stdout.readline() == "done\n", call
            site.kill("cache-n1")
            site.revive("n1")

    data = b"first" + b"x" * 9_000_000
    assert (output.on("n2") / "step/model").read_bytes() == data
    assert output.flushed() == {"step/model": data}


def test_synced_bytes_are_uploaded_though_node_and_mount_die_with_the_file_open(site, output):
    with opened(output.on("n1") / "model") as fd:
        os.write(fd, MODEL)
        os.fsync(fd)
        site.kill("cache-n1")
        site.kill("fuse-n1")
    site.revive("n1")
    site.start_view("n1")

    wait_until(lambda: output.stored() == {"model": MODEL}, "the upload", interval=0.2)


@pytest.mark.parametrize(
    ("when", "answered", "parts_sent"),
    [
        pytest.param(lambda request: "uploads" in request.query, True, [1, 2, 3], id="begun"),
        pytest.param(lambda request: part_number(request) == 3, False, [1, 2, 3, 3], id="part"),
        pytest.param(is_commit, False, [1, 2, 3], id="completing"),
        pytest.param(is_commit, True, [1, 2, 3], id="completed"),
    ],
)
def test_an_upload_is_resumed_after_a_kill(site, output, when, answered, parts_sent):
    killed = kill_at(site, when, answered)
    write_synced(output.on("n1") / "model", MODEL)
    assert killed.wait(30)
    site.revive("n1")

    assert output.flushed() == {"model": MODEL}
    assert [part_number(each) for each in site.proxy.requests if is_put(each)] == parts_sent
    assert not site.bucket.unfinished(f"{output.prefix}model")


def test_an_upload_pauses_in_a_long_absence_of_the_orchestrator_and_keeps_its_parts(site, output):
    before = upload_errors(site)
    with site.proxy.withheld(lambda request: part_number(request) == 3):
        write_synced(output.on("n1") / "model", MODEL)
        wait_until(lambda: any(part_number(each) == 3 for each in site.proxy.requests))
        site.kill("orchestrator")
        try:
            wait_until(lambda: upload_errors(site) > before, "the order to lapse", 10)
        finally:
            site.start_orchestrator()

    assert output.flushed() == {"model": MODEL}
    sent = [part_number(each) for each in site.proxy.requests if is_put(each)]
    assert sent in ([1, 2, 3], [1, 2, 3, 3])


@pytest.mark.parametrize("when", [is_commit, lambda request: request.method == "DELETE"])
def test_a_rename_reaches_the_store_through_a_kill(site, output, when):
    write_synced(output.on("n1") / "old", MODEL[:MIB])
    output.flushed()
    killed = kill_at(site, when, answered=True, hosts=HOSTS)  # either may be the one to act
    (output.on("n1") / "old").rename(output.on("n1") / "new")
    assert killed.wait(30)
    assert MODEL[:MIB] in output.stored().values()
    for host in HOSTS:
        site.revive(host)

    assert output.flushed() == {"new": MODEL[:MIB]}


def test_a_file_that_is_removed_while_its_node_is_down_leaves_no_parts(site, output):
    killed = kill_at(site, lambda request: part_number(request) == 2, answered=True)
    write_synced(output.on("n1") / "model", MODEL)
    assert killed.wait(30)
    assert site.bucket.unfinished(f"{output.prefix}model")
    (output.on("n2") / "model").unlink()
    site.revive("n1")

    assert output.flushed() == {}
    wait_until(lambda: not site.bucket.unfinished(f"{output.prefix}model"), "the abort")


def test_with_two_copies_a_synced_file_outlives_its_node(site):
    output = Output(site, site.bucket, "--copies", 2)
    with site.proxy.withheld(is_put):
        with opened(output.on("n1") / "model") as fd:
            os.write(fd, MODEL)
            os.fsync(fd)
            assert output.show()["open_files"] == 1
            site.kill("cache-n1")  # its last word is that the file is being written
            site.kill("fuse-n1")
        site.start_view("n1")
        assert (output.on("n2") / "model").read_bytes() == MODEL

    wait_until(lambda: output.stored() == {"model": MODEL}, "the upload", interval=0.2)


def test_a_lost_node_that_wakes_with_old_orders_changes_nothing_in_the_store(site, output):
    (output.on("n1") / "model").write_bytes(b"old")
    output.flushed()
    site.kill("cache-n2")
    site.wait_for_nodes("down", "n2")
    asked, awake = threading.Semaphore(0), threading.Event()

    def hang(_request, _forward):
        asked.release()
        awake.wait()
        raise ConnectionResetError

    site.proxy.intercept(hang, lambda request: request.key.endswith(("/model", "/tmp")), times=2)
    (output.on("n1") / "model").unlink()
    assert asked.acquire(timeout=20)
    (output.on("n1") / "tmp").write_bytes(b"removed before its upload")
    assert asked.acquire(timeout=20)
    before = upload_errors(site)
    with site.frozen("cache-n1"):
        site.revive("n2")
        (output.on("n2") / "tmp").unlink()
        assert output.flushed() == {}
        (output.on("n2") / "model").write_bytes(b"new")
        assert output.flushed() == {"model": b"new"}
        site.proxy.forget()
        awake.set()

    def ended():
        changed = any(r.method in ("PUT", "DELETE") and r.status for r in site.proxy.requests)
        return changed or upload_errors(site) == before + 2

    wait_until(ended, "the old orders to end")
    assert output.flushed() == {"model": b"new"}


def test_flush_waits_for_a_closed_file_whose_node_never_told_of_the_close(site, output):
    with opened(output.on("n1") / "model") as fd:
        os.write(fd, MODEL)
        os.fsync(fd)
        assert output.show()["open_files"] == 1
        site.kill("cache-n1")
    site.run("flush", output.name, "--timeout", "3s", expect=7)
    site.revive("n1")

    site.run("flush", output.name, "--timeout", "20s")  # well within the lease
    assert output.stored() == {"model": MODEL}


def test_a_file_that_was_only_closed_is_unprotected_until_its_second_copy(site):
    output = Output(site, site.bucket, "--copies", 2)
    with site.proxy.withheld(is_put):
        with site.frozen("cache-n2"):
            (output.on("n1") / "model").write_bytes(MODEL)
            assert output.show()["unprotected_bytes"] == len(MODEL)
        wait_until(lambda: output.show()["unprotected_bytes"] == 0, "the second copy")
        assert output.show()["unflushed_bytes"] == len(MODEL)
        site.kill("cache-n1")

        assert (output.on("n2") / "model").read_bytes() == MODEL
    assert output.flushed() == {"model": MODEL}


def test_an_upload_finishes_though_the_mount_stops_right_after_the_write(site, output):
    with site.proxy.withheld(is_commit):
        (output.on("n1") / "model").write_bytes(MODEL)
        site.kill("fuse-n1", signal.SIGTERM)
        site.run("flush", output.name, "--timeout", "300ms", expect=7)
        assert output.stored() == {}

    assert output.flushed() == {"model": MODEL}
    site.start_view("n1")


def test_parts_grow_so_that_a_file_stays_within_the_limit(site, output):
    site.proxy.fail(400, "InvalidArgument", when=lambda request: part_number(request) > 10)
    data = (MODEL * 6)[: 12 * PART]
    (output.on("n1") / "model").write_bytes(data)

    assert output.flushed() == {"model": data}
    assert 1 < max(map(part_number, site.proxy.requests)) <= 10
    assert not site.bucket.unfinished(f"{output.prefix}model")


def test_sixteen_ranks_fetch_a_demoted_checkpoint_once(site, output):
    data = MODEL * 3
    (output.on("n1") / "model").write_bytes(data)
    output.flushed()
    site.run("evict", output.name)
    wait_until(lambda: not blobs_of_size(site, len(data)), "the eviction")
    site.proxy.forget()

    def restart(host):
        return (output.on(host) / "model").read_bytes() == data

    with ThreadPoolExecutor(16) as ranks:
        assert all(ranks.map(restart, HOSTS * 8))
    assert site.proxy.bytes_read == len(data)


def blobs_of_size(site, size):
    entries = itertools.chain(*(site.drive(host).glob("outputs/*") for host in HOSTS))
    return [path for path in entries if path.exists() and path.stat().st_size == size]


def test_a_full_share_makes_writers_wait_then_fail_and_harms_nothing(make_cluster, bucket, proxy):
    settings = SETTINGS | {"cache.output_wait": "1s"}
    cluster = make_cluster(env=proxy.env, start=False)
    cluster.up("--cache", f"{cluster.cache}:32M", settings=settings)
    pinned = {"a.bin": MODEL}
    cluster.run("pin", "set", bucket.put_all("set/", pinned))
    too_large = bucket.put_all("large/", {"a.bin": MODEL + MODEL[:PART]})
    output = Output(cluster, bucket)
    written = {f"shard{i}": MODEL[i : i + 4 * MIB] for i in range(3)}

    with proxy.withheld(is_put):
        for name, data in written.items():
            write_synced(output.folder / name, data)
        with pytest.raises(OSError) as refusal:
            (output.folder / "more").write_bytes(MODEL)
        assert refusal.value.errno == errno.ENOSPC
        (output.folder / "more").unlink()
        cluster.run("pin", "large", too_large, expect=5)
        assert {name: (output.folder / name).read_bytes() for name in written} == written

    for i in range(3, 10):  # more than the whole drive, so these wait for uploads
        written[f"shard{i}"] = MODEL[i : i + 4 * MIB]
        (output.folder / f"shard{i}").write_bytes(written[f"shard{i}"])
    assert output.flushed() == written

    cluster.run("pin", "large", too_large)  # uploaded files make way
    proxy.forget()
    assert (cluster.path("set") / "a.bin").read_bytes() == MODEL
    assert not proxy.reads
