"""Backups, restores, and what nodes and mounts make of a catalog that has forgotten things."""

import contextlib
import shutil
import signal
import sqlite3

import pytest

from support import needs
from support.cluster import cached_files
from support.doctor import wrong_clock
from support.faulty_s3 import is_put
from support.reading import Job, assert_identical
from support.shards import MIB, digests, random_files, tree_digests, webdataset_shards
from support.waiting import wait_until


def wait_for_inventories(cluster, count):
    def listed():
        return [node["state"] for node in cluster.json("nodes")] == ["up"] * count

    wait_until(listed, "the nodes to say what they hold", interval=0.05)


def names(cluster, **options):
    return [dataset["name"] for dataset in cluster.json("ls", **options)]


def test_an_older_catalog_costs_no_data_and_gives_no_number_twice(make_cluster, bucket, proxy):
    needs.fuse()
    cluster = make_cluster("--nodes", 2, env=proxy.env, settings={"orchestrator.rebalance": "no"})
    sets = {name: random_files(2, 2 * MIB, seed=name) for name in ("old", "idle", "new", "junk")}
    urls = {name: bucket.put_all(f"{name}/", files) for name, files in sets.items()}
    cluster.run("pin", "old", urls["old"], "--stripe-size", "1M")
    cluster.run("pin", "idle", urls["idle"])
    cluster.run("unpin", "idle")
    cluster.run("evict", "idle")
    backup = cluster.root / "backup.db"
    assert cluster.json("catalog", "backup", backup)["bytes"] == backup.stat().st_size
    assert backup.stat().st_mode & 0o077 == 0

    cluster.run("node", "drain", "cache-2")  # so that stripes are not where the backup has them
    wait_until(lambda: cluster.json("nodes")[1]["state"] == "drained", "the drain", interval=0.05)
    cluster.run("node", "resume", "cache-2")
    cluster.run("pin", "idle")
    cluster.run("pin", "new", urls["new"], "--stripe-size", "512K", "--copies", 2)
    cluster.run("pin", "junk", urls["junk"])
    cluster.run("add", "moving", bucket.put_all("moving/", {"file": b"lost listing"}))
    lost_path = cluster.path("moving") / "file"
    held = cached_files(cluster.cache)
    proxy.forget()

    with Job(cluster.path("old"), sets["old"]), open(lost_path, "rb") as opened:
        assert cluster.json("catalog", "restore", backup) == {"in_service": True}
        wait_for_inventories(cluster, 2)
        assert opened.read() == b"lost listing"
    assert names(cluster) == ["idle", "old"]
    assert [pin["version"] for pin in cluster.show("old")["pins"]] == [1]
    assert cluster.json("status")["unknown_bytes"] == 16 * MIB
    assert "catalog prune" in cluster.run("status").stdout

    cluster.run("pin", "idle")
    assert cluster.json("pin", "new", urls["new"], "--copies", 2)["state"] == "ready"
    cluster.run("verify", "new")  # by which time the nodes have had all their orders
    assert cached_files(cluster.cache) == held
    assert tree_digests(cluster.path("new")) == digests(sets["new"])
    assert not [read for read in proxy.reads if "moving" not in read.key]

    bucket.put("moving/file", b"another listing")
    assert cluster.json("add", "moving", bucket.url("moving/"))["version"] == 2
    assert (cluster.path("moving") / "file").read_bytes() == b"another listing"
    wait_until(lambda: not lost_path.exists(), "the forgotten version to leave the mount")

    assert cluster.json("catalog", "prune") == {"freed_bytes": 4 * MIB, "left_bytes": 0}
    assert len(cached_files(cluster.cache)) == len(held) - 2
    assert {dataset["state"] for dataset in cluster.json("ls") if dataset["pins"]} == {"ready"}

    cluster.run("catalog", "restore", cluster.dir / "state/before-restore.db")
    assert "junk" in names(cluster)


