"""Staging from a real MinIO onto a node's drives, and what faults do to it."""

import os
import shutil
import signal

import pytest

from support import needs
from support.mounts import small_volume
from support.reading import assert_identical
from support.shards import KIB, MIB, random_bytes, random_files
from support.waiting import seconds_of, wait_until


@pytest.fixture(autouse=True)
def _mountable():
    needs.fuse()


def cache_files(folder):
    return sorted(folder.glob("objects/*/*"))


def drive_options(folders, size):
    return [word for folder in folders for word in ("--cache", f"{folder}:{size}")]


def drives(cluster):
    return cluster.json("nodes")[0]["drives"]


def assert_cached(cluster, store, name, files):
    assert cluster.show(name)["state"] == "ready"
    with store.switched_off():
        assert_identical(cluster.path(name), files)


@pytest.mark.parametrize("settings", [{}, {"cache.io": "plain", "cache.direct_io": "no"}])
def test_every_byte_is_fetched_once_and_spread_over_the_drives(
    bucket, proxy, make_cluster, scratch, settings
):
    sizes = [1, 4 * KIB, 64 * KIB + 1, MIB, 3 * MIB - 1, 3 * MIB + 1, 9 * MIB + 511]
    files = {f"{size}.bin": random_bytes(size, size) for size in sizes}
    folders = [scratch / "nvme0", scratch / "nvme1"]
    cluster = make_cluster(*drive_options(folders, "14M"), env=proxy.env, settings=settings)
    cluster.run("pin", "set", bucket.put_all("set/", files))
    assert all(map(cache_files, folders))
    copies = [path.read_bytes() for folder in folders for path in cache_files(folder)]
    assert sorted(map(hash, copies)) == sorted(map(hash, files.values()))
    assert_identical(cluster.path("set"), files)
    assert proxy.bytes_read == sum(sizes)
    assert not settings or cluster.json("nodes")[0]["io"] == "plain"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_staging_resumes_without_fetching_complete_stripes_again(
    bucket, proxy, make_cluster, number
):
    files = random_files(3, 4 * MIB)
    cluster = make_cluster(env=proxy.env)
    proxy.stall(0.5, when=lambda request: request.range and request.range[0] >= 3 * MIB)
    cluster.run("pin", "set", bucket.put_all("set/", files), "--stripe-size", "1M", "--no-wait")
    wait_until(lambda: drives(cluster)[0]["used_bytes"] == 9 * MIB, "nine stripes on record")
    cluster.kill("cache-1", number)
    proxy.heal()
    proxy.forget()
    cluster.up()
    cluster.run("wait", "set")
    assert_identical(cluster.path("set"), files)
    assert [request.range for request in proxy.reads] == [(3 * MIB, 4 * MIB - 1)] * 3


def test_an_object_replaced_during_staging_is_named_and_never_mixed(bucket, proxy, make_cluster):
    files = random_files(2, 3 * MIB)
    newer = random_bytes(3 * MIB, "newer")
    cluster = make_cluster(env=proxy.env, settings={"cache.fetches": 1})
    source = bucket.put_all("set/", files)
    proxy.at_read(2, lambda: bucket.put("set/00001.bin", newer), lambda r: r.range and "1" in r.key)
    message = cluster.run("pin", "set", source, "--stripe-size", "1M", expect=1).stderr
    assert "00001.bin" in message and "refresh" in message
    with pytest.raises(OSError, match="Input/output error"):
        (cluster.path("set") / "00001.bin").read_bytes()
    proxy.forget()
    cluster.run("refresh", "set")
    cluster.run("pin", "set")
    assert_identical(cluster.path("set"), files | {"00001.bin": newer})
    assert {request.key for request in proxy.reads} == {"set/00001.bin"}


def test_a_disk_filled_from_outside_fails_the_pin_and_spares_what_was_cached(
    directory_store, make_cluster, scratch
):
    old, new = random_files(2, MIB), random_files(4, 2 * MIB, seed=1)
    with small_volume(scratch / "volume", "24M") as volume:
        cluster = make_cluster("--cache", f"{volume}/cache:16M")
        cluster.run("pin", "old", directory_store.put_all("old/", old))
        (volume / "ballast").write_bytes(bytes(shutil.disk_usage(volume).free - 5 * MIB))
        message = cluster.run("pin", "new", directory_store.put_all("new/", new), expect=5).stderr
        assert "No space left on device" in message and "free space on that file system" in message
        assert shutil.disk_usage(volume).free > MIB
        assert_identical(cluster.path("new"), new)

        with pytest.raises(OSError, match="No space"):
            (volume / "more").write_bytes(bytes(24 * MIB))
        cluster.kill("cache-1")
        cluster.up()
        assert drives(cluster)[0]["error"] is None
        assert_cached(cluster, directory_store, "old", old)

        (volume / "ballast").unlink()
        cluster.run("pin", "new")
        assert_cached(cluster, directory_store, "new", new)


