"""The mount while the store, a cache node, the orchestrator or the view itself fails."""

import contextlib
import errno
import os
import signal

import pytest

from support import machine, needs
from support.reading import InterruptedRead, assert_identical
from support.shards import KIB, MIB, random_files
from support.waiting import wait_until

FILES = random_files(3, 2 * MIB + 1)
FIRST = min(FILES)


@pytest.fixture(autouse=True)
def _needs_fuse():
    needs.fuse()


@contextlib.contextmanager
def failing_with(*codes):
    with pytest.raises(OSError) as failure:
        yield
    assert failure.value.errno in codes


def saved(cluster, pattern):
    """Files of the view's state folder."""
    return [
        path for names in cluster.dir.rglob("namespace.json") for path in names.parent.glob(pattern)
    ]


def restart_view_alone(cluster):
    cluster.kill("fuse", signal.SIGTERM)
    view = cluster.spawn("sh", "-c", "exec shardstage-fuse --ready-fd 3 3>&1", text=False)
    assert view.stdout.read(4) == bytes(4), view.stderr.read()
    return view


def stop(view):
    view.terminate()
    assert view.wait(30) == 0, view.stderr.read()


@pytest.mark.parametrize("options", [[], ["--nodes", 2]], ids=["direct", "through-nodes"])
def test_a_replaced_object_gives_eio_and_show_names_it(make_cluster, store, options):
    cluster = make_cluster(*options, store=store)
    cluster.run("add", "set", store.put_all("set/", FILES))
    folder = cluster.path("set")

    store.put(f"set/{FIRST}", bytes(len(FILES[FIRST])))

    with failing_with(errno.EIO):
        (folder / FIRST).read_bytes()
    [problem] = wait_until(lambda: cluster.show("set")["problems"], "the view to report it")
    assert problem["file"] == FIRST
    assert FIRST in cluster.log("fuse") and "refresh" in cluster.log("fuse")
    assert (folder / max(FILES)).read_bytes() == FILES[max(FILES)]


def test_cut_replies_and_throttling_are_retried(make_cluster, proxy, bucket):
    cluster = make_cluster(env=proxy.env)
    cluster.run("add", "set", bucket.put_all("set/", FILES))
    proxy.cut(0.6, times=2)
    proxy.fail(503, "SlowDown", times=2)

    assert_identical(cluster.path("set"), FILES)
    assert [request.status for request in proxy.reads].count(503) == 2


def test_past_the_stores_deadline_a_read_gives_eio_until_it_is_back(make_cluster, proxy, bucket):
    cluster = make_cluster(env=proxy.env, settings={"store.default.timeout": "1s"})
    cluster.run("add", "set", bucket.put_all("set/", FILES))
    proxy.fail(503, "SlowDown")

    with open(cluster.path("set") / FIRST, "rb", buffering=0) as file:
        with failing_with(errno.EIO):
            file.read(1)
        assert "SlowDown" in cluster.log("fuse")

        def reads():
            with contextlib.suppress(OSError):
                return os.pread(file.fileno(), 3 * MIB, 0) == FILES[FIRST]

        proxy.heal()
        wait_until(reads, "the same descriptor to read again")


def test_a_reader_of_a_stalled_store_can_be_killed_and_stops_no_other(make_cluster, proxy, bucket):
    cluster = make_cluster(env=proxy.env, settings={"store.default.timeout": "10m"})
    cluster.run("add", "set", bucket.put_all("set/", FILES))
    folder = cluster.path("set")
    proxy.stall(when=lambda request: request.key.endswith(FIRST))

    reader = cluster.spawn("cat", folder / FIRST)
    wait_until(lambda: proxy.reads, "the read to reach the store")

    assert (folder / max(FILES)).read_bytes() == FILES[max(FILES)]
    reader.kill()
    assert reader.wait(30) == -signal.SIGKILL


