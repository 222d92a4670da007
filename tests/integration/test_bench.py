"""`shardstage bench`, on plain folders and through the mount, alone and as several tasks."""

import json
import lzma
import os
import signal
import socket
from pathlib import Path

import pytest

from support import machine, needs
from support.mounts import small_volume
from support.sandbox import NOBODY
from support.shards import KIB, MIB
from support.waiting import wait_until

SECRET = {"SHARDSTAGE_BENCH_SECRET": "a secret of the test"}
# One step, which any storage keeps up with, and one that none can.
EASY = ("--sample-size=16K", "--batch=2", "--compute-time=150ms", "--duration=1ms")
HOPELESS = ("--sample-size=256K", "--batch=400", "--compute-time=1ms", "--duration=1ms")
COSMOFLOW = ("--workload", "cosmoflow")


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def report_of(result):
    """A starved machine may miss any pass mark, but the exit status must match the report."""
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["passed"] else 1), result.stderr
    return report


def bench(sandbox, *words, **options):
    return report_of(sandbox.run("bench", *words, "--json", expect=None, **options))


def counts(report):
    return {(row["test"], row["operation"]): row["count"] for row in report["operations"]}


@pytest.fixture
def folder(sandbox):
    """Eight files of 256 KiB, which are not the bench's own."""
    path = sandbox.root / "data"
    path.mkdir()
    for index in range(8):
        (path / f"{index}.tar").write_bytes(os.urandom(256 * KIB))
    return path


class Tasks:
    def __init__(self, sandbox, world):
        self.sandbox, self.world = sandbox, world
        self.port = machine.ReservedPort()

    def start(self, rank, *words, env=SECRET):
        place = (
            f"--rank={rank}",
            f"--world={self.world}",
            f"--leader=127.0.0.1:{self.port.number}",
        )
        return self.sandbox.spawn("shardstage", "bench", *words, *place, "--json", env=env)

    def start_all(self, *words):
        return [self.start(rank, *words) for rank in range(self.world)]


@pytest.fixture
def tasks(sandbox):
    three = Tasks(sandbox, 3)
    yield three
    three.port.close()


def finish(process):
    process.stdout, process.stderr = process.communicate(timeout=30)
    return process


def wait_to_read(process):
    def has_readers():
        return len(os.listdir(f"/proc/{process.pid}/task")) > 2

    assert "reading" in process.stderr.readline()
    wait_until(has_readers, "the readers to start", interval=0.01)


def test_generated_data_is_incompressible_repeatable_and_never_overwritten(sandbox):
    first, second = sandbox.root / "new/first", sandbox.root / "second"
    words = ("--size=100K", "--sample-size=100", "--files=3", "--workload=resnet50")
    words += ("--workload=small-files",)
    for place in (first, second):
        report = bench(sandbox, "generate", place, *words)

    files = {path: data for path, data in contents(first).items() if data}
    assert counts(report) == {("resnet50", "generate"): 1, ("small-files", "generate"): 3}
    assert sorted(map(len, files.values())) == [100 * KIB] * 3 + [1251 * 100]
    everything = b"".join(files.values())
    assert len(lzma.compress(everything, preset=1)) >= len(everything)
    assert "there already" in sandbox.run("bench", "generate", first, expect=2).stderr
    assert contents(first) == contents(second)
    (sandbox.root / "plain").mkdir()
    assert first.stat().st_mode == (sandbox.root / "plain").stat().st_mode


def test_every_test_runs_in_a_folder_and_leaves_it_as_it_was(sandbox, folder):
    before = contents(folder)

    report = bench(sandbox, folder, *EASY, "--size=64K", "--files=12", "--accelerators=1")

    marks = [(row["workload"], row["pass_mark"]) for row in report["training"]]
    assert marks == [("resnet50", 0.9), ("unet3d", 0.9), ("cosmoflow", 0.7)]
    for row in report["training"]:
        assert row["utilisation"] == pytest.approx(0.15 * row["steps"] / row["seconds"])
        assert row["bytes_per_second"] == pytest.approx(32 * KIB * row["steps"] / row["seconds"])
        assert 0 < row["latency_ms"]["p50"] <= row["latency_ms"]["p99"] <= row["latency_ms"]["p999"]
        assert row["utilisation"] <= 1 and row["shape"]["custom"]
    done = counts(report)
    assert [done["small-files", name] for name in ("generate", "list", "stat")] == [12] * 3
    assert [done["metadata", name] for name in ("create", "rename", "remove")] == [12] * 3
    assert [row["bytes"] for row in report["operations"][-2:]] == [64 * KIB] * 2
    assert contents(folder) == before


def test_the_workloads_have_their_published_shapes(sandbox):
    shapes = {"resnet50": (114_660, 400, 0.224), "cosmoflow": (2_828_486, 1, 0.0035)}
    with open(sandbox.home / "sparse", "wb") as file:
        file.truncate(3 * MIB)

    report = bench(sandbox, "train", sandbox.home, "--duration=1ms")

    keys = ("sample_bytes", "batch", "compute_seconds")
    assert {r["workload"]: tuple(map(r["shape"].get, keys)) for r in report["training"]} == shapes
    assert any("unet3d needs a file of at least 139.8 MiB" in note for note in report["notes"])


