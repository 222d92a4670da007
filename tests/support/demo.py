"""`make demo`: makes sample shards, stages them, reads them with the store off, and cleans up."""

import argparse
import contextlib
import os
import shlex
import sys

from . import machine, shards
from .cluster import Cluster
from .minio import Minio
from .stores import Directory
from .waiting import seconds_of

SHARD_COUNT = 16
SAMPLE_SIZE = 128 * shards.KIB


def say(text):
    print(f"\n{text}", flush=True)


def show(cluster, *arguments):
    """Runs a command in the reader's sight."""
    print(f"$ shardstage {shlex.join(map(str, arguments))}", flush=True)
    cluster.run(*arguments, stdout=None, stderr=None, timeout=1800)


def open_store(stack):
    if machine.which("minio"):
        server = stack.enter_context(Minio())
        say(f"The store is a real MinIO at {server.endpoint}.")
        return server.new_bucket("data")
    say("The store is a directory: MinIO is not on PATH, and micromamba did not supply it.")
    folder = machine.scratch_dir()
    stack.callback(machine.remove_scratch, folder)
    return Directory(folder / "data")


def make_shards(store, size):
    """Returns their digests and their size."""
    samples = max(1, size // SHARD_COUNT // SAMPLE_SIZE)
    print(f"Making {SHARD_COUNT} WebDataset shards of {samples} samples.", flush=True)
    digests, total = {}, 0
    for index in range(SHARD_COUNT):
        shard = {f"{index:05}.tar": shards.webdataset_shard(index, samples, SAMPLE_SIZE)}
        store.put_all("sample/", shard)
        digests |= shards.digests(shard)
        total += sum(map(len, shard.values()))
    return digests, total


def read_all(folder):
    buffer = bytearray(shards.MIB)
    for path in sorted(folder.iterdir()):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def ways_to_read(cluster):
    """{description: folder}"""
    views = cluster.json("status")["views"]
    ways = {}
    if views:
        how = "kernel passthrough" if views[0]["passthrough"] else "ordinary FUSE reads"
        ways[f"the mount ({how})"] = cluster.path("sample")
    if not views or not views[0]["passthrough"]:
        ways["`path --direct`"] = cluster.path("sample", "--direct")
    return ways


def demonstrate(stack, size):
    store = open_store(stack)
    digests, total = make_shards(store, size)
    cluster = stack.enter_context(Cluster(env=store.env))
    cluster.env |= {name: os.environ[name] for name in ["TERM"] if name in os.environ}
    say("Start the daemons, and pin the shards onto local disk.")
    # With no S3 to reach, this spares the reader a warning about missing keys.
    no_keys = [] if store.env else ["--set", "store.default.anonymous=yes"]
    show(cluster, "up", "--dir", cluster.dir, *no_keys)
    source = store.url(f"sample/{{00000..{SHARD_COUNT - 1:05}}}.tar")
    seconds = {
        "staging, checksummed and synced": seconds_of(show, cluster, "pin", "sample", source)
    }
    show(cluster, "ls")
    say("Switch the store off, and read the shards as ordinary files.")
    store.switch_off()
    show(cluster, "path", "sample")
    for way, folder in ways_to_read(cluster).items():
        seconds[f"first read through {way}"] = seconds_of(read_all, folder)
        seconds[f"second read through {way}"] = seconds_of(read_all, folder)
        if shards.tree_digests(folder) != digests:
            raise AssertionError(f"the shards in {folder} differ from those in the store")
    say(f"All {SHARD_COUNT} shards ({total / shards.MIB:.0f} MiB) are identical to the source.")
    for step, elapsed in seconds.items():
        print(f"{total / elapsed / shards.MIB:9,.0f} MiB/s  {step}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=shards.parse_size, required=True)
    size = parser.parse_args().size
    machine.exit_cleanly_on_signals()
    try:
        with contextlib.ExitStack() as stack:
            demonstrate(stack, size)
    except AssertionError as error:
        sys.exit(f"The demo failed: {error}")
    say("Stopped the daemons and removed the demo's files.")


if __name__ == "__main__":
    main()