def test_an_empty_catalog_takes_up_a_full_cache_with_the_store_read_no_more(
    make_cluster, bucket, proxy, scratch
):
    cluster = make_cluster("--nodes", 2, "--cache", f"{scratch}/cache:4M", env=proxy.env)
    url = bucket.put_all("set/", webdataset_shards(6, samples=14, sample_size=64 << 10))
    other = bucket.put_all("other/", random_files(4, MIB))
    before = cluster.json("pin", "set", url, "--stripe-size", "256K")
    held = cached_files(scratch)
    cluster.down()
    shutil.rmtree(cluster.dir / "state")
    proxy.forget()

    cluster.up()
    wait_for_inventories(cluster, 2)
    assert "catalog prune" in cluster.run("pin", "other", other, expect=5).stderr
    after = cluster.json("pin", "renamed", url)

    assert (after["state"], after["samples"]) == ("ready", before["samples"])
    assert after["version"] > before["version"]
    assert cached_files(scratch) == held
    assert not proxy.reads
    assert cluster.json("status")["unknown_bytes"] == 0
    cluster.run("unpin", "renamed")
    assert cluster.json("evict", "renamed")["freed_bytes"] > 0
    assert not cached_files(scratch)


def test_a_bad_backup_changes_nothing_and_a_good_one_mends_a_ruined_catalog(
    make_cluster, directory_store
):
    cluster = make_cluster()
    cluster.run("pin", "set", directory_store.put_all("set/", random_files(1, MIB)))
    state, backup = cluster.dir / "state", cluster.root / "file:backup?.db"
    cluster.run("catalog", "backup", backup.name)
    good = backup.read_bytes()
    with contextlib.closing(sqlite3.connect(backup)) as db:
        db.execute("PRAGMA user_version = 99")
    with contextlib.closing(sqlite3.connect(cluster.root / "stranger.db")) as db:
        db.execute("CREATE TABLE t (x)")

    bad = cluster.root / "bad.db"
    for content, status, cause in [
        (backup.read_bytes(), 1, "format 99"),
        (b"junk" * 2048, 6, "not a database"),
        (b"", 6, "not a sound catalog"),
        ((cluster.root / "stranger.db").read_bytes(), 6, "not a sound catalog"),
        (good[: len(good) // 2], 6, "malformed"),
        (good[:8192] + bytes(8192) + good[16384:], 6, "bad.db"),
    ]:
        bad.write_bytes(content)
        assert cause in cluster.run("catalog", "restore", bad, expect=status).stderr
        assert not list(state.glob("restor*"))
    cluster.run("catalog", "restore", cluster.root / "absent", expect=3)
    cluster.run("catalog", "backup", state / "catalog.db", expect=2)
    cluster.run("catalog", "backup", cluster.root, expect=2)
    cluster.run("catalog", "backup", expect=2)
    assert cluster.show("set")["state"] == "ready"

    cluster.down()
    (state / "catalog.db").write_bytes(b"junk" * 2048)
    backup.write_bytes(good)
    cluster.run("catalog", "backup", backup, expect=6)
    assert backup.read_bytes() == good
    assert "catalog restore" in cluster.up(expect=1).stderr
    assert cluster.json("catalog", "restore", backup) == {"in_service": False}
    cluster.up()
    assert cluster.show("set")["state"] == "ready"
    assert (state / "before-restore.db").read_bytes() == b"junk" * 2048


def test_a_second_restore_is_refused_and_leaves_the_first_its_backup(cluster, directory_store):
    first, second = cluster.root / "first.db", cluster.root / "second.db"
    cluster.run("catalog", "backup", first)
    cluster.run("add", "set", directory_store.put_all("set/", {"a": b"a"}))
    cluster.run("catalog", "backup", second)

    with cluster.frozen("orchestrator"):
        restoring = cluster.spawn("shardstage", "catalog", "restore", first)
        wait_until((cluster.dir / "state/restore.db").exists, "the first backup to be in place")
        assert "under way" in cluster.run("catalog", "restore", second, expect=1).stderr

    assert restoring.wait(30) == 0
    assert cluster.json("ls") == []


@pytest.mark.parametrize("catalog", ["older", "empty"])
def test_files_that_were_not_uploaded_are_recovered_from_their_node_alone(
    make_cluster, bucket, proxy, catalog
):
    needs.fuse()
    cluster = make_cluster(env=proxy.env, settings={"orchestrator.output_settle": "100ms"})
    cluster.run("add", "run", bucket.url("run/"), "--output")
    run = cluster.path("run")
    for name in ("kept", "rewritten"):
        (run / name).write_bytes(b"before")
    cluster.run("flush", "run")
    proxy.fail(when=is_put)
    (run / "early.tmp").write_bytes(b"renamed after the backup")
    cluster.run("catalog", "backup", cluster.root / "backup.db")

    (run / "early.tmp").rename(run / "early")
    cluster.run("add", "later", bucket.url("later/"), "--output")
    (cluster.path("later") / "log").write_bytes(b"in an output that the backup lacks")
    (run / "rewritten").write_bytes(b"after")
    (run / "step.tmp").mkdir()
    (run / "step.tmp/model").write_bytes(b"weights")
    (run / "step.tmp").rename(run / "step")
    (run / "deleted").write_bytes(b"unwanted")
    (run / "deleted").unlink()
    for daemon in ("orchestrator", "cache-1"):
        cluster.kill(daemon)
    cluster.kill("fuse", signal.SIGTERM)
    for folder in ("state", "view"):
        shutil.rmtree(cluster.dir / folder)
    if catalog == "older":
        cluster.run("catalog", "restore", cluster.root / "backup.db")
    proxy.heal()
    cluster.up()

    wait_until(lambda: names(cluster) == ["later", "run"], "the outputs", interval=0.05)
    wait_until((run / "step/model").exists, "the file to have its name")
    cluster.run("flush", "later")
    cluster.run("flush", "run")
    assert {key: bucket.get(key) for key in bucket.keys("")} == {
        "later/log": b"in an output that the backup lacks",
        "run/early": b"renamed after the backup",
        "run/kept": b"before",
        "run/rewritten": b"after",
        "run/step/model": b"weights",
    }
    cluster.run("refresh", "run")
    assert_identical(
        run, {key.removeprefix("run/"): bucket.get(key) for key in bucket.keys("run/")}
    )


def test_uploads_replace_earlier_ones_whatever_befalls_catalog_and_clock(make_cluster, bucket):
    needs.fuse()
    cluster = make_cluster(store=bucket)
    added = []

    def add(name):
        cluster.run("add", name, bucket.url("run/"), "--output")
        added.append(name)

    def save(data):
        (cluster.path(added[-1]) / "model").write_bytes(data)
        cluster.run("flush", added[-1], "--timeout", "20s")
        assert bucket.get("run/model") == data

    add("run")
    save(b"first")
    cluster.run("catalog", "backup", cluster.root / "backup.db")
    save(b"unknown to the backup")
    cluster.run("catalog", "restore", cluster.root / "backup.db")
    wait_for_inventories(cluster, 1)
    save(b"after a restore")

    cluster.run("rm", "run")
    add("again")
    save(b"after rm and add")

    cluster.kill("orchestrator")
    cluster.up(env=wrong_clock(cluster, 120))
    save(b"in the future")
    cluster.kill("orchestrator")
    cluster.up()
    save(b"with the clock set back")

    # An empty catalog's orders have lower numbers than the one that wrote the object.
    wait_until(lambda: cluster.json("evict", "again")["kept_bytes"] == 0, "the node to drop it")
    cluster.kill("orchestrator")
    shutil.rmtree(cluster.dir / "state")
    cluster.up()
    add("anew")
    save(b"with an empty catalog as well")