def test_storage_that_is_too_slow_fails_in_the_table_and_in_the_exit_status(sandbox, folder):
    words = (*COSMOFLOW, *HOPELESS, "--search", "--page-cache=keep")
    lines = sandbox.run("bench", "train", folder, *words, expect=1).stdout.splitlines()

    assert lines[2].split()[:3] == ["WORKLOAD", "ACCELERATORS", "UTILISATION"]
    assert "FAIL" in lines[3] and lines[3].endswith("warm")
    assert "cosmoflow: at most 0 accelerators can be fed" in lines


def test_what_was_read_while_a_task_waited_to_start_does_not_pass_slow_storage(sandbox, folder):
    """On one CPU the readers often fill their queues before the clock is started."""
    words = ("train", folder, *COSMOFLOW, *HOPELESS, "--page-cache=keep", "--json")
    one_cpu = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)), "chrt", "--batch", 0)
    for _ in range(10):
        result = sandbox.execute(
            *one_cpu, sandbox.programs / "shardstage", "bench", *words, expect=1
        )
        assert not report_of(result)["passed"]


def test_the_search_stops_where_the_files_run_out(sandbox, folder):
    words = (*COSMOFLOW, *EASY, "--search", "--accelerators=4")
    (row,) = bench(sandbox, "train", folder, *words)["training"]

    trials = {trial["accelerators"]: trial["utilisation"] for trial in row["search"]["trials"]}
    most = max((count for count, share in trials.items() if share >= 0.7), default=0)
    assert row["search"]["most_accelerators"] == most
    assert row["search"]["at_limit"] == (most == 8)
    assert most == 8 or trials[most + 1] < 0.7


def test_a_user_who_may_not_write_gets_the_reading_tests(sandbox, folder):
    needs.root()
    report = bench(sandbox, folder, *EASY, *COSMOFLOW, "--workload=small-files", uid=NOBODY)

    assert len(report["training"]) == 1 and counts(report)["small-files", "stat"] == 8
    assert any("Only reading was tested" in note for note in report["notes"])
    sandbox.run("bench", "checkpoint", folder, uid=NOBODY, expect=4)


def test_a_kept_checkpoint_can_be_restarted_from(sandbox):
    saved = bench(sandbox, "checkpoint", sandbox.home, "--size=1500K", "--accelerators=2", "--keep")
    kept = contents(Path(saved["kept"]))
    (row,) = bench(sandbox, "restart", saved["kept"])["operations"]

    assert sorted(map(str, kept)) == ["rank-00000.ckpt", "rank-00001.ckpt"]
    assert len(set(kept.values())) == 2
    assert (row["count"], row["bytes"]) == (2, 3000 * KIB)


def test_a_command_runs_beside_the_second_trial_and_does_not_outlive_it(sandbox, folder):
    words = ("train", folder, *COSMOFLOW, *EASY)
    command = "echo noise; echo $$ >pid; exec sleep 600"
    rows = bench(sandbox, *words, "--beside", command)["training"]

    assert [row["beside"] for row in rows] == [None, command]
    pid = sandbox.root / "pid"
    assert not (pid.exists() and machine.is_alive(pid.read_text().strip() or "none"))
    failed = sandbox.run("bench", *words, "--duration=500ms", "--beside", "exit 9", expect=1)
    assert "status 9" in failed.stderr and not failed.stdout


def test_ctrl_c_removes_what_it_made_and_spares_a_file_that_it_did_not(sandbox):
    words = (sandbox.home, *COSMOFLOW, *EASY, "--size=64K", "--duration=1h")
    process = sandbox.spawn("shardstage", "bench", *words)
    assert "writing" in process.stderr.readline()
    wait_to_read(process)
    (scratch,) = sandbox.home.iterdir()
    (scratch / "mine").write_text("precious")

    process.send_signal(signal.SIGINT)

    assert finish(process).returncode == -signal.SIGINT
    assert contents(scratch) == {Path("mine"): b"precious"}


def test_too_little_room_is_refused_and_memory_is_not_called_cold(sandbox):
    needs.root()
    with small_volume(sandbox.root / "small", 4 * MIB):
        place = sandbox.root / "small"
        words = (*COSMOFLOW, "--workload=small-files", "--size=1M")
        for target in (place, place / "new/deeper"):
            assert "free" in sandbox.run("bench", "generate", target, *words, expect=5).stderr
            assert not list(place.iterdir())
        report = bench(sandbox, "checkpoint", place, "--size=1M")
    assert report["operations"][-1]["page_cache"] == "warm"


