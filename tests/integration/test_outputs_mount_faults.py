"""What a program that writes an output sees when space runs out or a daemon fails."""

import contextlib
import grp
import os
import pwd
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from support import machine, needs
from support.faulty_s3 import is_put
from support.mounts import small_volume
from support.outputs import SETTINGS, Output, contents, errno_of, opened, write_synced
from support.shards import MIB
from support.waiting import wait_until

OLD, NEW = (random.Random(seed).randbytes(MIB + seed) for seed in (3, 4))
ADA, BOB, EVE = (pwd.getpwnam(name).pw_uid for name in ("daemon", "bin", "sys"))
HOMES = {"node": {}, "spool": {"view.node": "none"}}


@pytest.fixture
def make_output(make_cluster, bucket, proxy):
    needs.fuse()

    def make(settings, *options):
        return Output(make_cluster(*options, env=proxy.env, settings=SETTINGS | settings), bucket)

    return make


def save_by_rename(folder, data):
    with opened(folder / ".tmpXYZ", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600) as fd:
        os.ftruncate(fd, len(data))
        os.write(fd, data)
        os.fchmod(fd, 0o644)
        os.fsync(fd)
        os.rename(folder / ".tmpXYZ", folder / "model")


def wait_for_put(proxy):
    wait_until(lambda: any(map(is_put, proxy.requests)), "an upload to start")


def test_a_save_by_rename_during_the_last_ones_upload_leaves_only_the_new(make_output, proxy):
    output = make_output({})
    save_by_rename(output.folder, b"oldest")
    assert output.flushed() == {"model": b"oldest"}
    proxy.forget()

    with proxy.withheld(is_put):
        save_by_rename(output.folder, OLD)
        wait_for_put(proxy)
        save_by_rename(output.folder, NEW)
        assert contents(output.folder) == {"model": NEW}

    assert output.flushed() == {"model": NEW}


def test_a_close_waits_for_room_in_the_catalog_also_after_an_fsync(make_output, scratch):
    with small_volume(scratch / "state", "8m") as state, ThreadPoolExecutor() as pool:
        output = make_output({"orchestrator.state_dir": state})
        fd = os.open(output.folder / "model", os.O_WRONLY | os.O_CREAT)
        assert errno_of((state / "filler").write_bytes, bytes(8 * MIB)) == "ENOSPC"
        os.write(fd, NEW)
        os.fsync(fd)

        closing = pool.submit(os.close, fd)

        assert not wait([closing], timeout=0.3).done
        (state / "filler").unlink()
        closing.result()
        assert output.flushed() == {"model": NEW}


def test_a_file_in_the_store_reads_while_the_catalog_is_full(make_cluster, bucket, scratch):
    needs.fuse()
    with small_volume(scratch / "state", "8m") as state:
        cluster = make_cluster(store=bucket, settings={"orchestrator.state_dir": state})
        output = Output(cluster, bucket, files={"model": OLD})
        assert errno_of((state / "filler").write_bytes, bytes(8 * MIB)) == "ENOSPC"

        assert contents(output.folder) == {"model": OLD}
        (state / "filler").unlink()


def test_a_dead_views_lease_lapses_after_a_start_with_a_full_catalog(make_output, scratch):
    with small_volume(scratch / "state", "8m") as state:
        output = make_output({"orchestrator.state_dir": state, "orchestrator.write_lease": "3s"})
        cluster = output.cluster
        with opened(output.folder / "log") as fd:
            os.write(fd, NEW)
            os.fsync(fd)
            cluster.kill("orchestrator")
            cluster.kill("fuse")
        assert errno_of((state / "filler").write_bytes, bytes(8 * MIB)) == "ENOSPC"
        with ThreadPoolExecutor() as pool:
            starting = pool.submit(cluster.up)
            wait_until(lambda: "full" in cluster.log("orchestrator"), "a write to fail")
            (state / "filler").unlink()
            starting.result()

        cluster.run("flush", output.name, "--timeout", "15s")
        assert output.stored() == {"log": NEW}


def waits_in_fuse(process):
    return "request_wait_answer" in Path(f"/proc/{process.pid}/wchan").read_text()


