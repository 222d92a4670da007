"""What reaches the store from an output, in what order, and what may leave the cache."""

import ctypes
import os
import pwd
import random
import signal
import subprocess
import sys
import threading

import pytest

from support import control, needs
from support.faulty_s3 import is_commit, is_put
from support.outputs import SETTINGS, Output, contents, opened, write_synced
from support.shards import MIB, random_files
from support.waiting import wait_until

ADA, BOB = (pwd.getpwnam(name).pw_uid for name in ("sync", "nobody"))
WRITER = """
import os, random, sys
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
"""


def data(seed, size=MIB + 1):
    return random.Random(seed).randbytes(size)


def is_delete(request):
    return request.method == "DELETE" and "uploadId" not in request.query


def changes(proxy, output):
    """("put", "copy" or "delete", path) of the requests that changed a key, in their order."""
    return [
        (
            "delete" if is_delete(r) else "copy" if "x-amz-copy-source" in r.headers else "put",
            r.key.removeprefix(output.prefix),
        )
        for r in proxy.requests
        if (is_commit(r) or is_delete(r)) and r.status in (200, 204)
    ]


def exchange(one, other):
    assert ctypes.CDLL(None).renameat2(-100, bytes(one), -100, bytes(other), 2) == 0


def api(cluster, method, path, body=None):
    status, reply = control.call(cluster, method, path, body)
    return reply if status == 200 else reply["error"]


@pytest.fixture
def make(make_cluster, bucket, proxy):
    needs.fuse()
    return lambda *options, **settings: make_cluster(
        *options, store=bucket, env=proxy.env, settings=SETTINGS | settings
    )


def test_renames_and_deletes_after_upload_follow_without_moving_the_bytes(make, bucket, proxy):
    files = {"step/w": data(1), "step/.metadata": b"m", "a": data(2), "b": data(3), "old": b"old"}
    output = Output(make(), bucket, files=files)
    folder = output.folder
    (folder / "step").rename(folder / "done")
    (folder / "old").unlink()
    (folder / "latest").symlink_to("done")
    expected = {"done/w": data(1), "done/.metadata": b"m", "latest": b"done"}
    assert output.flushed() == expected | {"a": data(2), "b": data(3)}
    made = changes(proxy, output)
    assert made[:2] == [("copy", "done/w"), ("copy", "done/.metadata")]
    assert {path for how, path in made[2:] if how == "delete"} == {
        "step/w",
        "step/.metadata",
        "old",
    }
    assert proxy.bytes_read == 0

    # Each key is the only source of what the other is to hold.
    exchange(folder / "a", folder / "b")
    assert output.flushed() == expected | {"a": data(3), "b": data(2)}

    output.cluster.run("rm", output.name)
    output.cluster.run("add", "again", bucket.url(output.prefix), "--output")
    assert os.readlink(output.cluster.mount / "again/latest") == "done"


def test_a_marker_reaches_the_store_last_though_its_folder_was_renamed(make, bucket, proxy):
    output = Output(make(), bucket)
    step = output.folder / "step.tmp"
    with proxy.withheld(lambda request: is_put(request) and request.key.endswith("/5")):
        step.mkdir()
        for number in range(8):
            (step / str(number)).write_bytes(data(number))
        (step / "commit_success.txt").write_bytes(b"ok")
        step.rename(output.folder / "step")
        wait_until(lambda: output.show()["unflushed_files"] == 2)
        assert not any("commit" in key for key in output.stored())
        assert output.show()["unflushed_bytes"] == MIB + 3
    assert output.flushed() == contents(output.folder)
    assert [path for how, path in changes(proxy, output) if how != "delete"][-1].endswith(".txt")


def test_keys_that_a_folders_rename_makes_too_long_fail_the_flush_and_lose_nothing(make, bucket):
    deep = "/".join(["d" * 200] * 4)
    output = Output(make(), bucket)
    short, long = output.folder / "a", output.folder / ("a" * 250)
    (short / deep).mkdir(parents=True)
    (short / deep / "old").write_bytes(b"old")
    before = output.flushed()
    output.cluster.run("evict", output.name)

    with opened(short / deep / "new") as fd:
        short.rename(long)
        os.write(fd, data(1))

    complaint = output.cluster.run("flush", output.name, expect=1).stderr
    assert "a store takes 1024" in complaint and "shorter name" in complaint
    wait_until(lambda: len(output.show()["problems"]) == 2, "both files to be named")
    assert all("a store takes 1024" in each["message"] for each in output.show()["problems"])
    assert output.stored() == before
    assert contents(long / deep) == {"old": b"old", "new": data(1)}
    long.rename(output.folder / "b")
    assert output.flushed() == {f"b/{deep}/old": b"old", f"b/{deep}/new": data(1)}
    assert output.show()["problems"] == []