def test_mistakes_are_named(sandbox, folder):
    mistakes = {
        "trian data": (2, "generate, train"),
        "train": (2, "needs DIR"),
        "nowhere": (3, "nowhere"),
        "data/0.tar": (2, "not a folder"),
        "train home": (3, "bench generate"),
        "files home": (3, "no file"),
        "restart home": (3, "--keep"),
        "train data --workload bert": (2, "resnet50"),
        "train data --workload small-files": (2, "bench files"),
        "train data --accelerators 0": (2, "--accelerators"),
        "train data --workload resnet50 --accelerators 9": (2, "only 8"),
        "train data --duration 0s": (2, "--duration"),
        "train data --keep": (2, "means nothing"),
        "train data --beside true": (2, "--workload"),
        "train data --backing nowhere": (3, "--backing"),
        "train data --rank 1": (2, "--world"),
        "train data --rank 1 --world 2": (2, "--leader"),
        "generate home --size 1T --sample-size 1": (2, "files"),
    }
    for line, (status, hint) in mistakes.items():
        result = sandbox.run("bench", *line.split(), expect=status)
        assert hint in result.stderr and not result.stdout, line


def test_through_the_mount_the_cache_files_pages_are_dropped_and_a_hang_is_given_up(cluster, store):
    needs.passthrough()
    files = {f"cosmoflow/{index}": os.urandom(256 * KIB) for index in range(8)}
    cluster.run("pin", "set", store.put_all("set/", files))
    words = ("train", cluster.path("set"), "--sample-size=256K", "--duration=100ms")

    def verdict(*options):
        return bench(cluster, *words, *options)["training"][0]["page_cache"]

    on_a_drive = bench(cluster, "checkpoint", cluster.home, "--size=1M")["operations"][-1]
    needs.kernel_feature(on_a_drive["page_cache"] == "cold", "a drive whose reads are counted")
    assert verdict() == "cold"
    assert verdict("--backing", cluster.home) in ("unsure", "probably-cold")
    assert verdict("--backing", cluster.home, "--page-cache=bypass") == "cold"

    process = cluster.spawn("shardstage", "bench", *words, "--duration=1h", "--timeout=300ms")
    wait_to_read(process)
    with cluster.frozen("fuse"):
        assert any("has not answered" in line for line in process.stderr)
    assert finish(process).returncode == 7


def test_tasks_give_one_report_and_admit_only_who_knows_the_secret(sandbox, tasks):
    words = (sandbox.home, *EASY, "--size=64K", "--files=4", "--sample-size=1K", "--batch=1")
    leader = tasks.start(0, *words)
    stranger = finish(tasks.start(1, *words, env={"SHARDSTAGE_BENCH_SECRET": "some other secret"}))
    with socket.create_connection(("127.0.0.1", tasks.port.number)) as stray:
        stray.sendall(b"GET / HTTP/1.0\r\n\r\n")
    others = [tasks.start(rank, *words) for rank in (1, 2)]

    report = report_of(finish(leader))

    assert stranger.returncode == 4 and "cannot prove" in stranger.stderr
    assert [(finish(other).returncode, other.stdout) for other in others] == [(0, "")] * 2
    assert report["tasks"] == 3 and {row["accelerators"] for row in report["training"]} == {3}
    assert (counts(report)["metadata", "create"], counts(report)["checkpoint", "save"]) == (12, 3)
    assert not list(sandbox.home.iterdir())


def test_one_stalled_task_stalls_all_once_their_queues_are_full(tasks, folder):
    words = ("train", folder, *COSMOFLOW, *EASY, "--compute-time=1ms", "--duration=1h")
    _, stalled, other = tasks.start_all(*words)

    def samples_read():
        return int(Path(f"/proc/{other.pid}/io").read_text().split()[1]) // (16 * KIB)

    wait_until(lambda: samples_read() > 100, "some steps", interval=0.01)
    with machine.frozen(stalled.pid):
        limit = samples_read() + 10  # a queue of two batches, two in flight and one for rounding
        with pytest.raises(AssertionError):
            wait_until(lambda: samples_read() > limit, timeout=0.3)
    wait_until(lambda: samples_read() > limit, "the steps to go on", interval=0.01)


@pytest.mark.parametrize(
    ("victim", "number", "message"),
    [
        (0, signal.SIGKILL, "lost task 0"),
        (2, signal.SIGKILL, "lost task 2"),
        (1, signal.SIGSTOP, "task 1 has been silent"),
    ],
)
def test_no_task_waits_for_one_that_is_gone(tasks, folder, victim, number, message):
    patience = "--timeout=1s" if number == signal.SIGSTOP else "--timeout=1h"
    processes = tasks.start_all("train", folder, *COSMOFLOW, *EASY, "--duration=1h", patience)
    wait_to_read(processes[0])

    processes.pop(victim).send_signal(number)

    for process in map(finish, processes):
        assert process.returncode == 7 and message in process.stderr


def test_what_one_task_finds_wrong_ends_all(tasks, folder):
    cases = {
        (folder / "missing",): (3, "missing"),
        (folder, "--readers=2"): (2, "different options"),
    }
    for odd, (status, message) in cases.items():
        processes = [tasks.start(rank, "files", folder) for rank in (0, 1)]
        for process in map(finish, [*processes, tasks.start(2, "files", *odd)]):
            assert process.returncode == status and message in process.stderr
    for rank, message in {0: "task 1 did not come", 1: "task 0 is not there"}.items():
        alone = finish(tasks.start(rank, "files", folder, "--timeout=100ms"))
        assert alone.returncode == 7 and message in alone.stderr
