"""The mount while its worker is killed, frozen, stuck or upgraded."""

import contextlib
import errno
import itertools
import mmap
import os
import random
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import machine, needs
from support.cluster import Cluster
from support.mounts import MountNamespace
from support.outputs import SETTINGS, Output, contents, errno_of, opened
from support.reading import InterruptedRead, Job, assert_identical
from support.shards import KIB, MIB, random_files
from support.waiting import wait_until

FILES = random_files(3, MIB + 1)
FIRST, LAST = min(FILES), max(FILES)
IMPATIENT = {"view.request_timeout": "1s"}


@pytest.fixture
def start(adopt, proxy, bucket):
    """Each cluster has programs of its own to replace, and the dataset `set`."""
    needs.fuse()
    needs.root()

    def make(settings=None, verb="add", store=proxy):
        cluster = adopt(Cluster(None, store.env))
        cluster.up(settings=SETTINGS | (settings or {}))
        cluster.run(verb, "set", bucket.put_all("set/", FILES))
        return cluster

    return make


@pytest.fixture(params=["yes", "no"])
def resend(request):
    if request.param == "yes":
        needs.resend()
    return request.param


def install(cluster, script):
    draft = cluster.programs / "draft"
    draft.write_text(f"#!/bin/sh\n{script}\n")
    draft.chmod(0o755)
    draft.rename(cluster.programs / "shardstage-fuse")


def wait_for_log(cluster, words):
    wait_until(lambda: words in cluster.log("fuse"), f"the view to log '{words}'")


def read_directly(path):
    """Past the page cache, where the kernel would repeat a failed read by itself."""
    with opened(path, os.O_RDONLY | os.O_DIRECT) as fd, mmap.mmap(-1, 64 * KIB) as buffer:
        return buffer[: os.readv(fd, [buffer])]


@pytest.mark.parametrize("verb", ["add", "pin"], ids=["through-the-view", "passthrough"])
def test_files_mappings_folders_and_binds_outlive_the_worker(start, bucket, verb):
    # A page fault holds the interpreter's lock, which the proxy would need to serve it.
    cluster = start(verb=verb, store=bucket)
    folder, bound = cluster.path("set"), cluster.root / "bound"
    bound.mkdir()

    with contextlib.ExitStack() as stack:
        container = stack.enter_context(MountNamespace(keep=cluster.mount))
        container.bind(folder, bound)
        reader = stack.enter_context(InterruptedRead(folder, FILES))
        here = stack.enter_context(opened(folder, os.O_RDONLY))
        last = stack.enter_context(opened(folder / LAST, os.O_RDONLY))
        mapping = stack.enter_context(mmap.mmap(last, 0, prot=mmap.PROT_READ))
        for number in (signal.SIGKILL, signal.SIGUSR2):
            cluster.replace_worker(number=number)

        assert mapping[:] == FILES[LAST]
        reader.finish()
        assert sorted(os.listdir(here)) == sorted(FILES)
        assert (
            cluster.execute(*container.wrap(["cmp", LAST, folder / LAST], cwd=bound)).stdout == ""
        )
        if verb == "pin":
            cluster.run("unpin", "set")
        assert "open" in cluster.run("rm", "set", expect=1).stderr
    wait_until(lambda: cluster.run("rm", "set", expect=None).returncode == 0, "all to be closed")


@pytest.mark.parametrize("verb", ["add", "pin"], ids=["through-the-view", "passthrough"])
def test_a_job_reads_on_while_its_worker_is_killed(start, bucket, verb):
    needs.resend()
    cluster = start(verb=verb, store=bucket)

    with Job(cluster.path("set"), FILES):
        for _ in range(4):
            cluster.replace_worker()
    if verb == "pin":
        cluster.run("unpin", "set")
    wait_until(lambda: cluster.run("rm", "set", expect=None).returncode == 0, "all to be closed")


def test_a_read_in_flight_is_resent_or_else_fails_at_once(start, proxy, resend):
    cluster = start({"view.resend": resend})
    folder = cluster.path("set")

    with ThreadPoolExecutor() as pool:
        with proxy.withheld():
            read = pool.submit(read_directly, folder / FIRST)
            wait_until(lambda: proxy.reads, "the read to reach the store")
            cluster.replace_worker()
            if resend == "no":
                assert read.exception(10).errno == errno.ECONNABORTED
        if resend == "yes":
            assert read.result(10) == FILES[FIRST][: 64 * KIB]
    assert_identical(folder, FILES)


