"""What programs see through the mount, whichever way the bytes reach it."""

import errno
import mmap
import os
import random
import re
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import machine, needs
from support.faulty_s3 import FaultyS3
from support.reading import assert_identical
from support.shards import KIB, MIB, digests, random_bytes, random_files, tree_digests
from support.waiting import wait_until

BIG = random_bytes(5 * MIB + 123)
FILES = {"big.bin": BIG, "empty": b"", "one": b"1", "a/b/c/deep.bin": random_bytes(64 * KIB + 1)}
# (the command that makes the dataset, the options of `up`)
WAYS = {
    "passthrough": ("pin", []),
    "checked": ("pin", ["--set", "view.verify=always"]),
    "remote": ("pin", ["--nodes", 3]),
    "store": ("add", []),
}


def bytes_through_view(cluster):
    """What the view has written, which is mostly its answers to the kernel's reads."""
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{cluster.pid('fuse')}/io").read_text())[1])


def errno_of(action, *arguments):
    with pytest.raises(OSError) as failure:
        action(*arguments)
    return errno.errorcode[failure.value.errno]


def check_mappings(descriptor):
    with mmap.mmap(descriptor, 0, mmap.MAP_SHARED, mmap.PROT_READ) as shared:
        assert digests({"": shared[:]}) == digests({"": BIG})
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY) as private:
        private[:4] = b"mine"
        assert private[:8] + private[-8:] == b"mine" + BIG[4:8] + BIG[-8:]
    assert os.pread(descriptor, 4, 0) == BIG[:4]


def check_random_reads(descriptor, seed):
    draw = random.Random(seed)
    for _ in range(30):
        offset, size = draw.randrange(len(BIG) + 100), draw.randrange(2 ** draw.randrange(22))
        identical = os.pread(descriptor, size, offset) == BIG[offset : offset + size]
        assert identical, f"{size} bytes at {offset}"


def test_large_reads_of_a_large_version_go_past_the_page_cache(make_cluster, store):
    needs.passthrough()  # which came later than shared mappings of such files
    files = random_files(4, 9 * MIB)
    first, second, third, fourth = sorted(files)
    cluster = make_cluster("--nodes", 2, store=store, settings={"view.bypass_above": "30M"})
    cluster.run("pin", "large", store.put_all("large/", files))
    cluster.run("pin", "small", store.url(f"large/{{{first},{second}}}"))

    def is_cached_after_reading(dataset, name, call_bytes):
        with open(folders[dataset] / name, "rb", buffering=0) as file:
            assert b"".join(iter(lambda: file.read(call_bytes), b"")) == files[name]
            before = bytes_through_view(cluster)
            assert os.pread(file.fileno(), MIB, 0) == files[name][:MIB]
            cached = bytes_through_view(cluster) - before < MIB
            for sharing in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
                with mmap.mmap(file.fileno(), 0, sharing, mmap.PROT_READ) as mapped:
                    assert mapped[:] == files[name]
        return cached

    folders = {name: cluster.path(name) for name in ("large", "small")}
    assert is_cached_after_reading("large", first, MIB), "nothing is known of the reader yet"
    assert not is_cached_after_reading("large", second, MIB)
    assert not is_cached_after_reading("large", third, 8 * KIB)
    assert is_cached_after_reading("large", fourth, MIB), "its last calls were small"
    assert all(is_cached_after_reading("small", name, MIB) for name in (first, second))


@pytest.mark.parametrize("way", WAYS)
def test_every_kind_of_read_gives_the_objects_bytes(make_cluster, store, way):
    needs.passthrough() if way == "passthrough" else needs.fuse()
    command, options = WAYS[way]
    cluster = make_cluster(*options, store=store)
    cluster.run(command, "set", store.put_all("set/", FILES), "--stripe-size", "256K")
    folder = cluster.path("set")

    assert (folder / "a/b/c/deep.bin").read_bytes() == FILES["a/b/c/deep.bin"]
    with open(folder / "big.bin", "rb") as file, ThreadPoolExecutor(4) as pool:
        list(pool.map(check_random_reads, [file.fileno()] * 4, range(4)))
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        check_mappings(file.fileno())
    direct = ["dd", f"if={folder}/big.bin", "iflag=direct", "bs=3M", "status=none"]
    assert digests({"": cluster.execute(*direct, text=False).stdout}) == digests({"": BIG})
    assert_identical(folder, FILES)

    assert (bytes_through_view(cluster) < MIB) == (way == "passthrough")


