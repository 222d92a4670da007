"""Outputs seen from several hosts: n1 and n2 have cache nodes, and `bare` has none."""

import itertools
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from support import machine, needs
from support.outputs import SETTINGS, Output, contents, errno_of, opened, tree, write_synced
from support.shards import MIB, digests
from support.site import Site
from support.waiting import wait_until

HOSTS = ("n1", "n2", "bare")
BIG = random.Random(2).randbytes(21 * MIB + 3)
CHECKPOINTS = Path(__file__).parent.parent / "support/checkpoints.py"


@pytest.fixture(scope="module")
def shared_site(programs):
    needs.separate_hosts()
    with Site(programs, {"n1": "1G", "n2": "1G"}, settings=SETTINGS) as site:
        site.start()
        for host in HOSTS:
            site.start_view(host, {"view.node_timeout": "1s"})
        yield site


@pytest.fixture
def site(shared_site, show_logs):
    return show_logs(shared_site)


@pytest.fixture
def output(site):
    return Output(site, site.bucket)


def test_what_one_host_has_closed_or_renamed_the_others_see_before_any_upload(site, output):
    with machine.frozen(site.server.pid):
        for turn, writer in enumerate(HOSTS * 2):
            here, data = output.on(writer), BIG[turn : turn + 5000 - turn % 3]
            (here / "step.tmp").mkdir()
            (here / "step.tmp/model").write_bytes(data)
            (here / "step.tmp").rename(here / f"step{turn}")
            (here / "rewritten").write_bytes(data)
            with opened(here / "patched", os.O_RDWR | os.O_CREAT) as fd:
                os.pwrite(fd, b"%d" % turn, turn)

            for there in map(output.on, HOSTS):
                assert not (there / "step.tmp").exists()
                assert (there / f"step{turn}/model").read_bytes() == data
                assert (there / "rewritten").read_bytes() == data
                assert (there / "patched").read_bytes() == b"012345"[: turn + 1]

    assert tree(output.on("n1"), times=True) == tree(output.on("bare"), times=True)
    assert output.flushed() == contents(output.on("n2"))


def test_an_open_file_keeps_its_bytes_when_another_host_replaces_it(output):
    (output.on("n1") / "model").write_bytes(BIG)

    with (
        open(output.on("n1") / "model", "rb") as near,
        open(output.on("n2") / "model", "rb") as far,
    ):
        (output.on("bare") / "model").write_bytes(b"new")

        assert [(output.on(host) / "model").read_bytes() for host in HOSTS] == [b"new"] * 3
        assert [os.fstat(file.fileno()).st_size for file in (near, far)] == [len(BIG)] * 2
        assert near.read() == BIG and far.read() == BIG


def test_a_reader_on_another_host_follows_a_log_that_is_written_with_o_dsync(output):
    near, far = (output.on(host) / "events" for host in ("n1", "n2"))
    with (
        opened(near, os.O_WRONLY | os.O_CREAT | os.O_DSYNC) as fd,
        open(far, "rb", buffering=0) as follower,
    ):
        for line in (b"one\n", b"two\n", b"three\n"):
            os.write(fd, line)
            assert far.read_bytes().endswith(line)
            assert follower.read() == line


def test_a_second_host_cannot_write_a_file_until_the_first_has_closed_it(output):
    with opened(output.on("n1") / "shared") as fd:
        os.write(fd, b"first ")
        assert errno_of(os.open, output.on("n2") / "shared", os.O_WRONLY | os.O_TRUNC) == "EBUSY"

    with open(output.on("n2") / "shared", "ab") as file:
        file.write(b"second")

    assert output.flushed() == {"shared": b"first second"}


