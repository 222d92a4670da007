"""Each check of `make soak` fails when its defect is planted."""

import errno
import itertools
import socket
import sys
import time
from subprocess import PIPE

import pytest

from soak import calls, leaks, levels, plan
from soak.datasets import CACHE_ONLY, Library, Reader, check_reserve
from soak.record import Broken, Record
from soak.writers import Writer
from support.shards import KIB, MIB, flipped, random_files
from support.waiting import wait_until

CONTENT = (("first", 70 * KIB), ("second", 5))
LEAKER = """
import sys
kept = []
for line in sys.stdin:
    kept.append(eval(line))
    print(flush=True)
"""


def here(function, *arguments):
    return function(*arguments)


def outage(record, kind, target):
    return record.outage(plan.Fault(len(record.outages) + 1, 0, kind, target, 0))


def test_the_seed_decides_the_faults_which_overlap_and_use_the_whole_menu():
    faults = plan.faults(7, 1000)

    assert faults == plan.faults(7, 1000) != plan.faults(8, 1000)
    assert {fault.kind for fault in faults} == {kind for _, kind, _ in plan.MENU}
    assert sum(a.at_s + a.lasts_s > b.at_s for a, b in itertools.pairwise(faults)) > 500
    assert 400 < faults[-1].at_s < 560


@pytest.mark.parametrize("way", calls.WAYS)
def test_a_changed_missing_or_extra_byte_is_found(scratch, way):
    data, file = calls.bytes_of(CONTENT), scratch / "file"
    file.write_bytes(data)
    calls.read(file, CONTENT, way)

    for wrong, at in ((flipped(data, 9), 9), (data[:-1], len(data) - 1), (data + b"x", len(data))):
        file.write_bytes(wrong)
        with pytest.raises(Broken, match=f"differing from {at} on"):
            calls.read(file, CONTENT, way)


def test_a_call_that_hangs_is_found():
    with calls.Process(deadline_s=0.1) as process, pytest.raises(Broken, match="hung"):
        process(time.sleep, 60)


@pytest.mark.parametrize(
    ("name", "faults", "excused"),
    [
        ("striped", [], False),
        ("striped", [("kill", "cache-n1"), ("cut", "n2"), ("cut", "s3")], False),
        ("striped", [("kill_view", "fuse-n1"), ("kill_worker", "fuse-gpu")], False),
        ("striped", [("kill_view", "fuse-gpu")], True),
        (CACHE_ONLY, [("kill", "cache-n1"), ("cut_control", "n2")], False),
        (CACHE_ONLY, [("kill", "cache-n1"), ("cut_data", "n2")], True),
    ],
)
def test_a_read_error_fails_the_run_unless_no_source_was_in_reach(scratch, name, faults, excused):
    library, record = Library(), Record()
    library.stored[name]["absent"] = CONTENT
    reader = Reader(scratch, "gpu", library, record, here, seed=1)
    for fault in faults:
        with outage(record, *fault):
            pass

    if excused:
        reader.read(name, 1, "absent", CONTENT)
        assert record.counts.total() == 1 and not record.counts["files read"]
    else:
        with pytest.raises(Broken, match="with a source in reach"):
            reader.read(name, 1, "absent", CONTENT)


@pytest.mark.parametrize(
    "defect",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:-1]),
        lambda file: file.write_bytes(flipped(file.read_bytes(), 0)),
        lambda file: file.with_name("deleted-long-ago").touch(),
    ],
)
def test_a_lost_synced_write_is_found_in_the_mount_and_in_the_store(directory_store, defect):
    folder = directory_store.root / "run"
    folder.mkdir()
    writer = Writer({"n1": folder}, "n1", Record(), here, seed=1)
    for _ in range(20):
        writer.step()
    writer.check_all()
    writer.check_store(directory_store)

    defect(folder / next(iter(writer.synced)))

    with pytest.raises(Broken):
        writer.check_all()
    with pytest.raises(Broken):
        writer.check_store(directory_store)


def test_a_refused_write_fails_the_run_unless_a_fault_explains_it(scratch):
    def refusing(function, *_):
        return (0, OSError(errno.ENOSPC, "No space")) if function is calls.write else None

    record = Record()
    writer = Writer({"n1": scratch}, "n1", record, refusing, seed=1)

    with outage(record, "freeze", "cache-n1"), pytest.raises(Broken, match="No space"):
        writer.create()
    with outage(record, "fill", "disk-n1"):
        assert writer.create() in writer.doubtful


def test_datasets_in_the_room_of_outputs_are_found():
    check_reserve([{"capacity_bytes": 100, "reserved_bytes": 70}])
    with pytest.raises(Broken, match="room of outputs"):
        check_reserve([{"capacity_bytes": 100, "reserved_bytes": 71}])


def test_a_leaked_lease_and_leaked_space_are_found(cluster, store):
    def space():
        return leaks.space(cluster, [cluster.cache])

    cluster.run("add", "set", store.put_all("set/", random_files(1, KIB)))
    cluster.run("add", "run", store.put_all("run/", {}), "--output")
    job = cluster.spawn(cluster.programs / "shardstage", "run", "set", "--", "cat", stdin=PIPE)
    cluster.wait_for_state("set", "ready")
    with open(cluster.mount / "run/file", "wb"):
        with pytest.raises(Broken, match="is leased to") as found:
            leaks.wait_for_none(lambda: leaks.claims(cluster), "leases", 0)
        assert "open for writing" in str(found.value)
    (cluster.mount / "run/file").unlink()
    wait_until(lambda: any("used_bytes" in line for line in space()), "the node's report")
    job.communicate("")
    cluster.run("evict", "set")
    leaks.wait_for_none(lambda: leaks.claims(cluster) + space(), "anything", 30)

    (cluster.cache / ("5e" * 16 + ".part")).touch()

    with pytest.raises(Broken, match="part is left"):
        leaks.wait_for_none(space, "space", 0)


@pytest.mark.parametrize(
    ("step", "rises"), [("0", False), ("open('/dev/null')", True), (f"b'x' * {MIB // 8}", True)]
)
def test_rising_memory_or_descriptors_are_found(sandbox, step, rises):
    daemon = sandbox.spawn(sys.executable, "-c", LEAKER, stdin=PIPE)
    watched = levels.Levels(lambda: {"daemon": daemon.pid})
    for _ in range(levels.FEWEST_SAMPLES):
        print(step, file=daemon.stdin, flush=True)
        daemon.stdout.readline()
        watched.step()

    if rises:
        with pytest.raises(Broken, match="not level"):
            watched.check()
    else:
        assert len(watched.check()) == 1


def test_a_link_that_stays_open_is_found(sandbox, monkeypatch):
    daemon = sandbox.spawn(sys.executable, "-c", LEAKER, stdin=PIPE)
    watched = levels.Levels(lambda: {"daemon": daemon.pid})
    with socket.create_server(("127.0.0.1", 0)) as node:
        monkeypatch.setattr(levels, "LINKS", f"tcp to {node.getsockname()[1]}")
        assert not watched.open_links()

        dial = f"__import__('socket').create_connection({node.getsockname()})"
        print(dial, file=daemon.stdin, flush=True)
        daemon.stdout.readline()

        assert watched.open_links() == ["daemon has 1 links to nodes"]


def test_a_failure_names_the_seed_and_the_last_faults():
    record = Record()
    for number in range(30):
        with outage(record, "cut", f"host{number}."):
            pass
    record.fail("a wrong byte")

    report = record.explain(seed=4711)

    assert all(text in report for text in ("seed 4711", "cut host29.", "a wrong byte"))
    assert "host0." not in report