def test_open_files_and_datasets_go_on_while_other_calls_wait(make_output, bucket):
    output = make_output({"view.threads": 2})
    cluster, folder = output.cluster, output.folder
    cluster.run("pin", "set", bucket.put_all("set/", {"a.bin": OLD}))
    dataset = cluster.path("set") / "a.bin"
    assert dataset.read_bytes() == OLD
    (folder / "sub").mkdir()
    script = "import sys; f = open(sys.argv[1], 'wb', 0); f.write(b'line'); print(); input()"
    logger = cluster.spawn(sys.executable, "-Suc", script, folder / "log", stdin=subprocess.PIPE)
    logger.stdout.readline()

    with opened(folder / "model") as fd:
        cluster.kill("orchestrator")
        # More than there are threads to wait on, so that some wait in the queue.
        waiting = [cluster.spawn("mkdir", folder / f"sub/{number}") for number in range(70)]
        wait_until(lambda: all(map(waits_in_fuse, waiting)), "the calls to wait")

        os.write(fd, NEW + b"cut")
        os.ftruncate(fd, len(NEW))
        os.fsync(fd)
        assert os.fstat(fd).st_size == len(NEW)
        assert dataset.read_bytes() == OLD
        assert output.name in cluster.execute("ls", "-l", cluster.mount).stdout
        for killed in (waiting[-3:], waiting[1:-3], [logger]):
            for process in killed:
                process.kill()
            assert {process.wait(10) for process in killed} == {-9}

        cluster.up()
        assert waiting[0].wait(30) == 0

    assert output.flushed() == {"model": NEW, "log": b"line", "sub/0/": b""}


@pytest.mark.parametrize("home", HOMES)
def test_calls_fail_at_the_deadline_and_closed_data_is_kept(make_output, home):
    output = make_output(HOMES[home] | {"view.output_timeout": "2s"})
    fd = os.open(output.folder / "model", os.O_WRONLY | os.O_CREAT)
    os.write(fd, NEW)

    with output.cluster.frozen("orchestrator"):
        started = time.monotonic()
        assert errno_of(os.close, fd) == "EIO"
        assert time.monotonic() - started > 1.9
        assert errno_of(os.mkdir, output.folder / "model/new") == "EIO"

    assert "did not answer in time" in output.cluster.log("fuse")
    assert (output.folder / "model").read_bytes() == NEW
    assert output.flushed() == {"model": NEW}


def test_a_writer_goes_on_across_a_restart_of_its_node(make_output):
    output = make_output({})

    with opened(output.folder / "model") as fd, ThreadPoolExecutor() as pool:
        os.write(fd, OLD)
        output.cluster.kill("cache-1")
        os.write(fd, b"-")
        synced = pool.submit(os.fsync, fd)
        output.cluster.up()
        synced.result()
        os.write(fd, NEW)

    assert output.flushed() == {"model": OLD + b"-" + NEW}


def test_a_rewrite_whose_program_exits_while_its_node_restarts_is_kept(make_output):
    output = make_output({})
    cluster = output.cluster
    (output.folder / "result").write_bytes(b"old\n")
    script = (
        "import os; os.write(os.open('result', os.O_WRONLY | os.O_TRUNC), b'new'); input('\\n')"
    )
    job = cluster.spawn(sys.executable, "-Suc", script, cwd=output.folder, stdin=subprocess.PIPE)
    job.stdout.readline()

    cluster.kill("cache-1")
    job.communicate("\n", timeout=10)
    cluster.up()

    assert output.flushed() == {"result": b"new"}


@pytest.mark.parametrize("daemon", ["orchestrator", "cache-1"])
def test_children_that_inherit_an_open_file_do_not_wait_for_a_daemon(make_output, daemon):
    output = make_output({})
    script = """if True:
        import os, subprocess, sys, threading
        logs = [open(name, mode, 0) for name, mode in (("plain", "wb"), ("mappable", "w+b"))]
        subprocess.run(["echo", "child"], stdout=logs[0])
        input("ready\\n")
        thread = threading.Thread(target=lambda: [log.write(b"thread") for log in logs])
        thread.start()
        thread.join()
        subprocess.run(["true"])
        os.waitpid(os.fork() or os._exit(0), 0)
        open(sys.argv[1], "w").close()
        input()
    """
    went_on = output.cluster.dir / "went-on"
    job = output.cluster.spawn(
        sys.executable, "-Suc", script, went_on, cwd=output.folder, stdin=subprocess.PIPE
    )
    assert job.stdout.readline() == "ready\n"

    with output.cluster.frozen(daemon):
        print(file=job.stdin, flush=True)
        wait_until(went_on.exists, "the children to end", timeout=10)
    print(file=job.stdin, flush=True)

    assert job.wait(30) == 0
    assert output.flushed() == {"plain": b"child\nthread", "mappable": b"thread"}