def test_a_directory_store_lets_a_file_and_a_folder_trade_names(make, directory_store):
    output = Output(make(), directory_store, files={"a": b"file", "b/c": b"inside"})
    exchange(output.folder / "a", output.folder / "b")
    assert output.flushed() == {"b": b"file", "a/c": b"inside"}

    fresh = Output(output.cluster, directory_store)
    fresh.cluster.run("refresh", fresh.name)
    (fresh.folder / "first").write_bytes(b"makes the folder")
    assert fresh.flushed() == {"first": b"makes the folder"}


def test_outside_changes_are_reported_and_taken_in_but_never_overwritten(make, bucket):
    files = dict.fromkeys(("both", "removed", "theirs", "gone/x"), b"first")
    output = Output(make(), bucket, files=files)
    cluster, folder = output.cluster, output.folder
    for name in ("both", "removed", "theirs", "new/y"):
        bucket.put(output.prefix + name, b"outside")
    bucket.delete(output.prefix + "gone/x")
    (folder / "removed").unlink()
    (folder / "both").write_bytes(b"ours")
    refusal = cluster.run("flush", output.name, expect=None)
    assert refusal.returncode != 0 and "both" in refusal.stderr and "--overwrite" in refusal.stderr
    shown = output.show()
    assert "both" in shown["last_error"] and shown["unflushed_bytes"] == 4
    assert {p["file"]: p["severity"] for p in shown["problems"]} == {
        "both": "error",
        "removed": "warning",
    }
    assert api(cluster, "DELETE", f"/v1/datasets/{output.name}")["code"] == "EBUSY"

    cluster.run("refresh", output.name)
    expected = dict.fromkeys(("removed", "theirs", "new/y"), b"outside")
    assert contents(folder) == expected | {"both": b"ours"} and not (folder / "gone").exists()
    assert output.stored() == expected | {"both": b"outside"}
    cluster.run("flush", output.name, "--overwrite")
    assert output.stored() == expected | {"both": b"ours"}
    assert output.show()["problems"] == []

    bucket.put(output.prefix + "both", b"theirs wins")
    (folder / "both").write_bytes(b"ours again")
    cluster.run("flush", output.name, expect=1)
    (folder / "both").unlink()
    cluster.run("refresh", output.name)
    assert (folder / "both").read_bytes() == b"theirs wins"


def test_only_uploaded_data_makes_way_for_a_pin(make, bucket, proxy, scratch):
    cluster = make("--cache", f"{scratch}/cache:32M")
    cluster.run("add", "big", bucket.put_all("big/", random_files(24, MIB)), "--format", "raw")
    output = Output(cluster, bucket)
    checkpoint = data(1, 12 * MIB)
    with proxy.withheld(is_put):
        write_synced(output.folder / "model", checkpoint)
        wait_until(lambda: cluster.json("nodes")[0]["unflushed_bytes"] >= 12 * MIB)
        cluster.run("pin", "big", expect=5)
        assert cluster.json("evict", output.name)["kept_bytes"] == 12 * MIB
        assert cluster.json("status")["outputs"]["unprotected_bytes"] == 12 * MIB
    assert output.flushed() == {"model": checkpoint}
    wait_until(lambda: cluster.json("nodes")[0]["unflushed_bytes"] == 0)
    assert output.show()["cached_bytes"] == 12 * MIB
    cluster.run("pin", "big")
    wait_until(lambda: output.show()["cached_bytes"] == 0)
    assert (output.folder / "model").read_bytes() == checkpoint

    # A writer in its turn displaces a dataset, once nothing claims it.
    cluster.run("unpin", "big")
    with proxy.withheld(is_put):
        write_synced(output.folder / "next", checkpoint)
        assert cluster.show("big")["reserved_bytes"] <= 20 * MIB
    assert output.flushed() == {"model": checkpoint, "next": checkpoint}


