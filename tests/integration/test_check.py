"""`shardstage check`, on files and on datasets."""

import gzip
import json
import os
import subprocess

from support.formats import tar_of, tfrecord_of, write_files
from support.shards import GIB

BASE = tar_of(["a.jpg", "a.cls", "b.jpg", "b.cls"])
RECORDS = tfrecord_of([b"0123456789"] * 3)
INFO = json.dumps({"name": "d", "splits": [{"name": "s", "shardLengths": ["3", "3"]}]}).encode()
MIXED = {
    "cut.tar": BASE[:3589],
    "good.tar": BASE,
    "notes.txt": b"hello",
    "open.tar": BASE[:4096],
    "tfds/d-s.tfrecord-00000-of-00002": gzip.compress(RECORDS),
    "tfds/d-s.tfrecord-00001-of-00002": RECORDS[:52],
    "tfds/dataset_info.json": INFO,
}
VERDICTS = [
    ("webdataset", "none", 1, ["error truncated"]),
    ("webdataset", "none", 2, []),
    ("raw", "none", 0, []),
    ("webdataset", "none", 2, ["warning no-end-marker"]),
    ("tfrecord", "gzip", 3, []),
    ("tfrecord", "none", 2, ["error wrong-count"]),
    ("raw", "none", 0, []),
]


def verdicts(reports):
    def problems(report):
        return [f"{problem['severity']} {problem['kind']}" for problem in report["problems"]]

    return [(r["format"], r["compression"], r["samples"], problems(r)) for r in reports]


def test_files_and_folders_are_checked_with_no_daemon(sandbox):
    paths = write_files(sandbox.root / "data", MIXED)
    os.mkfifo(sandbox.root / "data/pipe")

    reports = sandbox.json("check", *paths, expect=6)

    assert verdicts(reports) == VERDICTS
    assert [report["file"] for report in reports] == list(map(str, paths))
    assert reports[1]["fields"] == {"jpg": 2, "cls": 2}
    assert reports[0]["problems"][0].items() >= {"member": "b.cls", "offset": 3072}.items()
    assert verdicts(sandbox.json("check", "data", expect=6)) == VERDICTS


def test_the_text_names_file_offset_member_and_remedy(sandbox):
    write_files(sandbox.root, {"a\033[2J.tar": BASE[:3589], "good.tar": BASE, "x.txt": b"x"})
    result = sandbox.run("check", "a\033[2J.tar", "good.tar", "x.txt", expect=6)
    assert result.stdout.splitlines() == [
        "a\\x1b[2J.tar: webdataset, 1 sample (jpg, cls)",
        "  error     b.cls at offset 3072: the file is truncated: "
        "it ends after 5 of these 10 bytes",
        "            copy the shard again from where it was made, or write it again",
        "good.tar: webdataset, 2 samples (jpg, cls)",
        "x.txt: raw, not a shard",
        "2 shards with 3 samples, and 1 other file; 1 damaged, 0 with warnings",
    ]
    assert "1 of 2 shards is damaged" in result.stderr


def test_a_warning_fails_only_a_strict_check(sandbox):
    write_files(sandbox.root, MIXED)
    sandbox.run("check", "open.tar")
    sandbox.run("check", "--strict", "good.tar")
    strict = sandbox.json("check", "--strict", "open.tar", expect=6)
    assert verdicts(strict) == [("webdataset", "none", 2, ["error no-end-marker"])]


def test_a_missing_file_is_named_and_the_others_are_still_checked(sandbox):
    write_files(sandbox.root, MIXED)
    result = sandbox.run("check", "--json", "gone.tar", "good.tar", expect=3)
    assert "gone.tar" in result.stderr
    assert [report["file"] for report in json.loads(result.stdout)] == ["good.tar"]
    assert "no file gone.tar" in sandbox.run("check", "gone.tar", expect=3).stderr


def test_broken_counts_are_a_warning_that_names_the_line(sandbox):
    write_files(sandbox.root, {"0.tfrecord": RECORDS, "dataset_info.json": b"{\r\n,"})
    assert "line 2" in sandbox.run("check", "0.tfrecord").stderr


def test_a_pipe_is_checked(sandbox):
    result = sandbox.run("check", "--json", "/dev/stdin", input=BASE[:3589], text=False, expect=6)
    assert verdicts(json.loads(result.stdout)) == VERDICTS[:1]


def test_every_dialect_that_gnu_tar_writes_is_read(sandbox):
    write_files(sandbox.root / "in", {f"{k}.{e}": b"x" * 600 for k in "abc" for e in ("u", "v")})
    names = []
    for dialect in ("v7", "oldgnu", "gnu", "ustar", "pax"):
        names.append(f"{dialect}.tar")
        sandbox.execute("tar", "cf", names[-1], "--sort=name", f"--format={dialect}", "in")
    assert verdicts(sandbox.json("check", *names)) == [("webdataset", "none", 3, [])] * 5


def test_a_huge_member_is_neither_read_nor_held(sandbox):
    header = bytearray(BASE[:512])
    header[124:136] = b"\x80" + (1024 * GIB).to_bytes(11)
    header[148:156] = b" " * 8
    header[148:155] = b"%06o\0" % sum(header)
    with open(sandbox.root / "huge.tar", "wb") as file:
        file.write(header)
        file.seek(1024 * GIB, os.SEEK_CUR)
        file.write(BASE[1024:])
    process = sandbox.spawn(
        sandbox.programs / "shardstage", "check", "--json", "huge.tar", stderr=subprocess.DEVNULL
    )
    output = process.stdout.read()
    with open(f"/proc/{process.pid}/io") as counters:
        assert int(counters.readline().removeprefix("rchar:")) < GIB
    assert verdicts(json.loads(output)) == [("webdataset", "none", 2, [])]


def test_a_dataset_gets_the_same_verdicts_cold_raw_or_staged(cluster, store):
    url = store.put_all("set/", MIXED)
    cluster.run("add", "set", url)
    cold = cluster.json("check", "set", expect=6)
    assert verdicts(cold) == VERDICTS
    assert [report["file"] for report in cold] == list(MIXED)

    cluster.run("pin", "unchecked", url, "--format", "raw")
    assert cluster.json("check", "unchecked", expect=6) == cold

    cluster.run("pin", "set", expect=6)
    cluster.kill("fuse")
    (cluster.root / "set").mkdir()
    assert cluster.json("check", "set", expect=6) == cold
    assert "other" in cluster.run("check", "other", expect=3).stderr