@pytest.mark.parametrize("setting", ["view.verify=always", "view.passthrough=no"])
def test_status_says_why_passthrough_is_off(make_cluster, setting):
    needs.fuse()
    cluster = make_cluster("--set", setting)

    [view] = wait_until(lambda: cluster.json("status")["views"], "the view to report")

    assert view["passthrough"] is False
    assert setting.partition("=")[0] in view["reason"]


def test_a_file_staged_while_it_is_open_is_reopened_by_passthrough(cluster, store):
    needs.passthrough()
    cluster.run("add", "set", store.put_all("set/", FILES))
    path = cluster.path("set") / "big.bin"

    with open(path, "rb", buffering=0) as cold:
        start = cold.read(100)
        cluster.run("pin", "set")
        before = bytes_through_view(cluster)
        with open(path, "rb") as staged:
            assert digests({"": staged.read()}) == digests({"": BIG})
            assert os.path.sameopenfile(cold.fileno(), staged.fileno())
        assert bytes_through_view(cluster) - before < MIB
        assert Path(f"/proc/self/fd/{cold.fileno()}").read_bytes()[-8:] == BIG[-8:]
        assert digests({"": start + cold.read()}) == digests({"": BIG})


def test_nothing_can_be_changed_even_by_root(cluster, store):
    cluster.run("pin", "set", store.put_all("set/", FILES))
    folder = cluster.path("set")
    path = folder / "big.bin"
    changes = [
        (os.open, path, os.O_WRONLY),
        (os.open, path, os.O_RDWR),
        (os.open, path, os.O_RDONLY | os.O_TRUNC),
        (os.open, folder / "new", os.O_WRONLY | os.O_CREAT),
        (os.truncate, path, 0),
        (os.unlink, path),
        (os.rename, path, folder / "new"),
        (os.chmod, path, 0o666),
        (os.utime, path),
        (os.mkdir, folder / "new"),
        (os.mkdir, cluster.mount / "new"),
        (os.symlink, "big.bin", folder / "new"),
    ]

    assert [errno_of(*change) for change in changes] == ["EROFS"] * len(changes)
    if os.geteuid() == 0:
        # Past the kernel's own check, an open for writing would reach the cache file.
        cluster.execute("mount", "--internal-only", "-o", "remount,rw", cluster.mount)
        assert [errno_of(*change) for change in changes[:3]] == ["EROFS"] * 3
    assert_identical(folder, FILES)


def test_folders_list_each_name_once_with_its_attributes(make_cluster, directory_store):
    needs.fuse()
    many = {f"many/{i:04}-{'x' * (i % 200)}": b"" for i in range(1500)}
    odd = dict.fromkeys(["a b", "a+b", "50%", "line\nbreak", "é", "a.b", "a0", "n" * 255], b"odd")
    cluster = make_cluster()
    cluster.run("add", "set", directory_store.put_all("set/", FILES | many | odd))
    folder = cluster.path("set")

    assert sorted(os.listdir(folder / "many")) == [name[5:] for name in sorted(many)]
    assert tree_digests(folder) == digests(FILES | many | odd)
    entries = [entry for place in (folder, folder / "a") for entry in os.scandir(place)]
    assert [entry.inode() for entry in entries] == [os.stat(entry).st_ino for entry in entries]
    assert len({entry.inode() for entry in entries}) == len(entries)
    big = (folder / "big.bin").stat()
    assert (stat.filemode(big.st_mode), big.st_size, big.st_blksize) == (
        "-r--r--r--",
        len(BIG),
        MIB,
    )
    assert big.st_mtime_ns == (directory_store.root / "set/big.bin").stat().st_mtime_ns
    assert errno_of(os.stat, folder / "a/b/missing") == "ENOENT"
    assert errno_of(os.stat, folder / "one/x") == "ENOTDIR"
    assert errno_of(os.stat, folder / ("n" * 256)) == "ENAMETOOLONG"


def test_names_follow_add_refresh_and_rm_while_versions_stay_frozen(cluster, store):
    link = cluster.mount / "set"
    assert not link.exists()
    cluster.run("pin", "set", store.put_all("set/", {"f": b"ten bytes."}))
    cluster.run("pin", "set@1")
    assert (os.readlink(link), (link / "f").read_bytes()) == ("set@1", b"ten bytes.")

    store.put("set/f", b"x" * 100)
    cluster.run("refresh", "set")

    assert (os.readlink(link), (link / "f").read_bytes()) == ("set@2", b"x" * 100)
    assert (cluster.mount / "set@1/f").read_bytes() == b"ten bytes."
    assert sorted(os.listdir(cluster.mount)) == ["set", "set@1", "set@2"]
    assert not any((cluster.mount / name).exists() for name in ("set@0", "set@01", "set@3", "Set"))

    cluster.run("unpin", "set")
    wait_until(lambda: cluster.run("rm", "set", expect=None).returncode == 0, "the files to close")
    wait_until(lambda: not (cluster.mount / "set@1/f").exists(), "the name to go")
    assert os.listdir(cluster.mount) == []
    wait_until(lambda: not list(cluster.dir.rglob("view*/*.manifest")), "the manifests to go")