def test_rules_and_quotas_bound_who_writes_and_how_much(make, bucket, proxy):
    needs.root()
    cluster = make()
    base = cluster.config.read_text()

    def configure(rule, quota):
        store = f"[store default]\nallow = * {bucket.url()}\n{rule}\n"
        text = (
            base.replace("[store default]\n", store) if "[store default]" in base else base + store
        )
        cluster.config.write_text(f"{text}\n[quota *]\nbytes = {quota}M\n")
        cluster.signal("orchestrator", signal.SIGHUP)
        wait_until(lambda: cluster.json("quota", uid=ADA)[0]["limit_bytes"] == quota * MIB)

    def write(uid, name, mib):
        target = f"of={cluster.mount}/run/{name}"
        command = ("dd", "if=/dev/zero", target, "bs=1M", f"count={mib}")
        return cluster.execute(*command, uid=uid, expect=None, env={"LC_ALL": "C"}).stderr

    def ask(user, request):
        return api(cluster, "PUT", f"/v1/jobs/{user}", {"request": request, "user": user})

    configure(f"allow_write = sync {bucket.url('runs/')}", 8)
    add = ("add", "run", bucket.url("runs/1"), "--output")
    assert "allow_write" in cluster.run(*add, uid=BOB, expect=4).stderr
    cluster.run(*add, uid=ADA)
    inner = cluster.run("add", "inner", bucket.url("runs/1/a/"), "--output", expect=2)
    assert "overlaps the output run" in inner.stderr
    assert "is an output" in cluster.run("pin", "run", expect=2).stderr
    assert "2 nodes" in cluster.run("set", "run", "--copies", "2", expect=5).stderr
    assert "denied" in write(BOB, "bob", 1)

    assert ask(BOB, "output=run")["code"] == "EACCES"
    job = ask(ADA, "output=run/a/b")
    assert job["ready"] and job["output"] == {"name": "run", "subdir": "a/b"}
    assert (cluster.mount / "run/a/b").stat().st_uid == ADA
    theirs, group = cluster.mount / "run/theirs", pwd.getpwuid(ADA).pw_gid
    (theirs / "open").mkdir(parents=True)
    (theirs / "open").chmod(0o777)
    for mode, gid, subdir, allowed in (
        (0o755, group, "new/er", False),
        (0o770, 0, "open/new", False),
        (0o707, group, "new", False),
        (0o711, 0, "open/new", True),
        (0o770, group, "new/er", True),
    ):
        os.chown(theirs, 0, gid)
        theirs.chmod(mode)
        reply = ask(ADA, f"output=run/theirs/{subdir}")
        assert (reply.get("code") != "EACCES", (theirs / subdir).exists()) == (allowed, allowed)

    cluster.run("add", "set", bucket.put_all("set/", random_files(4, MIB)), "--format", "raw")
    with proxy.withheld(is_put):
        assert "copied" in write(ADA, "first", 6)
        assert "outputs" in cluster.run("pin", "set", uid=ADA, expect=5).stderr
        assert "quota exceeded" in write(ADA, "second", 3)
        configure("", 9)
        wait_until(lambda: "denied" in write(ADA, "late", 0))
        forced = cluster.run("flush", "run", "--overwrite", "--timeout", "1s", uid=ADA, expect=4)
        assert "allow_write" in forced.stderr
    cluster.run("flush", "run")
    assert len(bucket.get("runs/1/first")) == 6 * MIB
    cluster.run("pin", "set", uid=ADA)


