"""Versions, claims, admission and demotion, and what of them outlives the orchestrator."""

import contextlib
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import needs
from support.sandbox import NOBODY
from support.shards import KIB, MIB, digests, random_bytes, random_files, tree_digests
from support.waiting import wait_until

# More than the orchestrator places in one transaction.
MANY = 5000


@pytest.fixture
def make(make_cluster, directory_store, scratch):
    """make(MiB of cache) returns a cluster whose add(name, MiB) makes files of 1 MiB."""

    def make(cache_mib, **options):
        cluster = make_cluster("--cache", f"{scratch}/cache:{cache_mib}M", **options)

        def add(name, mib):
            files = random_files(mib, MIB, seed=name)
            cluster.run("add", name, directory_store.put_all(f"{name}/", files))
            return files

        cluster.add = add
        return cluster

    return make


def cached_mib(cluster, *names):
    return [cluster.show(name)["cached_bytes"] / MIB for name in names]


def used_bytes(cluster):
    return sum(node["used_bytes"] for node in cluster.json("nodes"))


def restart_orchestrator(cluster):
    """Without `up`, which would also replace a daemon that is frozen."""
    cluster.kill("orchestrator")
    pid_file = cluster.dir / "run/orchestrator.pid"
    cluster.spawn("shardstage-orchestrator", "--config", cluster.config, "--pid-file", pid_file)
    wait_until(lambda: cluster.run("ls", expect=None).returncode == 0, "the orchestrator")


def catalog(cluster):
    return contextlib.closing(sqlite3.connect(cluster.dir / "state/catalog.db"))


def test_refresh_fetches_only_what_changed_and_moves_only_the_pins_that_follow(
    make_cluster, bucket, proxy
):
    cluster = make_cluster(env=proxy.env)
    files = random_files(4, 100 * KIB)
    cluster.run("pin", "set", bucket.put_all("set/", files))
    cluster.run("pin", "set@1")
    assert cluster.json("refresh", "set")["version"] == 1
    bucket.put_all("set/", {"00001.bin": b"replaced", "new.bin": b"new"})
    bucket.delete("set/00003.bin")
    proxy.forget()

    dataset = cluster.json("refresh", "set")

    assert (dataset["version"], dataset["state"], dataset["files"]) == (2, "ready", 4)
    assert sorted(read.key for read in proxy.reads) == ["set/00001.bin", "set/new.bin"]
    assert [(pin["version"], pin["follows"]) for pin in dataset["pins"]] == [(1, False), (2, True)]
    assert tree_digests(cluster.path("set@1")) == digests(files)


def test_many_adds_of_one_name_list_once_and_datasets_share_their_objects(
    make_cluster, bucket, proxy
):
    cluster = make_cluster(env=proxy.env)
    source = bucket.put_all("set/", random_files(3, MIB))
    proxy.latency = 0.2
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: cluster.run("pin", "one", source), range(6)))
    assert len(proxy.listings) == 1

    cluster.run("pin", "two", source + "0000{0,1}.bin")
    cluster.run("unpin", "one")
    evicted = cluster.json("evict", "one")

    assert proxy.bytes_read == 3 * MIB
    assert (evicted["freed_bytes"], evicted["kept_bytes"]) == (MIB, 2 * MIB)
    assert [cluster.show(name)["state"] for name in ("one", "two")] == ["partial", "ready"]


def test_a_file_and_a_folder_of_one_name_give_the_folder_and_a_skipped_key(make_cluster, bucket):
    cluster = make_cluster(store=bucket)
    bucket.put_all("set/", {"out/a.bin": b"a", "out.txt": b"t", "empty/": b"", "_SUCCESS": b""})
    bucket.put("set/out", b"file")
    (cluster.root / "list").write_text(
        "".join(bucket.url(f"set/{key}\n") for key in ("out", "out.txt", "out/a.bin", "out.txt"))
    )

    dataset = cluster.json("pin", "set", f"@{cluster.root}/list")

    assert (dataset["files"], dataset["state"]) == (2, "ready")
    assert [item["key"] for item in dataset["skipped"]] == ["out"]


def test_a_name_keeps_its_source_its_job_variable_and_its_version_numbers(make, directory_store):
    cluster = make(16)
    cluster.add("a.b", 1)
    other = directory_store.put_all("other/", {"x": b"x"})

    assert "a.b/" in cluster.run("add", "a.b", other, expect=2).stderr
    assert "SHARDSTAGE_DATA_A_B" in cluster.run("add", "a-b", other, expect=2).stderr
    (directory_store.root / "nothing").mkdir()
    assert "no objects" in cluster.run("add", "c", directory_store.url("nothing/"), expect=3).stderr
    cluster.run("rm", "a.b")
    assert cluster.json("add", "a.b", other)["version"] == 2
    cluster.run("show", "a.b@1", expect=3)