def test_an_upgrade_without_resend_fails_no_call(start):
    cluster = start({"view.resend": "no"})
    path = cluster.path("set") / FIRST

    with repeating(lambda _: read_directly(path), lambda _: os.statvfs(path)):
        for _ in range(4):
            cluster.replace_worker(number=signal.SIGUSR2)


def test_a_frozen_worker_is_replaced_and_a_slow_store_is_waited_for(start, proxy):
    needs.resend()
    cluster = start(IMPATIENT)
    folder = cluster.path("set")

    with ThreadPoolExecutor() as pool:
        with proxy.withheld():
            read = pool.submit(read_directly, folder / FIRST)
            wait_until(lambda: proxy.reads, "the read to reach the store")
            with pytest.raises(TimeoutError):
                read.result(1.5)
            assert "replacing" not in cluster.log("fuse")
            cluster.replace_worker(number=signal.SIGSTOP)
        assert read.result(10) == FILES[FIRST][: 64 * KIB]
    assert "it is frozen" in cluster.log("fuse")


def test_a_request_that_every_worker_sticks_on_gets_eio(start):
    needs.passthrough()
    cluster = start(IMPATIENT | {"view.node_timeout": "3s"}, verb="pin")
    path = cluster.path("set") / FIRST
    path.stat()
    cluster.expect_exit("fuse")

    # An open asks the node for the file, and gives no sign of life meanwhile.
    with cluster.frozen("cache-1"):
        assert errno_of(os.open, path, os.O_RDONLY) == "EIO"

    assert cluster.log("fuse").count("it is stuck on a request") == 2
    assert_identical(path.parent, FILES)


def test_a_call_does_not_wait_for_ever_on_workers_that_keep_crashing(start, proxy):
    needs.resend()
    cluster = start(IMPATIENT)
    folder = cluster.path("set")

    with ThreadPoolExecutor() as pool, proxy.withheld():
        read = pool.submit(read_directly, folder / FIRST)
        wait_until(lambda: proxy.reads, "the read to reach the store")
        wait_until(lambda: cluster.replace_worker() or read.done(), "the read to be given up")

    assert read.exception().errno == errno.EIO
    assert_identical(folder, FILES)


def test_while_no_worker_can_start_callers_get_eio_and_nothing_is_lost(start, bucket):
    cluster = start(IMPATIENT)
    output, folder = Output(cluster, bucket), cluster.path("set")
    key, aside = cluster.dir / "cluster.key", cluster.dir / "aside"

    with InterruptedRead(folder, FILES) as reader:
        fd = os.open(output.folder / "log", os.O_WRONLY | os.O_CREAT)
        os.write(fd, b"kept")
        key.rename(aside)
        machine.send_signal(cluster.expect_exit("fuse"), signal.SIGKILL)
        assert errno_of(os.statvfs, folder) == "EIO"
        assert errno_of(os.close, fd) == "EIO"
        aside.rename(key)
        wait_for_log(cluster, "took over")
        reader.finish()

    assert "cluster.key" in cluster.log("fuse")
    wait_until(lambda: output.flushed() == {"log": b"kept"}, "the closed file to be uploaded")


def test_after_a_mistake_in_the_file_a_worker_starts_with_the_last_good_settings(start):
    needs.passthrough()
    cluster = start(verb="pin")
    good = cluster.config.read_text()

    def reads_by_passthrough():
        assert_identical(cluster.path("set"), FILES)
        return cluster.log("fuse").rpartition("passthrough is ")[2].startswith("on")

    cluster.config.write_text(f"{good}\n[view]\nverify = always\n")
    cluster.signal("fuse", signal.SIGHUP)
    wait_for_log(cluster, "reloaded")
    for mistake in ("[veiw]", "[cluster]\nkey_file = /"):
        cluster.config.write_text(mistake)
        cluster.replace_worker()
        cluster.config.write_text(good)
        assert not reads_by_passthrough()
    assert "veiw" in cluster.log("fuse")
    assert cluster.log("fuse").count("going on with the last good settings") == 2

    cluster.replace_worker()
    assert reads_by_passthrough()