def test_a_version_with_an_open_file_is_not_evicted(cluster, store):
    cluster.run("add", "set", store.put_all("set/", FILES))
    cluster.run("stage", "set")
    cluster.run("wait", "set")

    with open(cluster.path("set") / "big.bin", "rb"):
        # A restarted orchestrator lists the view only after a report made since the open.
        cluster.kill("orchestrator")
        cluster.up()
        wait_until(lambda: cluster.json("status")["views"], "the view to report")
        cluster.wait_for_state("set", "ready")
        cluster.run("evict", "set", expect=None)
        assert cluster.show("set")["state"] == "ready"

    def evicted():
        cluster.run("evict", "set", expect=None)
        return cluster.show("set")["cached_bytes"] == 0

    wait_until(evicted, "the close to be reported")
    assert_identical(cluster.path("set"), FILES)


def test_a_scan_is_read_ahead_from_the_store_and_random_reads_are_not(
    s3_server, bucket, make_cluster
):
    needs.fuse()
    data = random_bytes(32 * MIB)
    with FaultyS3(s3_server) as proxy:
        cluster = make_cluster(env=proxy.env)
        cluster.run("add", "set", bucket.put_all("set/", {"scan": data, "seek": data}))
        folder = cluster.path("set")

        with open(folder / "seek", "rb", buffering=0) as file:
            for offset in random.Random(1).sample(range(MIB, len(data), 64 * KIB), 50):
                assert os.pread(file.fileno(), 4096, offset) == data[offset : offset + 4096]
        assert proxy.bytes_read < MIB

        proxy.forget()
        with open(folder / "scan", "rb", buffering=0) as file:
            start = b"".join(file.read(MIB) for _ in range(4))
            wait_until(lambda: proxy.bytes_read >= len(data), "the rest to be read ahead")
            assert digests({"": start + file.read()}) == digests({"": data})
        assert proxy.bytes_read < 1.1 * len(data)
        assert all("if-match" in request.headers for request in proxy.reads)


def test_many_open_files_stay_within_the_memory_budget(make_cluster, directory_store):
    needs.fuse()
    data = random_bytes(16 * MIB)
    source = directory_store.put_all("set/", {"0": data})
    for index in range(1, 200):
        os.link(directory_store.root / "set/0", directory_store.root / f"set/{index}")
    cluster = make_cluster(settings={"view.memory": "16M"})
    cluster.run("add", "set", source)
    pid = cluster.pid("fuse")
    idle = machine.peak_memory_bytes(pid)

    steps = range(0, 192 * KIB, 64 * KIB)

    def start_scan(path):
        file = open(path, "rb", buffering=0)  # noqa: SIM115
        assert all(file.read(64 * KIB) == data[at : at + 64 * KIB] for at in steps)
        return file

    with ThreadPoolExecutor(8) as pool:
        files = list(pool.map(start_scan, cluster.path("set").iterdir()))
    grown = machine.peak_memory_bytes(pid) - idle
    for file in files:
        file.close()

    # A sanitizer keeps freed memory back.
    assert grown < 48 * MIB or "san.so" in Path(f"/proc/{pid}/maps").read_text()


def test_opens_never_fail_while_files_are_staged_and_evicted_under_them(cluster, store):
    files = random_files(2, 200 * KIB)
    cluster.run("add", "set", store.put_all("set/", files))
    folder = cluster.path("set")
    # An object is cached once, so this name can stage and evict what is open under the other.
    cluster.run("add", "twin", store.url("set/"))
    done = threading.Event()

    def read_on(seed):
        draw = random.Random(seed)
        while not done.wait(0.001):
            name = draw.choice(list(files))
            with open(folder / name, "rb") as held:
                identical = (folder / name).read_bytes() == held.read() == files[name]
                assert identical

    with ThreadPoolExecutor(4) as pool:
        readers = pool.map(read_on, range(4))
        try:
            for _ in range(5):
                for command in ("pin", "unpin", "evict"):
                    cluster.run(command, "twin")
        finally:
            done.set()
        list(readers)