def test_a_pin_that_cannot_fit_is_refused_with_the_numbers_and_evicts_nothing(make):
    cluster = make(20)
    for name, mib in {"pinned": 8, "warm": 4, "large": 13}.items():
        cluster.add(name, mib)
    cluster.run("pin", "pinned")
    cluster.run("stage", "warm")

    message = cluster.run("pin", "large", expect=5).stderr

    assert all(figure in message for figure in ("13.0 MiB", "12.0 MiB", "20.0 MiB", "--partial"))
    assert cached_mib(cluster, "pinned", "warm", "large") == [8, 4, 0]
    assert cluster.show("large")["pins"] == []


def test_room_is_made_from_superseded_versions_and_then_the_least_recently_used(
    make, directory_store
):
    needs.fuse()
    cluster = make(12, settings={"orchestrator.high_watermark": "100%"})
    for name in ("old", "read", "idle"):
        cluster.add(name, 4)
    for name in ("read", "idle", "old"):
        cluster.run("stage", name)
    directory_store.put_all("old/", random_files(4, MIB, seed="changed"))
    cluster.run("refresh", "old")

    def last_used():
        (cluster.path("read") / "00000.bin").read_bytes()
        with catalog(cluster) as db:
            query = "SELECT name FROM versions JOIN datasets d ON d.id = dataset ORDER BY used"
            return db.execute(query).fetchall()[-1] == ("read",)

    wait_until(last_used, "the mount to report the read")
    cluster.add("new", 6)
    cluster.run("pin", "new")

    assert cached_mib(cluster, "old@1", "idle", "read", "new") == [0, 2, 4, 6]
    assert used_bytes(cluster) == 12 * MIB


def test_demotion_frees_down_to_the_low_watermark_and_spares_claims(make):
    cluster = make(20, settings={"orchestrator.low_watermark": "50%"})
    for name, mib in {"pinned": 3, "warm": 12, "leased": 4}.items():
        cluster.add(name, mib)
    cluster.run("pin", "pinned")
    cluster.run("stage", "warm")

    job = cluster.spawn("shardstage", "run", "leased", "--", "cat", stdin=subprocess.PIPE)
    wait_until(lambda: cached_mib(cluster, "warm", "leased") == [3, 4], "demotion")

    wait_until(lambda: used_bytes(cluster) == 10 * MIB, "the node to drop the data")
    assert cluster.show("pinned")["state"] == "ready"
    assert "job" in cluster.run("rm", "leased", expect=1).stderr
    job.kill()
    wait_until(lambda: not cluster.show("leased")["leases"], "the lease to end with its holder")
    job.stdin.close()


def test_a_partial_pin_keeps_the_same_part_through_epochs_and_a_refresh(
    make_cluster, bucket, proxy, scratch
):
    needs.fuse()
    cluster = make_cluster("--cache", f"{scratch}/cache:5M", env=proxy.env)
    files = random_files(8, MIB)
    dataset = cluster.json("pin", "set", bucket.put_all("set/", files), "--partial")
    assert (dataset["state"], dataset["cached_bytes"]) == ("partial", 5 * MIB)
    proxy.forget()

    assert tree_digests(cluster.path("set")) == digests(files)
    assert {read.key for read in proxy.reads} == {f"set/0000{i}.bin" for i in (5, 6, 7)}

    bucket.put("set/00001.bin", random_bytes(MIB, "changed"))
    proxy.forget()
    dataset = cluster.json("refresh", "set")
    assert (dataset["cached_bytes"], dataset["pins"][0]["version"]) == (5 * MIB, 2)
    assert {read.key for read in proxy.reads} == {"set/00001.bin"}

    bucket.put("set/0", random_bytes(MIB, "sorts first"))
    proxy.forget()
    assert cluster.json("refresh", "set")["cached_bytes"] == 5 * MIB
    assert {read.key for read in proxy.reads} == {"set/0"}


def test_a_pin_whose_new_version_does_not_fit_stays_and_moves_once_there_is_room(
    make, directory_store
):
    cluster = make(10)
    for name in ("set", "other"):
        cluster.add(name, 4)
        cluster.run("pin", name)
    directory_store.put_all("set/", random_files(4, MIB, seed="changed"))

    assert "older version" in cluster.run("refresh", "set", expect=5).stderr
    assert cluster.show("set@1")["state"] == "ready"

    cluster.run("unpin", "other")
    wait_until(lambda: cluster.show("set")["pins"][0]["version"] == 2, "the pin to move")
    assert cluster.show("set")["state"] == "ready"


