"""The commands on datasets, as scripts and people see them."""

import os

import pytest

from support import needs
from support.sandbox import NOBODY
from support.shards import KIB, MIB, digests, random_files, tree_digests, webdataset_shards

DATASET_FIELDS = {
    *("name", "version", "source", "state", "layout", "copies", "format", "files", "bytes"),
    *("cached_bytes", "samples", "unflushed_bytes", "unprotected_bytes", "pins", "leases"),
    *("skipped", "problems"),
}


def test_each_step_of_a_datasets_life_says_what_it_did(cluster, store):
    shards = webdataset_shards(3)
    source = store.put_all("cc3m/", shards)

    def say(*words):
        return cluster.run(*words).stdout

    assert (say("ls"), cluster.json("ls")) == ("", [])
    assert say("add", "cc3m", source).startswith("added cc3m@1: 3 files")
    assert tree_digests(cluster.path("cc3m")) == digests(shards)
    assert "exists already" in say("add", "cc3m", source)
    assert "shardstage set" in cluster.run("add", "cc3m", source, "--layout", "whole").stderr
    assert "nothing to wait for" in cluster.run("wait", "cc3m").stderr
    assert "nothing to check" in say("verify", "cc3m")
    assert "cc3m@1 is ready" in say("stage", "cc3m")
    assert "pinned for 7d" in say("pin", "cc3m", "--for", "7d")
    assert "cc3m@1 is ready" in say("wait", "cc3m")
    assert "all is good" in say("verify", "cc3m")
    assert "whole" in say("set", "cc3m", "--layout", "whole")
    assert "up to date" in say("refresh", "cc3m")
    assert say("ls").splitlines()[1].split()[:4] == ["cc3m", "1", "ready", "3"]
    assert all(word in say("show", "cc3m") for word in (source, str(cluster.path("cc3m")), "(in "))
    assert "1 of 1 up" in say("status")
    assert say("nodes").splitlines()[1].split()[:2] == ["cache-1", "up"]
    assert "freed nothing" in say("evict", "cc3m")
    assert "unpin" in cluster.run("rm", "cc3m", expect=1).stderr
    assert "unpinned" in say("unpin", "cc3m")
    assert "no pin" in say("unpin", "cc3m")
    assert "KiB of cc3m" in say("evict", "cc3m")
    assert "removed cc3m" in say("rm", "cc3m")
    assert store.keys("cc3m/") == [f"cc3m/{name}" for name in shards]
    assert say("add", "cc3m", source).startswith("added cc3m@2")


def test_every_command_answers_in_json(cluster, store):
    source = store.put_all("set/", random_files(2, 100 * KIB))
    size = 200 * KIB

    assert cluster.json("add", "set", source, "--stripe-size", "1M")["stripe_size"] == MIB
    for words in (["stage"], ["pin"], ["wait"], ["refresh"], ["set", "--public"], ["show"]):
        dataset = cluster.json(*words, "set")
        assert set(dataset) >= DATASET_FIELDS, words
        assert (dataset["state"], dataset["cached_bytes"]) == ("ready", size), words
    assert [pin["expires"] for pin in dataset["pins"]] == [None]
    assert cluster.json("ls") == [dataset]
    folder = f"{cluster.mount}/set@1"
    assert cluster.json("path", "set") == {"name": "set", "version": 1, "path": folder}
    assert cluster.json("shards", "set") == [f"{folder}/00000.bin", f"{folder}/00001.bin"]
    assert cluster.json("verify", "set")["checked_bytes"] == size
    [node] = cluster.json("nodes")
    assert (node["name"], node["state"]) == ("cache-1", "up")
    assert node["address"].startswith("127.0.0.1:") and node["capacity_bytes"] > 0
    assert cluster.json("status")["reserved_bytes"] >= size
    assert cluster.json("unpin", "set") == {"removed": 1}
    assert cluster.json("evict", "set")["freed_bytes"] == size
    assert cluster.json("rm", "set") == {"removed": "set"}


def test_each_refusal_has_its_exit_status_and_leaves_stdout_empty(bucket, make_cluster):
    cluster = make_cluster("--cache", "cache:16M", store=bucket)
    small = bucket.put_all("small/", random_files(1, KIB))
    large = bucket.put_all("large/", random_files(3, 8 * MIB))
    cluster.run("pin", "cc-3m", small)
    refusals = [
        (["add", "cc-3m", large], 2, small),
        (["add", "cc.3m", small], 2, "SHARDSTAGE_DATA_CC_3M"),
        (["add", "x", small, "--layout", "round"], 2, "striped"),
        (["add", "x", "https://localhost/data/"], 2, "s3://"),
        (["add", "x", "s3://no-such-bucket/"], 3, "no-such-bucket"),
        (["add", "x", small + "{00000..00001}.bin"], 3, "00001.bin"),
        (["add", "x", "@absent.txt"], 3, "absent.txt"),
        (["add", "x", "absent/"], 3, "absent"),
        (["show", "cc-3n"], 3, "cc-3m"),
        (["path", "cc-3m@2"], 3, "cc-3m"),
        (["node", "drain", "cache-9"], 3, "cache-9"),
        (["pin", "large", large], 5, "--partial"),
        (["run", "large", "--", "true"], 5, "24.0 MiB"),
    ]
    for command in ("pin", "unpin", "stage", "evict", "wait", "refresh", "rm", "verify", "shards"):
        refusals.append(([command, "nothing"], 3, "nothing"))
    for words, status, hint in refusals:
        result = cluster.run("--json", *words, expect=status)
        assert result.stdout == "" and hint in result.stderr, (words, result.stderr)

    assert "partly cached" in cluster.run("pin", "large", "--partial").stdout
    assert "partial pin" in cluster.run("path", "large", "--direct", expect=2).stderr
    assert cluster.show("cc-3m")["state"] == "ready"


