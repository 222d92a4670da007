"""Seeded random shards, whole and damaged, through `check` and through the real loaders."""

import bz2
import gzip
import lzma
import random
import tarfile
import zlib

from support import loader, machine, needs
from support.formats import tar_of, tfrecord_of, write_files
from support.readers import read_with
from support.shards import random_bytes

FOLDERS = ["", "", "", "d/", "d.v1/", "./", "__m__/", "d/__m__/", "n\n.x/", "p" * 90 + "/"]
KEYS = ["a", "a", "b", "c", "", "._a", "__m__", "t 2", "é", "\udcff", "k" * 60]
EXTENSIONS = [
    ".jpg",
    ".JPG",
    ".cls",
    ".txt",
    ".seg.png",
    ".0.mp3",
    ".",
    "",
    ".É",
    ".é",
    ".ΟΣ",
    ".İ",
]
RARE_EXTENSIONS = [".__bad__", ".__key__", ".__url__", ".x__"]
TYPES = [tarfile.REGTYPE] * 12 + [tarfile.AREGTYPE, tarfile.CONTTYPE, b"Q"]
EMPTY_TYPES = [tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE]
DIALECTS = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
COMPRESSIONS = [
    bytes,
    bytes,
    lambda data: gzip.compress(data, mtime=0),
    bz2.compress,
    lambda data: lzma.compress(data, preset=0),
    lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
]


def odd_member(dice, stem):
    name = stem + dice.choice(RARE_EXTENSIONS if dice.random() < 0.05 else EXTENSIONS)
    info = tarfile.TarInfo(name + "x" * (name[-1:] in "/"))
    info.type = dice.choice(EMPTY_TYPES if dice.random() < 0.1 else TYPES)
    info.mtime = dice.choice([0, 1.5])
    size = 0 if info.type in EMPTY_TYPES else dice.choice([0, 1, 511, 512, 513, 3000])
    return info, dice.randbytes(size)


def odd_tar(dice):
    members = []
    for _ in range(dice.randrange(8)):
        stem = dice.choice(FOLDERS) + dice.choice(KEYS)
        members += [odd_member(dice, stem) for _ in range(dice.randint(1, 3))]
    return dice.choice(COMPRESSIONS)(tar_of(members, dice.choice(DIALECTS)))


def damage(dice, data, block):
    at = dice.randrange(len(data))
    edge = at - at % block
    return dice.choice(
        [
            data[:at],
            data[:edge],
            data[:at] + bytes([data[at] ^ 1 << dice.randrange(8)]) + data[at + 1 :],
            data[:edge] + bytes(block) + data[edge + block :],
            data[:at] + data[at + 1 :],
            data + data,
        ]
    )


def both_reports(sandbox, files, reader, **options):
    paths = write_files(sandbox.root, files)
    ours = sandbox.json("check", *paths, expect=6)
    return list(zip(ours, read_with(reader, paths, **options), strict=True))


def kinds(report, severity):
    return {p["kind"] for p in report["problems"] if p["severity"] == severity}


def test_samples_and_fields_are_those_that_webdataset_gives(sandbox):
    needs.module("webdataset")
    files = {f"{seed}.tar": odd_tar(random.Random(seed)) for seed in range(600)}

    reports = both_reports(sandbox, files, "webdataset")

    for ours, theirs in reports:
        assert (ours["samples"], ours["fields"]) == (theirs["samples"], theirs["fields"]), ours
        assert kinds(ours, "error") == ({"duplicate"} if theirs["error"] else set()), ours
    assert 50 < sum(bool(theirs["error"]) for _, theirs in reports) < 400


def test_whenever_webdataset_fails_or_loses_a_member_check_says_so(sandbox):
    needs.module("webdataset")
    names = [f"{key}.{extension}" for key in "abcd" for extension in ("jpg", "cls")]
    files = {}
    for seed in range(600):
        dice = random.Random(seed)
        members = [(tarfile.TarInfo(name), dice.randbytes(dice.randint(1, 600))) for name in names]
        for info, _ in members:
            info.mtime = 1.5
        whole = tar_of(members, dice.choice(DIALECTS)).rstrip(b"\0")
        whole += bytes(-len(whole) % 512 + 1024)
        compress, edge = dice.choice(COMPRESSIONS[:5]), dice.randrange(0, len(whole), 512)
        split = compress(whole[:edge]) + compress(whole[edge:])
        files[f"{seed}.tar"] = damage(dice, compress(whole), 512) if seed % 6 else split

    silent = 0
    for ours, theirs in both_reports(sandbox, files, "webdataset"):
        if theirs["error"]:
            assert kinds(ours, "error"), ours
        elif theirs["fields"] != {"jpg": 4, "cls": 4}:
            assert ours["problems"], ours
            silent += 1
        if not kinds(ours, "error"):
            assert ours["samples"] == theirs["samples"], ours
    assert silent > 20


def test_whenever_tensorflow_fails_or_loses_a_record_check_says_so(sandbox):
    python = needs.tensorflow()
    files = {}
    for seed in range(200):
        dice = random.Random(seed)
        suffix, compress = dice.choice(
            [("", bytes), (".gz", COMPRESSIONS[2]), (".zlib", zlib.compress)]
        )
        data = compress(tfrecord_of(dice.randbytes(24) for _ in range(5)))
        files[f"{seed}.tfrecord{suffix}"] = damage(dice, data, 40) if seed % 5 else data

    reports = both_reports(sandbox, files, "tensorflow", python=python)

    for (ours, theirs), data in zip(reports, files.values(), strict=True):
        if not kinds(ours, "error"):
            assert (ours["samples"], None) == (theirs["samples"], theirs["error"]), ours
            cut_between_records = len(data) == 40 * ours["samples"]
            assert ours["samples"] in (5, 10) or cut_between_records, ours
    assert not any(ours["problems"] for ours, _ in reports[::5])
    assert sum(bool(kinds(ours, "error")) and not theirs["error"] for ours, theirs in reports) > 10


def test_tensorflow_reads_staged_records_through_the_mount(private_store, make_cluster):
    python = needs.tensorflow()
    needs.fuse()
    records = [random_bytes(3000 + i, i) for i in range(50)]
    shards = {f"train-{i:05}-of-00003": tfrecord_of(records) * 8 for i in range(3)}
    cluster = make_cluster(store=private_store)
    url = private_store.put_all("set/", shards | {"dataset_info.json": b"{}"})
    cluster.run("pin", "set", url, "--stripe-size", "1M")

    with private_store.switched_off():
        example = machine.REPOSITORY / "examples/tensorflow_loader.py"
        result = cluster.run("run", "set", "--", python, example, "--epochs", 2, timeout=180)

    epoch = {
        "samples": 24 * len(records),
        "bytes": 24 * sum(map(len, records)),
        "checksum": 24 * sum(map(zlib.crc32, records)),
    }
    assert loader.epochs(result) == [epoch] * 2