def test_a_drain_saves_waiting_data_and_a_forced_removal_names_what_is_lost(make, bucket, proxy):
    cluster = make("--nodes", "2", **{"orchestrator.node_timeout": "1s"})
    output = Output(cluster, bucket)

    def nodes(field):
        return {node["name"]: node[field] for node in cluster.json("nodes")}

    proxy.fail(when=is_put)
    write_synced(output.folder / "saved", data(1))
    wait_until(lambda: any(nodes("unflushed_bytes").values()))
    first, second = sorted(nodes("name"), key=nodes("unflushed_bytes").get, reverse=True)
    api(cluster, "POST", f"/v1/nodes/{first}/drain")
    wait_until(lambda: nodes("state")[first] == "drained")
    cluster.kill(first)
    assert api(cluster, "DELETE", f"/v1/nodes/{first}") == {}
    proxy.heal()
    assert output.flushed() == {"saved": data(1)}

    proxy.fail(when=is_put)
    write_synced(output.folder / "lost", data(2))
    assert "1.0 MiB is on one node only" in cluster.run("show", output.name).stdout
    cluster.kill(second)
    wait_until(lambda: output.show()["unreachable_bytes"] == MIB + 1, "the node to be down")
    path = f"/v1/nodes/{second}?stopped=1"
    assert "nowhere else" in api(cluster, "DELETE", path)["cause"]
    assert api(cluster, "DELETE", f"{path}&force=1") == {}
    wait_until(lambda: "lost: its data is lost" in (output.show()["last_error"] or ""))
    shown = cluster.run("show", output.name).stdout
    assert "1.0 MiB is on no node that is up" in shown and "one node only" not in shown
    assert "data is lost" in cluster.run("flush", output.name, expect=1).stderr
    (output.folder / "lost").unlink()
    assert (output.folder / "saved").read_bytes() == data(1)


def test_refresh_takes_a_file_whose_appended_bytes_are_lost_back_to_its_object(make, bucket, proxy):
    cluster = make("--nodes", "2", **{"orchestrator.node_timeout": "1s"})
    output = Output(cluster, bucket, files={"log": b"stored"})
    proxy.fail(when=is_put)
    with open(output.folder / "log", "ab") as log:
        log.write(b", and lost")
    holders = wait_until(lambda: [n["name"] for n in cluster.json("nodes") if n["unflushed_bytes"]])
    cluster.kill(*holders)
    wait_until(lambda: output.show()["unreachable_bytes"], "the node to be down")
    assert api(cluster, "DELETE", f"/v1/nodes/{holders[0]}?stopped=1&force=1") == {}
    proxy.heal()
    refusal = cluster.run("flush", output.name, expect=1).stderr
    assert "shardstage refresh" in refusal and "deletes that version from the store" in refusal

    assert "took it back" in cluster.json("refresh", output.name)["problems"][0]["message"]
    assert contents(output.folder) == output.flushed() == {"log": b"stored"}


def test_killing_the_orchestrator_at_each_step_loses_nothing(make, bucket, proxy):
    cluster = make()
    output = Output(cluster, bucket)
    folder = output.folder

    def restart():
        cluster.kill("orchestrator")
        cluster.up()

    def restart_at(request_kind, change):
        """It dies once the store has acted, and before it can know."""
        acted, killed = threading.Event(), threading.Event()

        def hold(_reply):
            acted.set()
            killed.wait(30)

        proxy.alter(hold, when=request_kind, times=1)
        change()
        assert acted.wait(30)
        cluster.kill("orchestrator")
        killed.set()
        cluster.up()

    # In a process of its own, since every command that this one starts would close the file.
    writer = cluster.spawn(sys.executable, "-c", WRITER, folder / "tmp", stdin=subprocess.PIPE)

    def have_it(do):
        print(do, file=writer.stdin, flush=True)
        assert writer.stdout.readline() == "done\n"

    have_it("pass")
    restart()
    have_it(f"os.write(fd, random.Random(1).randbytes({MIB + 1}))")
    cluster.kill("orchestrator")
    have_it("os.write(fd, b'tail'); os.fsync(fd)")
    cluster.up()
    (folder / "dir").mkdir()
    (folder / "tmp").rename(folder / "dir/w")
    restart()
    have_it("os.close(fd)")
    restart()
    assert output.flushed() == {"dir/w": data(1) + b"tail"}
    restart_at(is_commit, lambda: (folder / "dir/.m").write_bytes(b"m"))
    output.flushed()
    restart_at(is_commit, lambda: (folder / "dir").rename(folder / "b"))
    output.flushed()
    restart_at(is_delete, lambda: (folder / "b").rename(folder / "c"))
    assert output.flushed() == contents(folder) == {"c/w": data(1) + b"tail", "c/.m": b"m"}
    assert output.show()["problems"] == []