def test_another_user_may_read_what_is_shared_but_not_change_it(cluster, store):
    needs.root()
    cluster.run("pin", "set", store.put_all("set/", random_files(1, KIB)))
    assert cluster.json("ls", uid=NOBODY) == []

    cluster.run("set", "set", "--public")

    assert cluster.path("set", uid=NOBODY) == cluster.mount / "set@1"
    for line in ("rm set", "evict set", "refresh set", "set set --private", "path set --direct"):
        cluster.run(*line.split(), uid=NOBODY, expect=4)
    cluster.run("unpin", "set", "--user", "root", uid=NOBODY, expect=4)
    cluster.down(uid=NOBODY, expect=4)
    cluster.run("pin", "set", uid=NOBODY)
    assert cluster.json("unpin", "set", "--user", "nobody") == {"removed": 1}
    assert [pin["user"] for pin in cluster.show("set")["pins"]] == ["root"]


def test_relative_paths_and_lists_are_taken_from_the_callers_folder(cluster, directory_store):
    files = random_files(3, KIB)
    directory_store.put_all("data/", files)
    here = directory_store.root
    (here / "list.txt").write_bytes(b"\xef\xbb\xbfdata/00000.bin\r\n\r\n# a note\r./data/00001.bin")

    assert cluster.json("add", "folder", "./data", cwd=here)["files"] == 3
    assert cluster.json("add", "pattern", "../data/*1.bin", cwd=here / "data")["files"] == 1
    assert cluster.json("add", "piped", "@-", cwd=here, input="data/00002.bin\n")["files"] == 1
    assert cluster.json("pin", "listed", "@list.txt", cwd=here)["files"] == 2

    (here / "list.txt").write_text("".join(f"data/{name}\n" for name in files))
    assert "pins have moved to listed@2" in cluster.run("refresh", "listed", cwd=here).stdout
    assert tree_digests(cluster.path("listed")) == digests(files)


def test_shards_leaves_out_what_lies_beside_them_and_shares_the_rest(cluster, store):
    beside = {"_SUCCESS": b"", "00000_stats.json": b"{}", "00000.parquet": b"PAR1"}
    shards = webdataset_shards(7, samples=1)
    cluster.run("add", "set", store.put_all("set/", shards | beside))

    def shares(*options):
        lines = (["shards", "set", "--rank", rank, "--world", 3, *options] for rank in range(3))
        return [cluster.run(*line).stdout.splitlines() for line in lines]

    everything = cluster.run("shards", "set", "--good").stdout.splitlines()
    assert everything == [f"{cluster.path('set')}/{name}" for name in shards]
    assert shares() == [everything[0::3], everything[1::3], everything[2::3]]
    assert [len(share) for share in shares("--even", "drop")] == [2, 2, 2]
    assert [len(share) for share in shares("--even", "pad")] == [3, 3, 3]
    assert "gets nothing" in cluster.run("shards", "set", "--rank", 8, "--world", 9).stderr


def test_verify_repairs_a_damaged_file_or_exits_6(make_cluster, store):
    files = random_files(1, MIB)
    cluster = make_cluster(store=store)
    cluster.run("pin", "set", store.put_all("set/", files))

    def damage():
        cached = (cluster.path("set", "--direct") / "00000.bin").resolve()
        cached.chmod(0o644)
        with open(cached, "r+b") as file:
            file.write(b"rot")

    damage()
    assert "repaired 1 damaged stripe" in cluster.run("verify", "set").stdout
    assert tree_digests(cluster.path("set", "--direct")) == digests(files)

    damage()
    store.delete("set/00000.bin")
    assert cluster.json("verify", "set", expect=6)["ok"] is False


def test_staging_that_fails_exits_1_and_names_the_object(make_cluster, store):
    cluster = make_cluster(store=store)
    cluster.run("add", "set", store.put_all("set/", random_files(2, KIB)))
    store.put("set/00001.bin", b"replaced")

    result = cluster.run("pin", "set", expect=None)

    assert (result.returncode, result.stdout) == (1, "")
    assert "00001.bin" in result.stderr and "refresh" in result.stderr
    cluster.run("wait", "set", expect=1)
    assert "00001.bin" in cluster.run("show", "set").stdout
    assert cluster.json("shards", "set", "--good") == [f"{cluster.mount}/set@1/00000.bin"]
    cluster.run("refresh", "set")
    cluster.run("wait", "set")
    assert cluster.show("set")["state"] == "ready"


@pytest.mark.parametrize("uid", [None, NOBODY], ids=["caller", "nobody"])
def test_direct_links_need_a_pin_and_read_with_every_daemon_down(make_cluster, store, uid):
    files = {"a/b/deep.bin": b"deep", "empty": b"", "twin": b"deep", **random_files(1, 9 * MIB)}
    cluster = make_cluster(store=store, uid=uid)
    cluster.run("add", "set", store.put_all("set/", files))
    assert "shardstage pin set" in cluster.run("path", "set", "--direct", expect=1).stderr

    cluster.run("pin", "set", "--no-wait")
    folder = cluster.path("set", "--direct")
    cluster.down()

    assert tree_digests(folder) == digests(files)
    assert (folder / "00000.bin").resolve().is_relative_to(cluster.cache)
    assert not any(os.stat(folder / name).st_mode & 0o222 for name in files)
    cluster.up()
    cluster.run("unpin", "set")
    cluster.run("evict", "set")
    assert not folder.exists()