def test_no_hosts_bytes_are_lost_after_a_lease_has_lapsed(make_site):
    """n1 syncs late, and its bytes are kept beside another's. n2's create is resent, and keeps what
    another host has appended since. One wait serves both."""
    nodes = {"n1": "64M", "n2": "64M"}
    site = make_site(nodes, settings=SETTINGS | {"orchestrator.write_lease": "3s"})
    for host in HOSTS:
        site.start_view(host)
    output = Output(site, site.bucket)
    rewrite = (output.on("bare") / "model").write_bytes

    def append(host):
        with opened(output.on(host) / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
            os.write(fd, f"{host}\n".encode())

    with opened(output.on("n1") / "model") as fd, ThreadPoolExecutor() as pool:
        with site.frozen("cache-n2"):  # which holds up the create once the catalog has the name
            creating = pool.submit(append, "n2")
            wait_until((output.on("bare") / "log").exists, "the name")
            machine.send_signal(site.pid("fuse-n2"), signal.SIGSTOP)
        with site.frozen("fuse-n1"):
            wait_until(lambda: errno_of(rewrite, b"second") is None, "n1's lease to lapse")
        wait_until(lambda: errno_of(append, "bare") is None, "n2's lease to lapse")
        site.replace_worker("fuse-n2")
        creating.result(30)
        os.write(fd, b"first")
        os.fsync(fd)

    kept = {"model": b"second", "model.conflict-n1-1": b"first", "log": b"bare\nn2\n"}
    assert output.flushed() == contents(output.on("n1")) == kept


def test_hosts_that_append_to_one_log_at_once_lose_no_line(output):
    def log(host):
        for number in range(8):
            with opened(output.on(host) / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
                os.write(fd, f"{host}-{number}\n".encode())

    with ThreadPoolExecutor() as pool:
        list(pool.map(log, HOSTS))

    expected = [f"{host}-{number}" for host, number in itertools.product(HOSTS, range(8))]
    assert sorted(output.flushed()["log"].decode().split()) == sorted(expected)


@pytest.mark.parametrize("writer", ["n1", "bare"])
def test_fsync_puts_a_second_copy_on_another_node_and_sends_only_what_is_new(site, writer):
    output = Output(site, site.bucket, "--copies", 2)
    with machine.frozen(site.server.pid), opened(output.on(writer) / "model") as fd:
        os.write(fd, BIG)
        os.fsync(fd)
        before = site.network[writer].sent_bytes("data")
        os.write(fd, b"tail")
        os.fsync(fd)
        assert site.network[writer].sent_bytes("data") - before < MIB

        for lost, reader in (("n1", "n2"), ("n2", "n1")):
            with site.frozen(f"cache-{lost}"):
                assert (output.on(reader) / "model").read_bytes() == BIG + b"tail"


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_WRONLY], ids=["reader", "writer"])
def test_the_second_copy_gets_stores_through_a_mapping_that_outlived_its_file(site, flags):
    needs.passthrough()
    output = Output(site, site.bucket, "--copies", 2)
    script = """if True:
        import ctypes, os, sys
        libc = ctypes.CDLL(None)
        libc.mmap.restype = ctypes.c_void_p
        fd = os.open(sys.argv[1], os.O_RDWR)
        address = libc.mmap(None, ctypes.c_size_t(3), 3, 1, fd, ctypes.c_long(0))
        os.close(fd)
        input("mapped\\n")
        ctypes.memmove(address, b"new", 3)
        os.fsync(os.open(sys.argv[1], int(sys.argv[2])))
        input("synced\\n")
    """
    path = output.on("n1") / "array"

    with machine.frozen(site.server.pid):
        write_synced(path, b"old bytes")
        command = [sys.executable, "-Suc", script, path, flags]
        job = site.spawn(*command, host="n1", stdin=subprocess.PIPE)
        assert job.stdout.readline() == "mapped\n"
        wait_until(lambda: output.show()["open_files"] == 0, "the lease to be given back")
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == "synced\n"

        assert (output.on("n2") / "array").read_bytes() == b"new bytes"
        job.communicate("\n")


def test_fsync_fails_without_a_second_node_and_the_data_stays(site):
    output = Output(site, site.bucket, "--copies", 2)
    with opened(output.on("n1") / "model") as fd:
        os.write(fd, b"precious")
        site.kill("cache-n2")
        try:
            assert errno_of(os.fsync, fd) == "EIO"
        finally:
            site.start_nodes("n2")
        os.fsync(fd)

    assert "no second cache node took model" in site.log("fuse-n1")
    assert output.flushed() == {"model": b"precious"}


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_WRONLY], ids=["reader", "writer"])
def test_fsync_of_a_file_that_was_closed_on_another_host_waits_for_its_second_copy(site, flags):
    output = Output(site, site.bucket, "--copies", 2)
    with machine.frozen(site.server.pid), ThreadPoolExecutor() as pool:
        with site.frozen("cache-n2"):
            (output.on("n1") / "model").write_bytes(b"precious")
            fd = os.open(output.on("bare") / "model", flags)
            syncing = pool.submit(os.fsync, fd)
            assert not wait([syncing], timeout=0.3).done
        syncing.result()
        assert output.show()["unprotected_bytes"] == 0
        os.close(fd)

    assert output.flushed() == {"model": b"precious"}