def test_verify_fetches_only_what_was_damaged(bucket, proxy, make_cluster):
    files = random_files(4, 2 * MIB)
    cluster = make_cluster(env=proxy.env)
    cluster.run("pin", "set", bucket.put_all("set/", files), "--stripe-size", "1M")
    flipped, cut, deleted, _ = cache_files(cluster.cache)
    flipped.chmod(0o644)
    with open(flipped, "r+b") as file:
        file.seek(MIB + 17)
        file.write(b"rot")
    cut.chmod(0o644)
    os.truncate(cut, 100)
    deleted.unlink()
    proxy.forget()
    cluster.run("verify", "set", expect=None)
    assert cluster.show("set")["state"] == "ready"
    assert_identical(cluster.path("set"), files)
    cluster.run("verify", "set")
    assert proxy.bytes_read == (1 + 2 + 2) * MIB


def test_one_failed_drive_costs_only_its_own_stripes(bucket, proxy, make_cluster, scratch):
    files = random_files(8, MIB)
    bad, good = scratch / "nvme0", scratch / "nvme1"
    settings = {"orchestrator.rebuild_delay": "0s"}
    cluster = make_cluster(*drive_options([bad, good], "32M"), env=proxy.env, settings=settings)
    cluster.run("pin", "set", bucket.put_all("set/", files))
    lost = len(cache_files(bad))
    assert 0 < lost < len(files)
    proxy.forget()
    shutil.rmtree(bad)
    wait_until(lambda: len(cache_files(good)) == len(files), "the lost files on the other drive")
    cluster.wait_for_state("set", "ready")
    assert_identical(cluster.path("set"), files)
    assert proxy.bytes_read == lost * MIB
    assert [bool(drive["error"]) for drive in drives(cluster)] == [True, False]
    assert cluster.log("cache-1").count("out of service") == 1


def test_a_newer_drive_format_is_refused_by_name_and_nothing_is_lost(directory_store, make_cluster):
    files = random_files(2, 64 * KIB)
    cluster = make_cluster()
    cluster.run("pin", "set", directory_store.put_all("set/", files))
    cluster.down()
    label = cluster.cache / "shardstage-drive"
    ours = label.read_text()
    label.write_text(ours.replace("format 1", "format 2"))
    message = cluster.up(expect=1).stderr
    assert "drive format 2" in message and "upgrade" in message
    label.write_text(ours)
    cluster.up()
    assert_cached(cluster, directory_store, "set", files)


def test_staging_keeps_to_its_rate_and_sighup_brings_a_new_one(directory_store, make_cluster):
    cluster = make_cluster(settings={"cache.staging_rate": "4M"})
    first = directory_store.put_all("a/", random_files(3, MIB))
    assert seconds_of(cluster.run, "pin", "a", first) > 0.6
    cluster.up(settings={"cache.staging_rate": "1K"})
    cluster.run("pin", "b", directory_store.put_all("b/", random_files(3, MIB)), "--no-wait")
    cluster.run("wait", "b", "--timeout", "300ms", expect=7)
    cluster.config.write_text(cluster.config.read_text().replace("rate = 1K", "rate = 0"))
    cluster.signal("cache-1", signal.SIGHUP)
    cluster.run("wait", "b")


def test_a_reader_is_not_kept_waiting_by_staging_that_has_stalled(bucket, proxy, make_cluster):
    wanted = random_files(1, MIB, seed=1)
    cluster = make_cluster(env=proxy.env, settings={"cache.fetches": 4})
    proxy.stall(when=lambda request: request.key.startswith("stalled/"))
    cluster.run("pin", "stalled", bucket.put_all("stalled/", random_files(8, KIB)), "--no-wait")
    wait_until(lambda: len(proxy.reads) >= 3, "staging to take its fetches")
    cluster.run("pin", "wanted", bucket.put_all("wanted/", wanted), "--no-wait")
    assert_identical(cluster.path("wanted"), wanted)
    assert len(proxy.reads) == 4