OPEN, RELEASE, CREATE = 14, 18, 35


def test_a_worker_killed_just_before_or_after_a_reply_leaks_no_handle(start, bucket, resend):
    cluster = start({"view.resend": resend})
    output = Output(cluster, bucket)
    real = shutil.copy(cluster.programs / "shardstage-fuse", cluster.programs / "real")
    library = machine.programs_dir().parent / "tests/preload/tripwire.so"
    written = {}

    @contextlib.contextmanager
    def killed(instant, opcode):
        """The supervisor then goes back to the program without the tripwire."""
        asan = "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0"
        install(cluster, f'{asan} LD_PRELOAD={library} TRIP={instant}:{opcode} exec {real} "$@"')
        before = cluster.log("fuse").count("took over")
        cluster.replace_worker(number=signal.SIGUSR2)
        cluster.expect_exit("fuse")
        try:
            yield
        except ConnectionAbortedError:
            assert resend == "no" and instant != "replied"
        wait_until(lambda: cluster.log("fuse").count("took over") == before + 2, "the kill")

    # Nothing follows the create until the kill, or another thread could have it in flight.
    with killed("replied", CREATE):
        fd = os.open(output.folder / "replied", os.O_WRONLY | os.O_CREAT)
    with open(fd, "wb") as file:
        file.write(b"data")
    written["replied"] = b"data"

    for instant, opcode in [("replying", CREATE), ("replying", OPEN), ("read", RELEASE)]:
        path = output.folder / f"{instant}{opcode}"
        if opcode == OPEN:
            path.touch()
        written[path.name] = b""
        with killed(instant, opcode):
            path.write_bytes(b"data")
            written[path.name] = b"data"
    for instant, opcode in [("replying", OPEN), ("read", RELEASE)]:
        with killed(instant, opcode):
            assert (cluster.path("set") / FIRST).read_bytes() == FILES[FIRST]

    wait_until(lambda: output.show()["open_files"] == 0, "every lease to be given back")
    assert output.flushed() == written
    wait_until(lambda: cluster.run("rm", "set", expect=None).returncode == 0, "all to be closed")


def test_open_outputs_outlive_a_worker_that_freezes_and_one_that_is_stuck(start, bucket):
    needs.passthrough()
    cluster = start(IMPATIENT | {"view.node_timeout": "3s"}, verb="pin")
    output, shard = Output(cluster, bucket), cluster.path("set") / FIRST
    folder = output.folder
    shard.stat()
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    log, synced, closed = (os.open(folder / name, flags) for name in ("log", "synced", "tmp"))
    for fd in (log, synced, closed):
        os.write(fd, b"first ")

    with ThreadPoolExecutor(8) as pool:
        machine.send_signal(cluster.expect_exit("fuse"), signal.SIGSTOP)
        calls = [
            pool.submit(os.write, log, b"frozen "),
            pool.submit(os.fsync, synced),
            pool.submit(os.close, closed),
            pool.submit(os.rename, folder / "tmp", folder / "model"),
        ]
        assert [call.exception(30) for call in calls] == [None] * 4
        assert "it is frozen" in cluster.log("fuse")

        os.write(synced, b"stuck ")
        with cluster.frozen("cache-1"):
            sync = pool.submit(os.fsync, synced)
            opener = cluster.spawn("cat", shard)
            wait_for_log(cluster, "it is stuck on a request")
            opener.kill()
            os.write(log, b"stuck ")
        sync.result(30)

    for fd in (log, synced):
        os.write(fd, b"last")
        os.close(fd)
    wanted = {"log": b"first frozen stuck last", "synced": b"first stuck last", "model": b"first "}
    assert output.flushed() == contents(folder) == wanted