def test_a_node_that_returns_does_not_undo_what_was_synced_to_its_second_copy(site):
    output = Output(site, site.bucket, "--copies", 2)
    with opened(output.on("n1") / "log") as fd:
        os.write(fd, b"first ")
        os.fsync(fd)
        site.kill("cache-n1")
    try:
        os.close(os.open(output.on("n1") / "log", os.O_WRONLY))  # gives the lease back in order
        with opened(output.on("n2") / "log", os.O_WRONLY | os.O_APPEND) as fd:
            os.write(fd, b"second")
    finally:
        site.start_nodes("n1")

    assert output.flushed() == contents(output.on("n1")) == {"log": b"first second"}


def test_a_reader_turns_to_the_store_when_its_node_dies(site, output):
    (output.on("n1") / "model").write_bytes(BIG)

    with open(output.on("bare") / "model", "rb", buffering=0) as file:
        start = file.read(10)
        output.flushed()
        for host in ("n1", "n2"):
            site.kill(f"cache-{host}")
        try:
            assert start + file.read() == BIG
        finally:
            site.start_nodes("n1", "n2")


def test_hosts_that_restart_from_the_store_fetch_the_checkpoint_once(site):
    output = Output(site, site.bucket, files={"model": BIG})
    before = site.network["s3"].sent_bytes("control")

    with ThreadPoolExecutor(6) as pool:
        read = set(
            pool.map(lambda host: (output.on(host) / "model").read_bytes() == BIG, HOSTS * 2)
        )

    assert read == {True}
    assert site.network["s3"].sent_bytes("control") - before < 1.2 * len(BIG)


def test_a_host_whose_node_is_down_writes_through_its_spool(site, output):
    site.kill("cache-n1")
    try:
        write_synced(output.on("n1") / "model", BIG)
        assert (output.on("n2") / "model").read_bytes() == BIG
    finally:
        site.start_nodes("n1")

    assert output.flushed() == {"model": BIG}


def test_ranks_on_two_hosts_save_and_load_with_pytorch(site, output):
    needs.module("torch")
    meeting = site.root / f"{output.name}.ranks"
    folders = [output.on(host) for host in ("n1", "n2", "n1", "n2")]

    site.execute(sys.executable, CHECKPOINTS, "pytorch", meeting, *folders, host="n1", timeout=150)

    stored = output.flushed()
    shards = [f"step/__{rank}_0.distcp" for rank in range(4)]
    assert sorted(stored) == ["model.pt", "step/.metadata", *shards]
    assert digests(stored) == digests(contents(output.on("bare")))


def test_tensorflow_keras_and_safetensors_save_on_one_host_and_load_on_another(site, output):
    folders = output.on("n1"), output.on("n2")

    site.execute(needs.tensorflow(), CHECKPOINTS, "tensorflow", *folders, host="n1", timeout=150)

    stored = output.flushed()
    assert digests(stored) == digests(contents(output.on("bare")))
    assert {"tf/checkpoint", "tf/ckpt-3.index", "model.safetensors"} <= set(stored)
    assert not [key for key in stored if "tmp" in key or "temp" in key or "ckpt-1" in key]


def test_a_lost_node_that_returns_drops_what_was_deleted_meanwhile(make_site):
    quick = {"orchestrator.node_timeout": "1s", "orchestrator.rebuild_delay": "100ms"}
    site = make_site({"n1": "64M", "n2": "64M"}, settings=SETTINGS | quick)
    for host in site.nodes:
        site.start_view(host)
    output = Output(site, site.bucket)
    write_synced(output.on("n1") / "model", b"weights")
    output.flushed()
    (blob,) = site.drive("n1").glob("outputs/*-" + "?" * 16)

    with site.frozen("cache-n1"):
        wait_until(lambda: "n1 is still down" in site.log("orchestrator"), "n1 to be given up")
        (output.on("n2") / "model").unlink()
        assert output.flushed() == {}

    wait_until(lambda: not blob.exists(), "the blob to be dropped")