def test_an_open_version_keeps_the_objects_that_an_older_one_had_staged(make, directory_store):
    needs.fuse()
    cluster = make(10)
    cluster.add("set", 6)
    cluster.add("other", 6)
    cluster.run("stage", "set")
    directory_store.put("set/new", b"new")
    cluster.run("refresh", "set")

    with open(cluster.path("set@2") / "00005.bin", "rb"):
        assert "open" in cluster.json("evict", "set")["kept_because"]
        cluster.run("pin", "other", expect=5)
    assert cached_mib(cluster, "set@2") == [6]
    cluster.run("pin", "other")


def test_a_layout_that_no_drive_is_large_enough_for_is_refused_and_evicts_nothing(
    make_cluster, directory_store, scratch
):
    cluster = make_cluster("--nodes", 2, "--cache", f"{scratch}/cache:8M")
    cluster.run("add", "warm", directory_store.put_all("warm/", random_files(2, MIB)))
    cluster.run("stage", "warm")
    source = directory_store.put_all("big/", random_files(1, 10 * MIB))

    assert "striped" in cluster.run("pin", "one", source, "--layout", "whole", expect=5).stderr
    cluster.run("rm", "one")
    cluster.run("pin", "big", source, "--stripe-size", "1M")
    cluster.run("set", "big", "--layout", "whole", expect=5)
    cluster.run("set", "big", "--copies", 2, expect=5)

    assert (cluster.show("big")["layout"], cluster.show("warm")["state"]) == ("striped", "ready")


def test_staging_and_jobs_do_not_wait_for_a_node_that_is_down(make_cluster, directory_store):
    needs.fuse()
    settings = {"orchestrator.node_timeout": "1s", "orchestrator.rebuild_delay": "1h"}
    cluster = make_cluster("--nodes", 3, settings=settings)
    for name in ("before", "after"):
        source = directory_store.put_all(f"{name}/", random_files(3, MIB, seed=name))
        cluster.run("add", name, source)
    cluster.run("pin", "before")

    cluster.kill("cache-2")

    assert cluster.json("pin", "after")["state"] == "ready"
    job = cluster.run("run", "before", "--", "sh", "-c", 'cat "$SHARDSTAGE_DATA"/* | wc -c')
    assert int(job.stdout) == 3 * MIB and "cache-2" in job.stderr


def test_a_removed_node_stays_out_until_it_is_restarted_and_then_drops_what_was_removed(
    make_cluster, directory_store
):
    cluster = make_cluster("--nodes", 2, settings={"orchestrator.node_timeout": "1s"})
    cluster.run("add", "set", directory_store.put_all("set/", random_files(4, MIB)))
    cluster.run("stage", "set")

    with cluster.frozen("cache-2"):
        cluster.wait_for_state("set", "degraded")
        cluster.run("node", "remove", "cache-2")
        cluster.run("rm", "set")
        restart_orchestrator(cluster)
    wait_until(lambda: "was removed" in cluster.log("cache-2"), "the node to be turned away")
    assert [node["name"] for node in cluster.json("nodes")] == ["cache-1"]

    cluster.kill("cache-2")
    cluster.up()
    wait_until(lambda: [node["used_bytes"] for node in cluster.json("nodes")] == [0, 0])


def test_an_edited_list_cannot_widen_what_was_shared_or_leave_its_rule(make, directory_store):
    needs.root()
    cluster = make(16)
    rules = []
    for team in ("one", "two"):
        directory_store.put_all(f"{team}/", {"open": b"open", "secret": b"secret"})
        rules += ["--set", f"store.files.allow={NOBODY} {directory_store.url(team)}"]
    cluster.up(*rules)
    listed = cluster.root / "list"

    def refresh(key, expect):
        listed.write_text(directory_store.url(key))
        return cluster.run("refresh", "set", uid=NOBODY, expect=expect)

    listed.write_text(directory_store.url("one/open"))
    cluster.run("add", "set", f"@{listed}", uid=NOBODY)
    cluster.run("set", "set", "--public", uid=NOBODY, expect=4)
    assert "no one rule" in refresh("two/open", 4).stderr
    cluster.run("set", "set", "--public")
    assert "administrator shared" in refresh("one/secret", 4).stderr
    refresh("one/open", 0)
    assert cluster.show("set")["versions"] == [1]


def test_a_pin_expires_and_leaves_its_data(make):
    cluster = make(16)
    cluster.add("set", 2)
    assert cluster.json("pin", "set", "--for", "1h")["pins"][0]["expires"].endswith("Z")
    cluster.run("pin", "set", "--for", "1s")

    wait_until(lambda: not cluster.show("set")["pins"], "the pin to expire")

    assert cluster.show("set")["state"] == "ready"