@pytest.mark.parametrize("options", [["--set", "view.verify=always"], ["--nodes", 2]], ids=str)
def test_damaged_cache_bytes_are_never_returned_and_are_repaired(make_cluster, store, options):
    cluster = make_cluster(*options, store=store)
    cluster.run("pin", "set", store.put_all("set/", FILES), "--layout", "whole")
    cached = (path for path in cluster.cache.rglob("*") if path.is_file())
    [copy] = [path for path in cached if path.read_bytes() == FILES[FIRST]]
    copy.chmod(0o600)
    with open(copy, "r+b") as file:
        file.seek(MIB + 5)
        file.write(b"damage")

    assert_identical(cluster.path("set"), FILES)

    def repaired():
        with contextlib.suppress(FileNotFoundError):
            return copy.read_bytes() == FILES[FIRST]

    wait_until(repaired, "the node to fetch the stripe again")


@pytest.mark.parametrize("options", [[], ["--nodes", 2]], ids=["local", "remote"])
def test_reads_go_on_past_a_frozen_and_a_dead_node(make_cluster, store, options):
    cluster = make_cluster(*options, store=store, settings={"view.node_timeout": "500ms"})
    cluster.run("pin", "set", store.put_all("set/", FILES), "--stripe-size", 256 * KIB)
    folder = cluster.path("set")

    with InterruptedRead(folder, FILES) as read, cluster.frozen("cache-1"):
        read.finish()
    assert "reading around node cache-1" in cluster.log("fuse")

    wait_until(lambda: "node cache-1 answers" in cluster.log("fuse"), "the node to be probed")
    cluster.kill("cache-1")
    assert_identical(folder, FILES)


def test_versions_that_were_never_opened_open_with_the_orchestrator_down(make_cluster, store):
    cluster = make_cluster("--nodes", 2, store=store)
    cold = {"a": b"version 1"}
    cluster.run("pin", "hot", store.put_all("hot/", FILES), "--stripe-size", 256 * KIB)
    cluster.run("add", "cold", store.put_all("cold/", cold))
    store.put("cold/b", b"version 2")
    cluster.run("refresh", "cold")
    wait_until(lambda: len(saved(cluster, "*.manifest")) == 3, "the manifests to be saved")
    wait_until(lambda: saved(cluster, "*.hints"), "the hints to be saved")
    for name in FILES:
        store.delete(f"hot/{name}")

    def check():
        assert_identical(cluster.mount / "hot@1", FILES)
        assert_identical(cluster.mount / "cold@1", cold)
        assert_identical(cluster.mount / "cold", cold | {"b": b"version 2"})

    with cluster.frozen("orchestrator"):
        check()
    cluster.kill("orchestrator")
    view = restart_view_alone(cluster)
    check()
    with failing_with(errno.EIO):
        os.stat(cluster.mount / "unheard-of")
    stop(view)


def test_damaged_state_is_fetched_again_and_a_newer_format_is_refused(cluster, store):
    cluster.run("pin", "set", store.put_all("set/", FILES))
    assert_identical(cluster.path("set"), FILES)
    cluster.kill("fuse", signal.SIGTERM)
    [names] = saved(cluster, "namespace.json")

    names.write_text('{"format": 99}')
    refusal = cluster.execute("shardstage-fuse", expect=1)
    assert "format 99" in refusal.stderr
    assert names.read_text() == '{"format": 99}'

    for path in saved(cluster, "*"):
        path.write_bytes(b"damage" * 20)
    cluster.up()
    assert_identical(cluster.path("set"), FILES)


def test_a_killed_view_gives_errors_and_the_next_clears_its_mount(cluster, store):
    cluster.run("add", "set", store.put_all("set/", FILES))
    folder = cluster.path("set")
    assert "already mounted" in cluster.execute("shardstage-fuse", expect=1).stderr

    with open(folder / FIRST, "rb") as file:
        cluster.kill("fuse")
        with failing_with(errno.ENOTCONN, errno.ECONNABORTED):
            file.read()
        cluster.up()

    assert machine.mounts_under(cluster.root) == [cluster.mount]
    assert_identical(folder, FILES)


def test_the_view_stops_when_it_is_busy_and_when_it_is_unmounted(cluster, store):
    cluster.run("add", "set", store.put_all("set/", FILES))

    with open(cluster.path("set") / FIRST, "rb") as file:
        file.read(1)
        cluster.kill("fuse", signal.SIGTERM)
        assert machine.mounts_under(cluster.root) == []

    cluster.up()
    pid = cluster.expect_exit("fuse")
    machine.unmount(cluster.mount)
    wait_until(lambda: not machine.is_alive(pid), "the view to exit")
    assert "was unmounted" in cluster.log("fuse")
