"""`shardstage index`. Offsets are held to the formats' examples and to Python's tarfile."""

import array
import contextlib
import gzip
import json
import sqlite3
import tarfile

from support.formats import tar_of, tfrecord_of, write_files
from support.shards import tree_digests

BASE = tar_of(["a.jpg", "a.cls", "b.jpg", "b.cls"])
RECORDS = tfrecord_of([b"abc", b"", b"0123456789"])


def pax_tar(*names):
    """As webdataset's own writer makes it, with an extended header before each member."""
    members = [(tarfile.TarInfo(name), name.encode()) for name in names]
    for info, _ in members:
        info.mtime = 1.5
    return tar_of(members, tarfile.PAX_FORMAT)


def index(cluster, name, loader, *options, **expectations):
    return cluster.run("index", name, "--format", loader, "--out", loader, *options, **expectations)


def texts(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_each_loader_gets_its_own_idea_of_the_samples(cluster, store):
    odd = pax_tar("c.JPG", "d/.hidden", "README", "__m__/x.json")
    files = {"0.tar": BASE, "sub/1.x.tar": odd, "empty.tar": tar_of([]), "0_stats.json": b"{}"}
    cluster.run("pin", "set", store.put_all("set/", files))
    folder = cluster.path("set")

    assert "empty.tar is left out" in index(cluster, "set", "dali").stderr
    assert texts(cluster.root / "dali") == {
        "0.idx": "v1.2 2\njpg 512 10 a.jpg cls 1536 10 a.cls\n"
        "jpg 2560 10 b.jpg cls 3584 10 b.cls\n",
        "sub/1.idx": "v1.2 3\nJPG 1536 5 c.JPG\nREADME 5632 6 README\njson 7680 12 __m__/x.json\n",
    }

    report = json.loads(index(cluster, "set", "wids", "--json").stdout)
    assert report.items() >= {"version": 1, "shards": 2, "samples": 5, "left_out": 1}.items()
    assert json.loads((cluster.root / "wids/shardindex.json").read_text()) == {
        "__kind__": "wids-shard-index-v1",
        "wids_version": 1,
        "name": "set",
        "shardlist": [
            {"url": f"{folder}/0.tar", "nsamples": 2, "filesize": len(BASE)},
            {"url": f"{folder}/sub/1.x.tar", "nsamples": 3, "filesize": len(odd)},
        ],
    }

    index(cluster, "set", "energon")
    out, meta = cluster.root / "energon", cluster.root / "energon/.nv-meta"
    assert list(array.array("Q", (out / "0.tar.idx").read_bytes())) == [0, 2048, 4096]
    assert list(array.array("Q", (out / "sub/1.x.tar.idx").read_bytes())) == [0, 2048, 8192]
    assert (out / "sub/1.x.tar").readlink() == folder / "sub/1.x.tar"
    counts = json.loads((meta / ".info.json").read_text())["shard_counts"]
    assert counts == {"0.tar": 2, "sub/1.x.tar": 2}
    assert json.loads((meta / "split.yaml").read_text())["split_parts"]["train"] == list(counts)
    with contextlib.closing(sqlite3.connect(meta / "index.sqlite")) as db:
        samples = db.execute("SELECT * FROM samples WHERE tar_file_id = 1").fetchall()
        parts = db.execute(
            "SELECT tar_file_id, sample_key || '.' || part_name, content_byte_offset,"
            " content_byte_size FROM sample_parts JOIN samples USING (tar_file_id, sample_index)"
        ).fetchall()
    assert sorted(samples) == [(1, "c", 0, 0, 2048), (1, "d/", 1, 2048, 6144)]
    assert len(parts) == 6
    for shard, name, offset, size in parts:
        with tarfile.open(out / list(counts)[shard]) as archive:
            member = archive.getmember(name)
        assert (member.offset_data, member.size) == (offset, size)

    (meta / "split.yaml").write_text("mine")
    index(cluster, "set", "energon")
    assert (meta / "split.yaml").read_text() == "mine"


def test_records_get_dali_indexes_with_names_of_their_own(cluster, store):
    names = [f"d-train.tfrecord-0000{i}-of-00002" for i in range(2)]
    cluster.run("add", "set", store.put_all("set/", dict.fromkeys(names, RECORDS)))
    index(cluster, "set", "dali")
    assert texts(cluster.root / "dali") == {f"{n}.idx": "0 19\n19 16\n35 26\n" for n in names}


def test_a_refusal_names_the_shard_and_leaves_the_folder_as_it_was(cluster, store):
    refusals = [
        ("dali", BASE[:3589], 6, "b.cls at offset 3072"),
        ("dali", gzip.compress(BASE), 2, "gzip"),
        ("dali", tar_of(["t 2.mp3"]), 2, "'t 2.mp3' has white space"),
        ("wids", RECORDS, 2, "TFRecord"),
        ("wids", pax_tar("k" * 100 + ".jpg"), 2, "plain header"),
        ("wids", tar_of(["a.jpg", "b.jpg", "a.jpg"]), 2, "occurs twice"),
        ("energon", tar_of(["b.jpg"]), 2, "the key 'b' occurs twice"),
    ]
    for number, (loader, shard, status, words) in enumerate(refusals):
        name = f"set{number}"
        cluster.run("add", name, store.put_all(f"{name}/", {"0.tar": BASE, "1.tar": shard}))
        kept = write_files(cluster.root / loader, {"0.idx": b"earlier"})
        stderr = index(cluster, name, loader, expect=status).stderr
        assert "1.tar" in stderr and words in stderr
        assert (list(kept[0].parent.iterdir()), kept[0].read_bytes()) == (kept, b"earlier")

    assert "1.tar is left out" in index(cluster, "set0", "energon", "--good").stderr
    with contextlib.closing(sqlite3.connect(cluster.root / "energon/.nv-meta/index.sqlite")) as db:
        assert db.execute("SELECT tar_file_id FROM sample_parts").fetchall() == [(0,)] * 4
    cluster.run("add", "raw", store.put_all("raw/", {"a.jpg": b"x"}))
    assert "no shard" in index(cluster, "raw", "dali", expect=2).stderr
    assert "dali, wids or energon" in index(cluster, "raw", "mds", expect=2).stderr
    assert "--out" in cluster.run("index", "raw", "--format", "dali", expect=2).stderr


def test_energon_never_puts_a_link_in_the_place_of_a_file(cluster, store):
    cluster.run("add", "set", store.put_all("set/", {"0.tar": BASE}))
    (shard,) = write_files(cluster.root / "energon", {"0.tar": b"another file"})
    before = tree_digests(shard.parent)
    assert "0.tar exists" in index(cluster, "set", "energon", expect=2).stderr
    assert tree_digests(shard.parent) == before

    shard.write_bytes(BASE)
    index(cluster, "set", "energon")
    assert not shard.is_symlink() and shard.with_suffix(".tar.idx").exists()
