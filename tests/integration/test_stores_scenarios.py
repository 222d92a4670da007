"""Names and faults that have broken similar tools, from the store through to the mount."""

import errno
import os
import random
import time

import pytest

from support import needs
from support.faulty_s3 import is_any
from support.paper_bucket import PaperBucket
from support.reading import assert_identical
from support.shards import KIB, random_files, webdataset_shard
from support.waiting import wait_until


@pytest.fixture(autouse=True)
def _needs_fuse():
    needs.fuse()


def shards(*names):
    return {name: webdataset_shard(number, samples=1) for number, name in enumerate(names)}


def skipped(dataset):
    return {item["key"].removeprefix("set/"): item["reason"] for item in dataset["skipped"]}


def test_percent_plus_space_and_control_characters_give_distinct_files(cluster, bucket):
    odd = ["a+b.tar", "a b.tar", "a%20b.tar", "50%.tar", "\x03.tar", "\r.tar", "&.tar", "<.tar"]
    files = shards(*odd, *(f"{n}.tar" for n in range(10)))

    cluster.run("pin", "set", bucket.put_all("set/", files))

    assert sorted(os.listdir(cluster.path("set"))) == sorted(files)
    assert_identical(cluster.path("set"), files)


def test_keys_that_are_no_paths_and_names_that_clash_are_reported(make_cluster, proxy, bucket):
    """Only Garage keeps such keys; for the others, a stand-in does."""
    files = shards("d/ok.tar", "out/a.tar") | {"out.txt": b"text"}
    stored = files | shards("d//x.tar", "d/./y.tar") | {"out": b"a file"}
    if bucket.server.kind == "garage":
        source = bucket.put_all("set/", stored)
    else:
        source = PaperBucket(proxy, {f"set/{key}": stored[key] for key in stored}).url + "set/"
    cluster = make_cluster(env=proxy.env, settings={"store.page_size": 1})

    dataset = cluster.json("pin", "set", source)

    folder = cluster.path("set")
    assert skipped(dataset).keys() == {"d//x.tar", "d/./y.tar", "out"}
    assert all(skipped(dataset).values())
    assert not cluster.execute("ls", "-lR", folder).stderr
    entries = [(entry.name, entry.is_dir()) for entry in os.scandir(folder)]
    assert sorted(entries) == [("d", True), ("out", True), ("out.txt", False)]
    assert (folder / "out").is_dir()
    assert_identical(folder, files)


def test_folder_markers_are_folders_and_a_deep_path_opens_unlisted(cluster, bucket):
    files = shards("train/0.tar") | {"_SUCCESS": b""}
    deep = shards("a/b/c/0.tar")
    cluster.run("add", "deep", bucket.put_all("deep/", deep))
    assert (cluster.mount / "deep@1/a/b/c/0.tar").read_bytes() == deep["a/b/c/0.tar"]

    source = bucket.put_all("set/", {"train/": b"", "empty/": b""} | files)
    dataset = cluster.json("pin", "set", source)

    folder = cluster.path("set")
    folders = sorted(path.name for path in folder.rglob("*") if path.is_dir())
    assert (folders, dataset["files"], dataset["skipped"]) == (["empty", "train"], 2, [])
    assert cluster.run("shards", "set").stdout.split() == [f"{folder}/train/0.tar"]
    assert_identical(folder, files)


def test_a_job_keeps_its_bytes_while_the_next_gets_the_rewritten_object(cluster, bucket):
    script = 'stat -c %s "$SHARDSTAGE_DATA/a"; cat "$SHARDSTAGE_DATA/a"'
    cluster.run("pin", "set", bucket.put_all("set/", {"a": b"o" * 10}))
    first = cluster.spawn(
        *("shardstage", "run", "set", "--", "sh", "-c", f"echo started; read -r _; {script}"),
        stdin=-1,
    )
    assert first.stdout.readline() == "started\n"

    bucket.put("set/a", b"n" * 100)

    assert cluster.run("run", "set", "--", "sh", "-c", script).stdout == "10\n" + "o" * 10
    cluster.run("refresh", "set")
    assert cluster.run("run", "set", "--", "sh", "-c", script).stdout == "100\n" + "n" * 100
    assert first.communicate("\n", 30)[0] == "10\n" + "o" * 10


def test_a_shard_that_is_cut_twice_is_staged_whole_from_one_version(make_cluster, proxy, bucket):
    files = {"0.tar": webdataset_shard(0, samples=64)}
    cluster = make_cluster(env=proxy.env)
    proxy.cut(0.6, times=2)

    cluster.run("pin", "set", bucket.put_all("set/", files))

    assert_identical(cluster.path("set"), files)
    assert len(proxy.reads) == 3 and len({read.headers["if-match"] for read in proxy.reads}) == 1
    assert proxy.bytes_read == len(files["0.tar"])


