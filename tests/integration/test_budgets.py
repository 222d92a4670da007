"""The cache's cap and the view's memory hold, however much is read."""

import itertools
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import caps, machine, needs
from support.control import call
from support.mounts import small_volume
from support.reading import assert_identical
from support.shards import KIB, MIB, random_bytes, random_files


def put_links(store, prefix, data, count):
    """Many objects for the disk space of one."""
    source = store.put_all(prefix, {"0": data})
    for index in range(1, count):
        os.link(store.root / prefix / "0", store.root / prefix / str(index))
    return source


def test_eight_readers_of_a_dataset_eight_times_the_cache_leave_the_cap_and_the_pins(
    make_cluster, directory_store, scratch
):
    needs.fuse()
    pinned, data = random_files(2, 4 * MIB), random_bytes(8 * MIB)
    with small_volume(scratch / "volume", "128M") as volume:
        cluster = make_cluster("--cache", f"{volume}/cache:64M")
        cluster.run("pin", "pinned", directory_store.put_all("pinned/", pinned))
        cluster.run("add", "large", put_links(directory_store, "large/", data, 64))
        paths = list(cluster.path("large").iterdir())
        cluster.run("stage", "large", "--partial", "--no-wait")

        def read(path):
            with open(path, "rb") as file:
                identical = file.read() == data
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert identical, path
            return shutil.disk_usage(volume).used

        with ThreadPoolExecutor(8) as readers:
            # The drive's index is not counted in the cap.
            assert 32 * MIB < max(readers.map(read, paths)) <= 64 * MIB + MIB
            with pytest.raises(OSError, match="No space"):
                (volume / "ballast").write_bytes(bytes(128 * MIB))
            list(readers.map(read, paths[::4]))

        with directory_store.switched_off():
            assert_identical(cluster.path("pinned"), pinned)
        assert cluster.show("pinned")["state"] == "ready"
        cluster.down()


def test_a_full_disk_is_named_also_when_it_stops_the_index_of_the_catalogs_log(
    make_cluster, directory_store, scratch
):
    with small_volume(scratch / "volume", "32M") as volume:
        cluster = make_cluster(settings={"orchestrator.state_dir": volume})
        cluster.run("add", "set", directory_store.put_all("set/", {"a": b"a"}))
        # A log keeps the room that it once needed, but its index starts small after a restart.
        with open(volume / "catalog.db-wal", "r+b") as log:
            os.posix_fallocate(log.fileno(), 0, 24 * MIB)
        with pytest.raises(OSError, match="No space"):
            (volume / "filler").write_bytes(bytes(8 * MIB))

        changes = itertools.islice(itertools.cycle(["private", "public"]), 5000)
        replies = (call(cluster, "PATCH", "/v1/datasets/set", {"share": to})[1] for to in changes)

        assert next(reply["error"] for reply in replies if "error" in reply)["code"] == "ENOSPC"
        (volume / "filler").unlink()


def test_random_reads_of_a_thousand_open_shards_stay_within_the_views_memory(
    make_cluster, directory_store
):
    needs.fuse()
    data = random_bytes(16 * MIB)
    cluster = make_cluster(settings={"view.memory": "256M"})
    cluster.run("add", "set", put_links(directory_store, "set/", data, 1000))
    descriptors = [os.open(path, os.O_RDONLY) for path in cluster.path("set").iterdir()]

    def read(seed):
        """Runs of a few reads, each of which looks like the start of a scan."""
        draw = random.Random(seed)
        descriptor, start = draw.choice(descriptors), draw.randrange(len(data))
        for offset in range(start, start + 256 * KIB, 64 * KIB):
            identical = os.pread(descriptor, 64 * KIB, offset) == data[offset : offset + 64 * KIB]
            assert identical, (seed, offset)

    try:
        with ThreadPoolExecutor(8) as readers:
            list(readers.map(read, range(1000)))
    finally:
        for descriptor in descriptors:
            os.close(descriptor)

    peak = machine.peak_memory_bytes(cluster.pid("fuse"))
    assert peak < (256 + 64) * MIB or caps.is_sanitized()