def test_a_writer_that_had_to_open_twice_keeps_its_lease(make_output):
    """A reader ties the first open to a node that is gone, and the orchestrator is away as that
    open is given up. The kernel's second one gets a lease that the first must not end."""
    needs.passthrough()
    output = make_output({"view.output_timeout": "5s"})
    cluster, path = output.cluster, output.folder / "model"
    path.write_bytes(OLD)
    output.flushed()

    with open(path, "rb"), ThreadPoolExecutor() as pool:
        cluster.kill("cache-1")
        opening = pool.submit(os.open, path, os.O_WRONLY | os.O_TRUNC)
        wait_until(lambda: output.show()["open_files"] == 1, "the first lease")
        cluster.kill("orchestrator")
        time.sleep(5.1)  # past the first open's deadline, and well within the second's
        cluster.up()
        fd = opening.result()
        time.sleep(0.6)  # two rounds of the thread that sends what is overdue
        assert output.show()["open_files"] == 1
        os.close(fd)


def test_fsync_and_close_fail_if_a_takeover_has_lost_the_file(make_output):
    output = make_output({})
    cluster = output.cluster
    supervisor = cluster.supervisor("fuse")
    limits = resource.prlimit(supervisor, resource.RLIMIT_NOFILE)

    with opened(output.folder / "other"):  # a supervisor with no room for more descriptors
        resource.prlimit(supervisor, resource.RLIMIT_NOFILE, (3, limits[1]))
        fd = os.open(output.folder / "model", os.O_WRONLY | os.O_CREAT)
        os.write(fd, NEW)
    wait_until(lambda: output.show()["open_files"] == 1, "the supervisor to hear of the close")
    resource.prlimit(supervisor, resource.RLIMIT_NOFILE, limits)
    cluster.replace_worker()

    assert [errno_of(call, fd) for call in (os.fsync, os.close)] == ["EIO", "EIO"]


def test_a_takeover_does_not_give_a_file_the_descriptor_of_an_earlier_one(make_output):
    output = make_output({"view.verify": "always"})
    cluster, folder = output.cluster, output.folder
    for name in ("early", "later", "filler"):
        (folder / name).write_text(name)
    output.flushed()

    def missed():
        return "cannot hand a file" in cluster.log("fuse")

    early = os.open(folder / "early", os.O_RDONLY)
    with machine.frozen(cluster.supervisor("fuse")):
        wait_until(lambda: (folder / "filler").read_bytes() and missed(), "a miss", interval=0)
        time.sleep(0.2)
        os.close(early)
        time.sleep(1.3)  # until its record is the one that was freed last
        later = os.open(folder / "later", os.O_RDONLY)
    cluster.replace_worker()

    assert os.read(later, 10) == b"later"
    os.close(later)


def test_flush_takes_a_file_for_open_only_on_its_views_word(make_output):
    output = make_output({})
    cluster = output.cluster

    with opened(output.folder / "log") as fd:
        os.write(fd, NEW)
        os.fsync(fd)
        assert "still open" in cluster.run("flush", output.name).stderr
        cluster.kill("fuse")  # so nobody tells of the close
    cluster.run("flush", output.name, "--timeout", "1s", expect=7)
    cluster.up()

    assert output.flushed() == {"log": NEW}


class Saves:
    """Each method takes a save over the file OLD in `folder` as far as its name says, and returns
    what the folder may hold if the view dies then."""

    def __init__(self, output, proxy, stack):
        self.output, self.proxy, self.stack = output, proxy, stack
        self.folder = output.folder

    def open(self, name):
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        return self.stack.enter_context(opened(self.folder / name, flags))

    def stuck(self, *command):
        """The view dies inside the call, and the orchestrator then finds its question or not."""
        process = self.output.cluster.spawn(
            "sh", "-c", *command, cwd=self.folder, stdin=subprocess.PIPE
        )
        assert process.stdout.readline() == "ready\n"
        self.stack.enter_context(self.output.cluster.frozen("orchestrator"))
        process.stdin.close()
        wait_until(lambda: waits_in_fuse(process), "the call to wait")

    def rewrite_begun(self):
        os.write(self.open("model"), NEW[:1000])
        self.output.cluster.execute("true")  # which closes its own copy of the descriptor
        return [{"model": OLD}]

    def rewrite_synced(self):
        fd = self.open("model")
        os.write(fd, NEW)
        os.fsync(fd)
        os.write(fd, b"unsynced")
        return [{"model": NEW}, {"model": NEW + b"unsynced"}]

    def temporary_written(self):
        os.write(self.open("tmp"), NEW)
        return [{"model": OLD, "tmp": data} for data in (b"", NEW)]

    def synced_without_the_orchestrator(self):
        fd = self.open("tmp")
        self.output.cluster.kill("orchestrator")
        os.write(fd, NEW)
        os.fsync(fd)
        return [{"model": OLD, "tmp": NEW}]

    def inside_rename(self):
        write_synced(self.folder / "tmp", NEW)
        self.stuck("echo ready; read line; exec mv tmp model")
        return [{"model": OLD, "tmp": NEW}, {"model": NEW}]

    def renamed_while_open(self):
        fd = self.open("tmp")
        os.write(fd, NEW)
        os.fsync(fd)
        os.rename(self.folder / "tmp", self.folder / "model")
        return [{"model": NEW}]

    def inside_upload(self):
        self.proxy.forget()
        self.stack.enter_context(self.proxy.withheld(is_put))
        (self.folder / "model").write_bytes(NEW)
        wait_for_put(self.proxy)
        return [{"model": NEW}]


