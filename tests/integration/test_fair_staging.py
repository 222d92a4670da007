"""Whose data is staged first. Nodes are slowed so that the large datasets never finish."""

import os

import pytest

from support import needs
from support.shards import GIB, KIB, MIB, random_files
from support.waiting import wait_until

ADA, BOB = 1, 2
FILE = 256 * KIB


@pytest.fixture
def slow(make_cluster, directory_store, scratch):
    """add(name, count, size) makes sparse files."""
    needs.root()
    settings = {"cache.staging_rate": "2M"}
    cluster = make_cluster("--cache", f"{scratch}/cache:6G", settings=settings)

    def add(name, count, size=FILE):
        source = directory_store.put_all(f"{name}/", random_files(count, 1))
        for path in (directory_store.root / name).iterdir():
            os.truncate(path, size)
        cluster.run("add", name, source, "--public", "--stripe-size", "1M")
        return source

    cluster.add = add
    return cluster


def start(cluster, name, uid):
    cluster.run("pin", name, "--no-wait", uid=uid)
    wait_until(lambda: cluster.show(name)["cached_bytes"] > 0, f"{name} to begin")


@pytest.mark.parametrize(
    "shape", [(800, FILE), (1, 5 * GIB), (4500, 64 * KIB)], ids=["files", "one-huge", "many"]
)
def test_a_small_dataset_overtakes_anothers_large_one_but_not_ones_own(slow, shape):
    slow.add("large", *shape)
    slow.add("own", 1)
    slow.add("small", 4)
    start(slow, "large", ADA)
    slow.run("pin", "own", "--no-wait", uid=ADA)

    slow.run("pin", "small", uid=BOB)

    assert [slow.show(name)["state"] for name in ("large", "own")] == ["staging", "queued"]
    before = slow.show("large")["cached_bytes"]
    wait_until(lambda: slow.show("large")["cached_bytes"] > before, "the large one to go on")


def test_data_that_is_far_back_in_anothers_queue_is_not_waited_for(slow):
    source = slow.add("large", 800)
    slow.add("popular", 2)
    slow.run("add", "tail", source + "{00798..00799}.bin", "--public")
    start(slow, "large", ADA)
    slow.run("pin", "popular", "--no-wait", uid=ADA)

    slow.run("pin", "popular", uid=BOB)
    slow.run("pin", "tail", uid=BOB)

    assert slow.show("large")["cached_bytes"] < 100 * MIB


def test_asking_for_anothers_data_does_not_put_it_behind_ones_own(slow):
    slow.add("large", 800)
    slow.add("small", 4)
    start(slow, "large", ADA)

    with slow.frozen("cache-1"):
        slow.run("pin", "small", "--no-wait", uid=BOB)
        slow.run("pin", "small", "--no-wait", uid=ADA)
    slow.run("wait", "small")

    assert slow.show("large")["state"] == "staging"