def test_an_upgrade_runs_the_program_on_disk_unless_that_cannot_take_over(start):
    cluster = start()
    folder, worker = cluster.path("set"), cluster.pid("fuse")
    newer = shutil.copy(cluster.programs / "shardstage-fuse", cluster.programs / "newer")
    [table, *_] = (
        fd for fd in Path(f"/proc/{worker}/fd").iterdir() if "shardstage-view" in os.readlink(fd)
    )

    with InterruptedRead(folder, FILES) as reader, opened(table, os.O_RDWR) as fd:
        own = os.pread(fd, 4, 0)
        os.pwrite(fd, bytes([99, 99, 99, 99]), 0)
        machine.send_signal(cluster.supervisor("fuse"), signal.SIGUSR2)
        wait_for_log(cluster, "shardstage-view has format")
        assert cluster.pid("fuse") == worker
        os.pwrite(fd, own, 0)

        install(cluster, f'case $1 in --try*) exec {newer} "$@";; esac; exit 3')
        cluster.replace_worker()
        assert "going back" not in cluster.log("fuse")
        cluster.replace_worker(number=signal.SIGUSR2)
        assert "going back" in cluster.log("fuse")

        install(cluster, f'exec {newer} "$@"')
        cluster.replace_worker(number=signal.SIGUSR2)
        assert os.path.samefile(f"/proc/{cluster.pid('fuse')}/exe", newer)
        reader.finish()


def test_a_new_worker_has_the_credentials_that_up_last_gave(start):
    cluster = start()
    cluster.up(env={"AWS_PROFILE_NOTE": "later"})

    cluster.replace_worker()

    assert b"AWS_PROFILE_NOTE=later" in Path(f"/proc/{cluster.pid('fuse')}/environ").read_bytes()


@contextlib.contextmanager
def repeating(*steps):
    """Calls each step with 0, 1, 2... in a thread of its own. Gives a list of how often, later."""
    stop, counts = threading.Event(), []

    def repeat(step):
        for turn in itertools.count():
            step(turn)
            if stop.is_set():
                return turn + 1
        return None

    with ThreadPoolExecutor(len(steps)) as pool:
        runs = [pool.submit(repeat, step) for step in steps]
        try:
            yield counts
        finally:
            stop.set()
        counts += [run.result(60) for run in runs]


def line(turn):
    return b"%07d\n" % turn


def lines(count):
    return b"".join(map(line, range(count)))


@pytest.mark.parametrize(
    "settings",
    [{}, {"view.passthrough": "no"}, {"view.node": "none"}],
    ids=["passthrough", "through-the-view", "spool"],
)
def test_each_change_to_an_output_is_applied_once(start, bucket, settings):
    needs.resend()
    cluster = start(settings)
    output = Output(cluster, bucket, files={"model": b"old", "moved0": b"x", "stored": FILES[LAST]})
    folder, chance = output.folder, random.Random(7)

    def reopen(turn):
        with open(folder / "reopened", "ab") as file:
            file.write(line(turn))

    def create(turn):
        with open(folder / f"new{turn}", "xb") as file:
            file.write(line(turn))
        if turn:
            assert (folder / f"new{turn - 1}").read_bytes() == line(turn - 1)
            (folder / f"new{turn - 1}").unlink()

    def make_folder(turn):
        (folder / f"made/{turn}").mkdir()
        (folder / f"made/{turn}").rmdir()

    (folder / "made").mkdir()
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(opened(folder / "model", os.O_WRONLY | os.O_TRUNC))
        log = stack.enter_context(opened(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND))
        stored = stack.enter_context(opened(folder / "stored", os.O_RDONLY))
        nameless = stack.enter_context(opened(folder / "gone", os.O_RDWR | os.O_CREAT))
        os.write(nameless, b"still here")
        (folder / "gone").unlink()
        with repeating(
            lambda turn: os.write(model, line(turn)),
            lambda turn: os.write(log, line(turn)),
            reopen,
            create,
            lambda turn: os.rename(folder / f"moved{turn}", folder / f"moved{turn + 1}"),
            make_folder,
        ) as counts:
            for _ in range(6):
                size = os.fstat(log).st_size + chance.randrange(4000)
                wait_until(lambda size=size: os.fstat(log).st_size > size, "more appends")
                cluster.replace_worker()
        os.posix_fadvise(nameless, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(nameless, 99, 0) == b"still here"
        assert os.pread(stored, 2 * MIB, 0) == FILES[LAST]

    wanted = {
        "model": lines(counts[0]),
        "log": lines(counts[1]),
        "reopened": lines(counts[2]),
        f"new{counts[3] - 1}": line(counts[3] - 1),
        f"moved{counts[4]}": b"x",
        "stored": FILES[LAST],
    }
    assert contents(folder) == wanted
    wait_until(lambda: output.show()["open_files"] == 0, "every lease to be given back")
    assert output.flushed() == wanted | {"made/": b""}
