"""What becomes of a file in a host's spool after a close has failed, or the catalog forgot it."""

import contextlib
import fcntl
import json
import os
import shutil

import pytest

from support import needs
from support.outputs import SETTINGS, Output, contents, errno_of, opened, write_synced
from support.waiting import wait_until

IMPATIENT = {"view.output_timeout": "2s"}
NO_NODE = {"view.node": "none"}


@pytest.fixture
def make_output(make_cluster, bucket):
    needs.fuse()
    return lambda settings: Output(make_cluster(store=bucket, settings=SETTINGS | settings), bucket)


@contextlib.contextmanager
def locked(path):
    """A file of the spool is neither written nor handed over meanwhile."""
    with opened(path, os.O_RDONLY) as fd:
        wait_until(lambda: not errno_of(fcntl.flock, fd, fcntl.LOCK_EX | fcntl.LOCK_NB), "the lock")
        yield


def fail_to_close(output, fd, data):
    """Returns the spool's file once the view has let go of it. The node is still down."""
    os.pwrite(fd, data, 0)
    output.cluster.kill("cache-1")
    assert errno_of(os.close, fd) == "EIO"
    (left,) = output.cluster.dir.glob("view/spool/" + "?" * 32)
    with locked(left):
        return left


def test_what_a_failed_close_left_does_not_replace_a_later_save(make_output):
    output = make_output(IMPATIENT | NO_NODE)
    cluster, path = output.cluster, output.folder / "model"
    left = fail_to_close(output, os.open(path, os.O_WRONLY | os.O_CREAT), b"earlier")

    with locked(left):
        cluster.up()
        write_synced(path, b"later")
    wait_until(lambda: not left.exists(), "the handover")

    assert output.flushed() == contents(output.folder) == {"model": b"later"}


def test_changes_that_a_failed_close_left_are_sent_with_the_next_append(make_output):
    output = make_output(IMPATIENT | NO_NODE)
    path = output.folder / "log"
    path.write_bytes(b"old line\n")
    fail_to_close(output, os.open(path, os.O_WRONLY), b"new")

    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        output.cluster.up()
        os.write(fd, b"more\n")

    assert output.flushed() == {"log": b"new line\nmore\n"}


def test_a_file_goes_on_in_the_spool_while_that_is_ahead_of_the_hosts_node(make_output):
    output = make_output(IMPATIENT)
    cluster, path = output.cluster, output.folder / "log"
    cluster.kill("cache-1")
    fd = os.open(path, os.O_WRONLY | os.O_CREAT)
    cluster.up()
    os.write(fd, b"old line\n")
    os.fsync(fd)
    note = fail_to_close(output, fd, b"new").with_suffix(".json")
    obstacle = note.with_suffix(".new")  # to the handover, which rewrites the note first

    wait_until(lambda: not errno_of(obstacle.mkdir), "the note to be written")
    cluster.up()
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        obstacle.rmdir()
        os.write(fd, b"more\n")
    wait_until(lambda: not note.exists() or json.loads(note.read_text())["sent"], "the handover")

    assert output.flushed() == {"log": b"new line\nmore\n"}


def test_a_file_that_is_open_while_an_older_catalog_is_restored_is_kept(make_output):
    output = make_output(NO_NODE)
    cluster, backup = output.cluster, output.cluster.root / "backup.db"
    cluster.run("catalog", "backup", backup)

    with opened(output.folder / "model") as fd:
        cluster.kill("orchestrator")
        shutil.rmtree(cluster.dir / "state")
        cluster.run("catalog", "restore", backup)
        cluster.up()
        os.write(fd, b"weights")
        os.fstat(fd)
        os.fchmod(fd, 0o600)
        os.fsync(fd)

    wait_until(lambda: output.flushed() == {"model": b"weights"}, "the file to be recovered", 10)


def test_after_a_power_cut_the_spool_undoes_no_fsync_and_keeps_a_failed_close(make_output):
    output = make_output(IMPATIENT | NO_NODE)
    cluster, folder = output.cluster, output.folder
    owed = fail_to_close(output, os.open(folder / "owed", os.O_WRONLY | os.O_CREAT), b"kept")

    with locked(owed):
        cluster.up()
        for name in ("model", "log"):
            write_synced(folder / name, b"synced")
        wait_until(lambda: output.show()["open_files"] <= 1, "the releases")
        cluster.kill("fuse")
    files = {}
    for note in owed.parent.glob("*.json"):
        fields = json.loads(note.read_text())
        note.write_text(json.dumps(fields | {"boot": "an earlier one"}))
        files[fields["label"]["path"]] = note.with_suffix("")
    # Bytes that never reached the drive show as a short file, or as zeros in a whole one.
    files["model"].write_bytes(b"sy")
    os.utime(files["model"], (0, 0))
    written_ns = files["log"].stat().st_mtime_ns
    files["log"].write_bytes(bytes(6))
    os.utime(files["log"], ns=(written_ns, written_ns))
    cluster.up()
    with opened(folder / "log", os.O_RDWR) as fd:
        os.pwrite(fd, b"S", 0)
    wait_until(lambda: not files["model"].exists() and (folder / "owed").read_bytes(), "the sweep")

    assert contents(folder) == {"model": b"synced", "log": b"Synced", "owed": b"kept"}