def test_staging_that_failed_is_told_and_another_pin_takes_it_up(make_cluster, bucket, proxy):
    cluster = make_cluster(env=proxy.env)
    cluster.run("add", "set", bucket.put_all("set/", random_files(2, KIB)))
    proxy.fail(403, "AccessDenied")

    assert "AccessDenied" in cluster.run("pin", "set", expect=1).stderr
    dataset = cluster.show("set")
    assert dataset["state"] == "failed" and dataset["problems"] and dataset["pins"]

    proxy.heal()
    dataset = cluster.json("pin", "set")
    assert (dataset["state"], dataset["problems"]) == ("ready", [])


def test_a_refusal_after_many_batches_gives_back_all_that_it_had_reserved(
    make_cluster, directory_store, scratch
):
    """The sum fits, but neither drive has room left for the last file."""
    drives = [word for name in "ab" for word in ("--cache", f"{scratch}/{name}:32M")]
    cluster = make_cluster(*drives)
    files = {f"{i:05}": b"x" for i in range(MANY)} | {"last": bytes(30 * MIB)}

    refusal = cluster.run("pin", "set", directory_store.put_all("set/", files), expect=5)

    assert "last" in refusal.stderr
    wait_until(lambda: cluster.json("status")["reserved_bytes"] == used_bytes(cluster) == 0)
    assert cluster.show("set")["state"] == "cold"


def test_many_files_are_staged_across_a_kill_and_leave_no_row_when_removed(make, directory_store):
    cluster = make(64, settings={"cache.staging_rate": "100K"})
    files = {f"{i:05}": bytes(100) for i in range(MANY)}
    cluster.run("pin", "set", directory_store.put_all("set/", files), "--no-wait")

    cluster.kill("orchestrator")
    cluster.up(settings={"cache.staging_rate": "0"})
    cluster.run("wait", "set")

    dataset = cluster.show("set")
    assert (dataset["state"], len(dataset["pins"])) == ("ready", 1)
    cluster.run("unpin", "set")
    cluster.run("rm", "set")
    assert used_bytes(cluster) == 0
    with catalog(cluster) as db:
        tables = ("versions", "files", "objects", "holdings", "tallies")
        query = "SELECT " + " + ".join(f"(SELECT count(*) FROM {table})" for table in tables)
        wait_until(lambda: db.execute(query).fetchone() == (0,), "the rows to be swept")


def test_a_lease_and_an_open_file_outlive_the_orchestrator(make):
    needs.fuse()
    cluster = make(16)
    for name in ("leased", "open"):
        cluster.add(name, 1)
    cluster.run("stage", "open")
    job = cluster.spawn("shardstage", "run", "leased", "--", "cat", stdin=subprocess.PIPE)
    wait_until(lambda: cluster.show("leased")["state"] == "ready", "the job to start")

    with open(cluster.path("open") / "00000.bin", "rb"):
        assert "open" in cluster.run("rm", "open", expect=1).stderr
        with cluster.frozen("fuse"):
            restart_orchestrator(cluster)
            assert [cluster.json("evict", n)["freed_bytes"] for n in ("leased", "open")] == [0, 0]
    job.communicate()
    assert job.returncode == 0


def test_a_newer_or_damaged_catalog_is_refused_and_left_as_it_is(make):
    cluster = make(16)
    cluster.add("set", 1)
    cluster.down()
    path = cluster.dir / "state/catalog.db"
    good = path.read_bytes()
    with catalog(cluster) as db:
        db.execute("PRAGMA user_version = 99")

    for content, cause in [(path.read_bytes(), "format 99"), (b"junk" * 2048, "not a database")]:
        path.write_bytes(content)
        assert cause in cluster.up(expect=1).stderr
        assert path.read_bytes() == content

    path.write_bytes(good)
    cluster.up()
    assert cluster.show("set")["files"] == 1


def test_a_second_orchestrator_on_one_catalog_is_refused(make):
    cluster = make(16)
    second = cluster.execute("shardstage-orchestrator", "--config", cluster.config, expect=1)
    assert "another orchestrator" in second.stderr
    cluster.run("ls")


def test_a_full_catalog_disk_refuses_the_change_and_loses_nothing(make, scratch):
    needs.root()
    state = scratch / "state"
    state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", state], check=True)
    try:
        cluster = make(16, settings={"orchestrator.state_dir": state})
        for name in ("kept", "more"):
            cluster.add(name, 2)
        cluster.run("pin", "kept")
        with pytest.raises(OSError, match="No space"):
            (state / "filler").write_bytes(bytes(8 * MIB))

        assert "orchestrator.state_dir" in cluster.run("pin", "more", expect=5).stderr
        assert cluster.show("kept")["state"] == "ready"
        assert cluster.json("status")["reserved_bytes"] == 2 * MIB

        (state / "filler").unlink()
        assert cluster.json("pin", "more")["state"] == "ready"
    finally:
        subprocess.run(["umount", "--lazy", state], check=True)
