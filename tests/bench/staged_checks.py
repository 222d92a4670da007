"""What checking shards adds to staging on one node."""

import os

from support.formats import tfrecord_of
from support.shards import KIB, MIB, random_bytes, webdataset_shard
from support.waiting import seconds_of

from .lab import FILE_COUNT, PATIENCE_S

SAMPLE_SIZE = 110 * KIB  # as a JPEG of ImageNet
CHECKED, RAW = "checked", "--format raw"
OPTIONS = {CHECKED: (), RAW: ("--format", "raw")}


def tar(samples):
    return webdataset_shard(0, samples, SAMPLE_SIZE)


def tfrecord(samples):
    return tfrecord_of([random_bytes(SAMPLE_SIZE)]) * samples


def time_pin(lab, source, options, samples):
    def pin():
        dataset = cluster.json("pin", "set", source, *options, timeout=PATIENCE_S)
        assert (dataset["state"], dataset["samples"]) == ("ready", None if options else samples)

    with lab.cluster() as cluster:
        os.sync()
        return seconds_of(pin)


def compare(lab, kind, make_shard):
    samples = lab.options.size // FILE_COUNT // SAMPLE_SIZE
    shard = make_shard(samples)
    files = {f"{index:05}": shard for index in range(FILE_COUNT)}
    source = lab.bucket.put_all(f"{kind}/", files)
    measure = f"Staging {kind} shards from MinIO, MiB/s"
    for name in lab.rounds(OPTIONS):
        seconds = time_pin(lab, source, OPTIONS[name], samples * FILE_COUNT)
        lab.results.record(measure, name, len(shard) * FILE_COUNT / MIB / seconds)
    for name in files:
        lab.bucket.delete(f"{kind}/{name}")
    slowing = lab.results.ratio(measure, RAW, CHECKED)
    lab.results.require(f"Time to stage {kind} shards, checked ÷ unchecked", slowing, "≤", 1.1)


def verdicts(lab):
    """staging with the shards checked, beside --format raw"""
    compare(lab, "tar", tar)
    compare(lab, "TFRecord", tfrecord)
