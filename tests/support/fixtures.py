"""Makes a fixture for tests/fixtures: the catalog and the cache folder that a short life leaves.

`make fixture` runs it on this build. For formats that are gone, build the last commit that wrote
them and pass its programs with --programs.
"""

import argparse
import contextlib
import os
import re
import signal
import sqlite3
import tarfile
from pathlib import Path

from . import machine
from .cluster import Cluster
from .faulty_s3 import FaultyS3, is_put
from .minio import Minio
from .sandbox import copy_programs
from .shards import KIB, webdataset_shards

FOLDER = machine.REPOSITORY / "tests/fixtures"
BUCKET = "fixture"  # an object's id depends on its URL
EXACT_TIME = "SHARDSTAGE.mtime_ns"  # tarfile rounds times, by which a node tells a changed file
FIRST_WITH_OUTPUTS = 5  # of the catalog's formats

# Changing these means making every fixture again. They repeat, so that they compress.
STRIPED = {"a.bin": b"striped " * (20 * KIB), "folder/b c%.bin": b"b", "empty": b""}
ADDED = {"later.bin": b"in the second version"}
SHARDS = webdataset_shards(2, samples=3, sample_size=16)
UPLOADED = {"step1/model": b"uploaded " * 100}
WAITING = {"step2/model": b"waiting " * 100}


def _user_version(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def formats_in(cluster):
    label = (cluster.cache / "shardstage-drive").read_text()
    formats = {
        "catalog": _user_version(cluster.dir / "state/catalog.db"),
        "drive": int(label.split()[1]),
    }
    journal = cluster.cache / "outputs/journal.db"
    return formats | ({"journal": _user_version(journal)} if journal.exists() else {})


def formats_of(fixture):
    return {kind: int(number) for kind, number in re.findall(r"([a-z]+)(\d+)", fixture.name)}


def _add_datasets(cluster, bucket):
    source = bucket.put_all("striped/", STRIPED)
    cluster.run("add", "striped", source, "--stripe-size", "64K", "--format", "raw")
    cluster.run("pin", "striped@1")
    bucket.put_all("striped/", ADDED)
    cluster.run("refresh", "striped")
    cluster.run("pin", "striped")
    bucket.put_all("shards/", SHARDS)
    listing = cluster.root / "list"
    listing.write_text("".join(bucket.url(f"shards/{name}\n") for name in SHARDS))
    cluster.run("pin", "shards", f"@{listing}", "--layout", "whole")


def _write(folder, files):
    for name, data in files.items():
        (folder / f"{name}.tmp").parent.mkdir()
        (folder / f"{name}.tmp").write_bytes(data)
        (folder / f"{name}.tmp").rename(folder / name)


def _add_output(cluster, bucket, proxy):
    cluster.run("add", "run", bucket.url("run/"), "--output")
    _write(cluster.path("run"), UPLOADED)
    cluster.run("flush", "run")
    proxy.fail(when=is_put)
    _write(cluster.path("run"), WAITING)


def _pack(cluster):
    name = "-".join(f"{kind}{number}" for kind, number in formats_in(cluster).items())
    path = FOLDER / f"{name}.tar.xz"

    def with_exact_time(member):
        member.pax_headers[EXACT_TIME] = str((cluster.dir / member.name).stat().st_mtime_ns)
        return member

    with tarfile.open(path, "w:xz") as archive:
        for folder in ("state", "cache"):
            archive.add(cluster.dir / folder, folder, filter=with_exact_time)
    return path


def unpack(fixture, cluster):
    with tarfile.open(fixture) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(cluster.dir)
        for member in archive:
            os.utime(cluster.dir / member.name, ns=(int(member.pax_headers[EXACT_TIME]),) * 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, help="the folder of another build's programs")
    source = parser.parse_args().programs
    with Minio() as server, FaultyS3(server) as proxy, Cluster(env=proxy.env) as cluster:
        if source:
            cluster.programs = copy_programs(cluster.root / "other/bin", source.resolve())
        bucket = server.new_bucket(BUCKET)
        cluster.up()
        try:
            _add_datasets(cluster, bucket)
            if formats_in(cluster)["catalog"] >= FIRST_WITH_OUTPUTS:
                _add_output(cluster, bucket, proxy)
        finally:
            for daemon in cluster.pids():  # the options of `down` differ between builds
                cluster.kill(daemon, signal.SIGTERM)
        print(_pack(cluster))


if __name__ == "__main__":
    main()
