"""Outputs as the command shows them: add, flush, the reports, and stopping with data waiting."""

import signal

import pytest

from support import needs
from support.faulty_s3 import is_put
from support.outputs import SETTINGS, Output, opened
from support.shards import KIB, MIB
from support.waiting import wait_until

DATA = bytes(range(256)) * 4 * 300  # 300 KiB


@pytest.fixture
def make(make_cluster, proxy):
    needs.fuse()
    settings = SETTINGS | {"store.default.timeout": "500ms"}
    return lambda *options: make_cluster(*options, env=proxy.env, settings=settings)


def test_each_report_shows_what_waits_and_why_until_a_flush_succeeds(make, proxy, bucket):
    cluster = make()
    source = bucket.put_all("7/", {"old": bytes(KIB)})
    added = cluster.run("add", "run7", source, "--output").stdout
    folder = cluster.path("run7")
    assert folder == cluster.mount / "run7" and f"1 file, 1.0 KiB; write to {folder}" in added
    cluster.run("add", "data", bucket.put_all("data/", {"a": b"a"}))
    proxy.fail(when=is_put)
    (folder / "model").write_bytes(DATA)

    failed = cluster.run("flush", "run7", "--timeout=1s", expect=7)
    wait_until(lambda: cluster.show("run7")["last_error"], "the upload to fail")

    assert "run7" in failed.stderr and not failed.stdout
    for report in (("show", "run7"), ("status",)):
        text = cluster.run(*report).stdout
        assert "300.0 KiB in 1 file waiting, the oldest for " in text
        assert "last error: model: " in text and "SlowDown" in text
    datasets, outputs = cluster.run("ls").stdout.split("\n\n")
    assert "data" in datasets and "run7" not in datasets
    assert all(word in outputs for word in ("run7", "300.0 KiB", "failing", source))
    assert "cache-1: holds 300.0 KiB that is not uploaded" in cluster.run("nodes").stdout
    assert "flush" in cluster.run("rm", "run7", expect=1).stderr

    proxy.heal()
    with open(folder / "log", "w"):
        done = cluster.run("flush", "run7")
    assert done.stdout == "run7 is in the store\n" and "1 file still open" in done.stderr
    assert bucket.get("7/model") == DATA
    # The release of an empty file marks its path again, and may come after a flush.
    wait_until(lambda: cluster.show("run7")["open_files"] == 0, "the release")
    assert cluster.json("flush", "run7")["done"]
    assert "nothing is waiting" in cluster.run("show", "run7").stdout
    assert "an output, on 1 node" in cluster.run("set", "run7", "--private").stdout
    assert cluster.run("refresh", "run7").stdout.startswith("run7 is up to date")
    cluster.run("path", "run7", "--direct", expect=2)
    cluster.run("flush", "data", expect=2)
    cluster.run("flush", "run8", expect=3)
    cluster.run("rm", "run7")
    assert bucket.keys("7/") == ["7/log", "7/model", "7/old"]


def test_flush_fails_on_someone_elses_object_and_can_be_narrowed_or_forced(make, bucket):
    run = Output(cluster := make(), bucket)
    bucket.put(f"{run.prefix}a/model", b"theirs")
    for folder in ("a", "b c"):
        (run.folder / folder).mkdir()
        (run.folder / folder / "model").write_bytes(DATA)

    assert "--overwrite" in cluster.run("flush", run.name, expect=1).stderr
    cluster.run("flush", f"{run.name}/./b c/")
    assert "has no folder" in cluster.run("flush", f"{run.name}/a/model", expect=3).stderr
    assert (run.stored()["a/model"], run.stored()["b c/model"]) == (b"theirs", DATA)
    cluster.run("flush", run.name, "--overwrite")
    assert run.stored()["a/model"] == DATA


def test_flush_outlasts_a_restart_of_the_orchestrator_and_ctrl_c_stops_only_it(make, proxy, bucket):
    run = Output(cluster := make(), bucket)
    with proxy.withheld(is_put):
        (run.folder / "model").write_bytes(DATA)
        command = (cluster.programs / "shardstage", "flush", run.name)
        impatient, patient = cluster.spawn(*command), cluster.spawn(*command)
        assert all("uploading" in each.stderr.readline() for each in (impatient, patient))
        impatient.send_signal(signal.SIGINT)
        assert "goes on, with 300.0 KiB in 1 file left" in impatient.communicate(timeout=30)[1]
        cluster.kill("orchestrator")
        cluster.up()
        assert patient.poll() is None
    assert patient.wait(30) == 0 and run.stored() == {"model": DATA}


def test_flush_shows_how_far_a_single_file_has_come(make, bucket):
    run = Output(cluster := make("--set", "cache.upload_rate=1M"), bucket)
    (run.folder / "model").write_bytes(bytes(32 * MIB))

    def sent():
        reply = cluster.json("flush", run.name, "--timeout=200ms", expect=7)
        return 0 < reply["sent_bytes"] < reply["unflushed_bytes"]

    wait_until(sent, "some of the file to be sent")


def test_down_uploads_first_or_says_what_is_left_for_the_next_up(make, proxy, bucket):
    run = Output(cluster := make(), bucket)
    cluster.up("--set", "orchestrator.output_settle=30s")
    (run.folder / "one").write_bytes(DATA)
    said = cluster.down().stderr
    assert "(300.0 KiB in 1 file)" in said and "warning" not in said
    assert run.stored() == {"one": DATA}

    cluster.up()
    proxy.fail(403, "AccessDenied", when=is_put)
    (run.folder / "two").write_bytes(DATA)
    assert "flush" in cluster.up("--cache", cluster.root / "other", expect=1).stderr
    stopped = cluster.down("--json")
    assert "not uploaded yet: 300.0 KiB in 1 file" in stopped.stderr and "denied" in stopped.stderr
    assert '"unflushed_bytes": 307200' in stopped.stdout and not cluster.pids()

    proxy.heal()
    cluster.up()
    assert run.flushed() == {"one": DATA, "two": DATA}

    with opened(run.folder / "one"):
        assert f"{run.name} has 1 file open for writing" in cluster.down().stderr


def test_a_node_with_the_only_copy_says_so_when_drained_and_is_removed_only_by_force(
    make, proxy, bucket
):
    run = Output(cluster := make(), bucket)
    proxy.fail(when=is_put)
    (run.folder / "model").write_bytes(DATA)
    # Until the release reaches it, the node counts the room that it granted the writer.
    wait_until(lambda: cluster.json("nodes")[0]["unflushed_bytes"] == len(DATA), "its true size")

    assert "300.0 KiB that is not uploaded yet" in cluster.run("node", "drain", "cache-1").stdout
    assert cluster.json("nodes")[0]["state"] == "draining"
    cluster.run("node", "drain", "cache-1", "--force", expect=2)
    cluster.kill("cache-1", signal.SIGTERM)
    wait_until(lambda: cluster.json("nodes")[0]["state"] == "down", "the node to be down")
    assert "held 300.0 KiB that was not uploaded at its last call" in cluster.run("nodes").stdout
    assert "--force" in cluster.run("node", "remove", "cache-1", expect=1).stderr
    cluster.run("node", "remove", "cache-1", "--force")
    wait_until(lambda: "model" in cluster.run("show", run.name).stdout, "show to name the loss")
