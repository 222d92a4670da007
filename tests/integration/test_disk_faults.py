"""Drives that lie, lose files or hang: what readers get, and what the scrub finds."""

import contextlib
import os
import signal
import subprocess

import pytest

from support import needs
from support.reading import assert_identical
from support.shards import KIB, MIB, random_files
from support.waiting import wait_until

FILES = random_files(4, MIB)
NAMES = sorted(FILES)


def copies(folder):
    """{name: the file in the cache} of those that are whole and sound."""
    by_content = {data: name for name, data in FILES.items()}
    found = {}
    for path in folder.glob("**/objects/*/*"):
        try:
            found[by_content[path.read_bytes()]] = path
        except (KeyError, FileNotFoundError):
            continue
    return found


def damage(cached):
    """Changes a byte of the first file, cuts the second short and deletes the third."""
    for path in cached.values():
        path.chmod(0o600)
    with open(cached[NAMES[0]], "r+b") as file:
        file.seek(300 * KIB)
        file.write(b"damage")
    os.truncate(cached[NAMES[1]], 100 * KIB)
    cached[NAMES[2]].unlink()


def drives(cluster):
    return cluster.json("nodes")[0]["drives"]


def scrub(cluster):
    return drives(cluster)[0]["scrub"]


def test_the_scrub_keeps_its_rate_and_place_and_has_only_the_damage_fetched_again(
    make_cluster, bucket, proxy
):
    cluster = make_cluster(env=proxy.env)
    cluster.run("pin", "set", bucket.put_all("set/", FILES), "--stripe-size", "256K")
    assert scrub(cluster) == {
        "running": False,
        "checked_bytes": 0,
        "finished": None,
        "damaged_stripes": 0,
    }

    def restart(interval, rate):
        cluster.kill("cache-1", signal.SIGTERM)
        cluster.up(settings={"cache.scrub_interval": interval, "cache.scrub_rate": rate})

    restart("1ms", "512K")
    wait_until(lambda: scrub(cluster)["checked_bytes"] > 0, "the scrub to begin", interval=0.05)
    restart("1d", "1")
    assert scrub(cluster)["running"]
    assert 0 < scrub(cluster)["checked_bytes"] < 4 * MIB
    cluster.up(settings={"cache.scrub_rate": "0"})
    wait_until(lambda: scrub(cluster)["finished"], "the scrub to end", interval=0.05)
    assert scrub(cluster)["checked_bytes"] == 4 * MIB

    cluster.up(settings={"cache.scrub_interval": "200ms"})
    proxy.forget()
    damage(copies(cluster.cache))
    wait_until(lambda: len(copies(cluster.cache)) == 4, "the repairs")
    cluster.wait_for_state("set", "ready")
    assert proxy.bytes_read == 2 * MIB + 256 * KIB
    restart("0s", "0")
    assert scrub(cluster)["damaged_stripes"] == 9
    assert "has had 9 damaged stripes" in cluster.run("nodes").stdout


def test_with_verify_always_no_damage_reaches_even_a_reader_that_has_the_file_open(
    make_cluster, directory_store
):
    needs.fuse()
    cluster = make_cluster(settings={"view.verify": "always", "store.timeout": "200ms"})
    url = directory_store.put_all("set/", FILES)
    cluster.run("pin", "set", url, "--stripe-size", "256K", "--format", "raw")
    folder = cluster.path("set")

    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(open(folder / name, "rb")) for name in NAMES]
        with directory_store.switched_off():
            damage(copies(cluster.cache))
            for file in opened[:2]:
                with pytest.raises(OSError, match="Input/output error"):
                    file.read()
        assert_identical(folder, FILES)
        for name, file in zip(NAMES, opened, strict=True):
            file.seek(0)
            assert file.read() == FILES[name]


def test_passthrough_shows_changed_bytes_until_they_are_checked_and_never_opens_a_cut_file(
    make_cluster, directory_store
):
    needs.passthrough()
    cluster = make_cluster()
    cluster.run("pin", "set", directory_store.put_all("set/", FILES), "--stripe-size", "256K")
    folder = cluster.path("set")
    damage(copies(cluster.cache))

    sound = [(folder / name).read_bytes() == FILES[name] for name in NAMES]
    assert sound == [False, True, True, True]
    cluster.run("verify", "set")
    assert_identical(folder, FILES)


@pytest.fixture
def freezable(scratch):
    """A file system of its own, and a function that runs `fsfreeze` on it."""
    needs.root()
    needs.kernel_feature(os.path.exists("/dev/loop-control"), "loop devices")
    image, folder = scratch / "image", scratch / "nvme0"
    folder.mkdir()
    image.touch()
    os.truncate(image, 128 * MIB)
    subprocess.run([needs.program("mkfs.ext4"), "-q", "-E", "nodiscard", image], check=True)
    mounted = subprocess.run(["mount", "-o", "loop", image, folder], check=False)
    needs.kernel_feature(mounted.returncode == 0, "a free loop device")
    yield (
        folder,
        lambda action: subprocess.run([needs.program("fsfreeze"), action, folder], check=True),
    )
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_drive_that_hangs_is_taken_out_and_the_other_finishes_its_work(
    freezable, make_cluster, store, scratch
):
    needs.fuse()
    hanging, fsfreeze = freezable
    settings = {"cache.drive_timeout": "2s", "cache.memory": "16M"}
    options = ["--cache", f"{hanging}:64M", "--cache", f"{scratch}/nvme1:64M"]
    cluster = make_cluster(*options, store=store, settings=settings)
    cluster.run("pin", "set", store.put_all("set/", FILES))
    assert 0 < len(copies(hanging)) < 4
    more = random_files(20, 2 * MIB, seed=1)  # its half is more than the node's memory
    cluster.run("add", "more", store.put_all("more/", more))

    fsfreeze("--freeze")
    try:
        cluster.run("stage", "more")
        assert_identical(cluster.path("set"), FILES)
        cluster.run("pin", "more")
        wait_until(lambda: len(copies(scratch / "nvme1")) == 4, "the rebuild")
        assert_identical(cluster.path("more"), more)
        assert [drive["error"] for drive in drives(cluster)] == [
            f"cache {hanging} has not answered for 2s",
            None,
        ]
    finally:
        fsfreeze("--unfreeze")
    cluster.run("verify", "more")
