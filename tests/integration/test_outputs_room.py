"""The room that outputs have on a drive, and which node takes a second copy."""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from support import needs
from support.faulty_s3 import is_put
from support.outputs import SETTINGS, Output, opened, write_synced
from support.shards import MIB
from support.site import WatchedSite
from support.waiting import wait_until

MODEL = random.Random(7).randbytes(3 * MIB)
NO_SPACE = 5
PATIENCE_S = 40  # far below cache.output_wait here, and below the wait for a node's sync


def restart_orchestrator(site):
    site.kill("orchestrator")
    site.start_orchestrator()


@pytest.fixture(scope="module")
def shared_site(programs):
    """A writer on n1 prefers n2 for a second copy, as the only node in another rack."""
    needs.separate_hosts()
    nodes, racks = {"n1": "64M", "n2": "8M", "n3": "64M"}, {"n1": "a", "n2": "b", "n3": "a"}
    settings = SETTINGS | {"cache.output_wait": "10m", "orchestrator.node_timeout": "2s"}
    with WatchedSite(programs, nodes, racks, settings) as site:
        site.start()
        site.start_view("n1")
        yield site


@pytest.fixture
def site(shared_site, show_logs):
    shared_site.wait_for_nodes("up", *shared_site.nodes)
    return show_logs(shared_site)


def test_a_restarted_orchestrator_gives_datasets_no_room_that_outputs_have(programs):
    needs.separate_hosts()
    with WatchedSite(programs, {"n1": "16M"}, None, {"cache.output_reserve": "25%"}) as site:
        site.start()
        site.start_view("n1")
        site.run("add", "over-reserve", site.bucket.put_all("a/", {"a": bytes(13 * MIB)}))
        site.run("add", "over-dirty", site.bucket.put_all("b/", {"b": bytes(11 * MIB)}))
        with site.frozen("cache-n1"):
            restart_orchestrator(site)
            site.run("pin", "over-reserve", "--no-wait", expect=NO_SPACE)

        output = Output(site, site.bucket)
        with site.proxy.withheld(is_put):
            write_synced(output.on("n1") / "model", MODEL + MODEL)
            wait_until(
                lambda: any(map(is_put, site.proxy.requests)), "the node to have told of the file"
            )
            with site.frozen("cache-n1"):
                restart_orchestrator(site)
                site.run("pin", "over-dirty", "--no-wait", expect=NO_SPACE)
        assert output.flushed() == {"model": MODEL + MODEL}
        wait_until(lambda: site.run("pin", "over-dirty", expect=None).returncode == 0, "the room")


@contextlib.contextmanager
def syncing(site, fd):
    """Starts an fsync, which must succeed soon after the block."""
    with ThreadPoolExecutor(1) as pool:
        sync = pool.submit(os.fsync, fd)
        try:
            yield sync
            sync.result(PATIENCE_S)
        finally:
            if not sync.done():
                site.kill("fuse-n1")  # or the thread would never end


def copies_on(site, host, size):
    return sum(path.stat().st_size == size for path in site.drive(host).rglob("*"))


def test_fsync_leaves_a_node_that_hangs_for_another(site):
    output = Output(site, site.bucket, "--copies", 2)
    with opened(output.on("n1") / "log") as fd:
        os.write(fd, MODEL[:1001])
        os.fsync(fd)
        assert copies_on(site, "n2", 1001) == 1

        os.write(fd, MODEL[1001:2002])
        with site.frozen("cache-n2"), syncing(site, fd):
            pass
        assert copies_on(site, "n3", 2002) == 1
    assert output.flushed() == {"log": MODEL[:2002]}


def test_fsync_waits_for_a_full_node_only_if_no_other_has_room(site):
    source = site.bucket.put_all("set/", {"a": bytes(7 * MIB)})
    site.run("add", "set", source, "--layout", "mirrored")
    site.run("pin", "set")
    wait_until(lambda: copies_on(site, "n2", 7 * MIB), "the dataset to fill n2")
    output = Output(site, site.bucket, "--copies", 2)

    with opened(output.on("n1") / "model") as fd:
        os.write(fd, MODEL)
        with syncing(site, fd):
            pass
        assert [copies_on(site, host, len(MODEL)) for host in site.nodes] == [1, 0, 1]

        os.write(fd, b"!")
        with site.frozen("cache-n3"), syncing(site, fd) as sync:
            site.wait_for_nodes("down", "n3")
            assert not wait([sync], 3).done
            site.run("unpin", "set")
        assert copies_on(site, "n2", len(MODEL) + 1) == 1
    assert output.flushed() == {"model": MODEL + b"!"}