def test_throttling_is_waited_out_within_a_budget_of_retries(make_cluster, proxy, bucket):
    some, more = random_files(40, KIB), random_files(128, KIB, seed=1)
    cluster = make_cluster(env=proxy.env, settings={"cache.fetches": 128, "store.page_size": 8})
    dice = random.Random(1)
    proxy.fail(503, "SlowDown", when=lambda _: dice.random() < 0.3)
    cluster.run("pin", "some", bucket.put_all("some/", some))
    assert_identical(cluster.path("some"), some)

    proxy.heal()
    cluster.run("add", "more", bucket.put_all("more/", more))
    proxy.forget()
    proxy.fail(503, "SlowDown")
    began = time.monotonic()
    cluster.run("pin", "more", "--no-wait")
    wait_until(lambda: len(proxy.reads) >= len(more) + 64 + 10, "the budget to be spent")
    reads, elapsed = proxy.reads, time.monotonic() - began
    proxy.heal()

    # Each file's first try is free; then come the budget's 64 retries, and 10 a second.
    assert len(reads) - len({read.key for read in reads}) <= 64 + 10 * elapsed + 1
    cluster.run("wait", "more")
    assert_identical(cluster.path("more"), more)


def test_throttling_past_the_deadline_is_an_io_error_and_no_missing_file(
    make_cluster, proxy, bucket
):
    cluster = make_cluster(env=proxy.env, settings={"store.timeout": "300ms"})
    cluster.run("add", "set", bucket.put_all("set/", {"a": b"a"}))
    proxy.fail(503, "SlowDown", when=is_any)

    with pytest.raises(OSError) as failure:
        (cluster.path("set") / "a").read_bytes()

    assert failure.value.errno == errno.EIO
    assert "SlowDown" in cluster.run("refresh", "set", expect=7).stderr
    assert os.listdir(cluster.path("set")) == ["a"]


def test_a_token_that_expires_during_staging_is_replaced_in_its_file(make_cluster, proxy, scratch):
    files = {f"set/{name}": data for name, data in random_files(8, 64 * KIB).items()}
    keys, valid = scratch / "keys", {"A"}

    def write_token(token):
        keys.write_text(
            f"[default]\naws_access_key_id=k\naws_secret_access_key=s\naws_session_token={token}"
        )

    def is_expired(request):
        if sum(read.status == 200 for read in proxy.reads) >= 2 or len(proxy.reads) > 4:
            valid.discard("A")
        return request.headers["x-amz-security-token"] not in valid

    write_token("A")
    proxy.fail(400, "ExpiredToken", when=is_expired)
    paper = PaperBucket(proxy, files | {"late/a": b"a"})
    cluster = make_cluster(
        env=proxy.env, settings={"store.credentials_file": keys, "store.timeout": "2s"}
    )
    daemons = cluster.pids()
    cluster.run("add", "late", paper.url + "late/")
    cluster.run("pin", "set", paper.url + "set/", "--no-wait")
    wait_until(lambda: any(read.status == 400 for read in proxy.reads), "the token to expire")

    valid.add("B")
    write_token("B")

    cluster.run("wait", "set")
    assert_identical(cluster.path("set"), {key[4:]: data for key, data in files.items()})
    valid.clear()
    cluster.run("pin", "late", expect=1)
    status = cluster.run("show", "late").stdout
    assert "credentials have expired" in status and "needs no restart" in status
    assert cluster.pids() == daemons


def test_an_archived_object_is_named_and_staged_once_it_is_restored(make_cluster, proxy, bucket):
    files = random_files(3, KIB)
    cluster = make_cluster(env=proxy.env)
    proxy.fail(403, "InvalidObjectState", when=lambda request: request.key.endswith("00001.bin"))

    message = cluster.run("pin", "set", bucket.put_all("set/", files), expect=1).stderr

    assert "00001.bin: the object is archived" in message
    proxy.heal()
    cluster.run("pin", "set")
    assert_identical(cluster.path("set"), files)


def test_two_stores_with_one_bucket_name_keep_their_own_keys_and_bytes(
    make_cluster, bucket, private_minio, scratch
):
    other = private_minio
    ours, theirs = random_files(2, KIB), random_files(2, KIB, seed=1)
    source = bucket.put_all("set/", ours)
    other.new_bucket(bucket.name).put_all("set/", theirs)
    keys = scratch / "keys"
    keys.write_text(
        f"[default]\naws_access_key_id={other.access_key}\naws_secret_access_key={other.secret_key}"
    )
    settings = {"store.far.endpoint": other.endpoint, "store.far.credentials_file": keys}
    cluster = make_cluster(store=bucket, settings=settings)

    cluster.run("pin", "ours", source, "--no-wait")
    cluster.run("pin", "theirs", source, "--store", "far")

    assert_identical(cluster.path("ours"), ours)
    assert_identical(cluster.path("theirs"), theirs)
