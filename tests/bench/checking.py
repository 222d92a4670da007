"""`shardstage check` beside the loader whose failures it foretells."""

import shutil
import time

from support.readers import read_with
from support.sandbox import Sandbox
from support.shards import KIB, MIB, webdataset_shard

from .lab import FILE_COUNT, OURS, PATIENCE_S

LOADER = "webdataset"
SAMPLE_SIZES = {"4 KiB": 4 * KIB, "100 KiB": 100 * KIB, "1 MiB": MIB}
SAMPLES_MAX = 2000  # in a shard: the loader takes minutes over a million


def seconds_of_check(sandbox, paths, samples):
    started = time.perf_counter()
    reports = sandbox.json("check", *paths, timeout=PATIENCE_S)
    seconds = time.perf_counter() - started
    assert sum(report["samples"] for report in reports) == samples
    return seconds


def seconds_of_loader(_, paths, samples):
    """Without the start of Python and its imports, whereas our time is the whole command's."""
    reports = read_with(LOADER, paths)
    assert sum(report["samples"] for report in reports) == samples
    return sum(report["seconds"] for report in reports)


def check(lab):
    """`check` on uncompressed tars, against iterating with webdataset"""
    contenders = {OURS: seconds_of_check, LOADER: seconds_of_loader}
    for label, size in SAMPLE_SIZES.items():
        count = min(lab.options.size // FILE_COUNT // size, SAMPLES_MAX)
        folder = lab.root / "shards"
        folder.mkdir()
        paths = [folder / f"{index:05}.tar" for index in range(FILE_COUNT)]
        for index, path in enumerate(paths):
            path.write_bytes(webdataset_shard(index, count, size))
        measure = f"Samples of {label} in warm tars, 1000/s"
        with Sandbox(lab.programs, parent=lab.root) as sandbox:
            for name in lab.rounds(contenders):
                seconds = contenders[name](sandbox, paths, count * FILE_COUNT)
                lab.results.record(measure, name, count * FILE_COUNT / seconds / 1000)
        ratio = lab.results.ratio(measure, OURS, LOADER)
        lab.results.require(f"`check` ÷ iterating with webdataset, {label} samples", ratio, "≥", 10)
        shutil.rmtree(folder)
