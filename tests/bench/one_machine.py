"""The sections that need only `shardstage up`."""

import contextlib
import os
from statistics import median

from support.shards import MIB
from support.waiting import seconds_of

from . import rivals, streams
from .lab import OURS, PATIENCE_S, evict, mib_per_second
from .rivals import RCLONE, S3FS, S5CMD_OPTIONS, Mounted

COLD_PASSES = 3
COLD = "Staged sequential read, cold, MiB/s"
WARM = "Staged sequential read, warm, MiB/s"
RANDOM = "Staged random 4 KiB reads, warm, 1000/s"
STAGING = "Staging from MinIO, MiB/s"
REMOTE = "Remote sequential read, unshaped, MiB/s"


def pin(lab, cluster):
    dataset = cluster.json("pin", "set", lab.bucket.url("set/"), timeout=PATIENCE_S)
    assert (dataset["state"], dataset["cached_bytes"]) == ("ready", lab.options.size)


def read_cold(lab, place):
    """The median of several passes, after one that is not counted. A hypervisor takes back memory
    that lay free and forgets blocks that lay unread, which can slow the first pass tenfold."""
    rates = []
    for _ in range(1 + COLD_PASSES):
        evict(place.folder, place.backing)
        rates.append(mib_per_second(lab.read("sequential", place.folder)))
    return median(rates[1:])


def read(lab):
    """staged reads, beside the file system, rclone mount and s3fs"""
    results, seconds = lab.results, lab.options.seconds
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(lab.cluster())
        pin(lab, cluster)
        results.setting["passthrough"] = cluster.json("status")["views"][0]["passthrough"]
        places = {
            lab.file_system: Mounted(lab.source, lab.source),
            OURS: Mounted(cluster.path("set"), cluster.cache),
            **{name: stack.enter_context(rivals.mounted(lab, name)) for name in (RCLONE, S3FS)},
        }
        for name in lab.rounds(places):
            folder = places[name].folder
            results.record(COLD, name, read_cold(lab, places[name]))
            results.record(WARM, name, mib_per_second(lab.read("sequential", folder, seconds)))
            report = lab.read("random", folder, seconds)
            results.record(RANDOM, name, report["reads"] / report["seconds"] / 1000)
    for measure, bound in {COLD: 0.9, WARM: 0.9, RANDOM: 0.6}.items():
        what = f"{measure.rpartition(',')[0]} ÷ {lab.file_system}"
        results.require(what, results.ratio(measure, OURS, lab.file_system), "≥", bound)


def stage(lab):
    """staging, beside s5cmd cp followed by sync"""
    for name in lab.rounds([OURS, *S5CMD_OPTIONS]):
        with lab.cluster() as cluster:
            os.sync()
            if name == OURS:
                seconds = seconds_of(pin, lab, cluster)
            else:
                copy = (cluster, lab.bucket, cluster.home, S5CMD_OPTIONS[name])
                seconds = seconds_of(rivals.copy_with_s5cmd, *copy)
                assert sum(p.stat().st_size for p in cluster.home.glob("*.bin")) == lab.options.size
        lab.results.record(STAGING, name, lab.options.size / MIB / seconds)
    best = max(S5CMD_OPTIONS, key=lambda name: median(lab.results.samples[STAGING][name]))
    lab.results.require(f"Staging ÷ {best}", lab.results.ratio(STAGING, OURS, best), "≥", 1)


def remote(lab):
    """reads from 4 nodes over loopback, beside one TCP stream and a warm rclone mount"""
    results = lab.results
    with lab.cluster("--nodes", 4) as cluster, rivals.mounted(lab, RCLONE) as rclone:
        pin(lab, cluster)
        folder = cluster.path("set")
        stream = streams.serve(lab, cluster, "127.0.0.1")
        reno_stream = streams.serve(lab, cluster, "127.0.0.1", reno=True)

        def ours():
            evict(folder)
            return mib_per_second(lab.read("sequential", folder))

        contenders = {
            OURS: ours,
            streams.TCP: lambda: streams.receive(lab, cluster, [stream]),
            streams.RENO: lambda: streams.receive(lab, cluster, [reno_stream]),
            RCLONE: lambda: mib_per_second(lab.read("sequential", rclone.folder)),
        }
        # An unrecorded pass brings every sender's files into memory.
        lab.read("sequential", lab.source)
        ours()
        for name in lab.rounds(contenders):
            results.record(REMOTE, name, contenders[name]())
    for baseline, bound in {streams.TCP: 0.5, streams.RENO: 0.5, RCLONE: 2}.items():
        ratio = results.ratio(REMOTE, OURS, baseline)
        results.require(f"Remote read, unshaped ÷ {baseline}", ratio, "≥", bound)