STEPS = [
    Saves.rewrite_begun,
    Saves.rewrite_synced,
    Saves.temporary_written,
    Saves.synced_without_the_orchestrator,
    Saves.inside_rename,
    Saves.renamed_while_open,
    Saves.inside_upload,
]


@pytest.mark.parametrize("home", HOMES)
def test_killing_the_view_at_any_step_of_a_save_loses_no_synced_byte(make_output, proxy, home):
    first = make_output(HOMES[home])
    cluster, allowed = first.cluster, {}

    for step in STEPS:
        output = Output(cluster, first.store)
        (output.folder / "model").write_bytes(OLD)
        assert output.flushed() == {"model": OLD}
        with contextlib.ExitStack() as stack:
            allowed[step.__name__, output] = step(Saves(output, proxy, stack))
            cluster.kill("fuse")
        cluster.up()

    for (name, output), outcomes in allowed.items():

        def settled(output=output, outcomes=outcomes):
            return output.flushed() == contents(output.folder) in outcomes

        wait_until(settled, f"a right result after {name}")
        (output.folder / "model").write_bytes(b"again")


def fill(path, limit=64 * MIB):
    """Returns the bytes written, and the name of the error that ended it."""
    with opened(path) as fd:
        for size in range(0, limit, MIB):
            if error := errno_of(os.write, fd, OLD[:MIB]):
                return size, error
    return limit, None


def test_writers_wait_for_uploads_and_get_enospc_when_none_can_finish(make_output, proxy, scratch):
    output = make_output({"cache.output_wait": "1s"}, "--cache", f"{scratch}/cache:32M")

    for number in range(5):
        assert fill(output.folder / f"step{number}", 10 * MIB) == (10 * MIB, None)
    output.flushed()
    with proxy.withheld(is_put):
        assert fill(output.folder / "waiting", 10 * MIB) == (10 * MIB, None)
        size, error = fill(output.folder / "more")
        assert error == "ENOSPC" and size <= 6 * MIB
        assert errno_of(os.truncate, output.folder / "more", 1 << 30) == "ENOSPC"

    stored = output.flushed()
    assert (stored["waiting"], stored["more"]) == (OLD[:MIB] * 10, OLD[:MIB] * (size // MIB))


def test_rules_modes_and_quota_decide_who_writes(make_cluster, bucket):
    needs.root()
    needs.fuse()
    staff = grp.getgrnam("staff").gr_gid
    rules = [("allow", "daemon"), ("allow", "bin"), ("allow", "@staff")]
    rules += [("allow_write", "daemon"), ("allow_write", "@staff")]
    options = [f"--set=store.default.{key}={who} {bucket.url('runs/')}" for key, who in rules]
    cluster = make_cluster(*options, "--set=quota.daemon.bytes=8M", store=bucket)
    output = Output(cluster, bucket, uid=ADA)

    def complaint(script, uid, groups=()):
        command = ["sh", "-ec", f"cd {output.folder}; {script}"]
        return cluster.execute(*command, uid=uid, groups=groups, expect=None).stderr

    assert complaint("mkdir -m 777 open; echo a >open/a; chmod 666 open/a; echo b >b", ADA) == ""
    assert complaint("cat open/a b; ls open", BOB) == ""
    for change in ("echo >>open/a", "echo >open/b", "rm open/a", "mv open/a open/b", "mkdir c"):
        assert "Permission denied" in complaint(change, BOB)
    assert "can't cd" in complaint("cat b", EVE)
    assert complaint("echo >>open/a; echo c >c", EVE, [staff]) == ""
    assert "Permission denied" in complaint("echo >>b", EVE, [staff])
    assert (output.folder / "c").stat().st_uid == EVE
    assert "Disk quota exceeded" in complaint("head -c 9M /dev/zero >big", ADA)
    assert 7 * MIB <= (output.folder / "big").stat().st_size <= 8 * MIB
