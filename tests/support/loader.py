"""Runs examples/pytorch_loader.py, and works out what it should report."""

import io
import json
import sys
import tarfile
import zlib

from . import machine, needs

EXAMPLE = machine.REPOSITORY / "examples/pytorch_loader.py"


def command(*arguments, script=EXAMPLE):
    needs.module("torch")
    needs.module("webdataset")
    return [sys.executable, script, *arguments]


def epochs(result):
    reports = map(json.loads, result.stdout.splitlines())
    return [{key: report[key] for key in ("samples", "bytes", "checksum")} for report in reports]


def expected_epoch(shards):
    """shards is {name: bytes}."""
    members = {}
    for shard in shards.values():
        with tarfile.open(fileobj=io.BytesIO(shard)) as archive:
            members |= {member.name: archive.extractfile(member).read() for member in archive}
    return {
        "samples": len({name.partition(".")[0] for name in members}),
        "bytes": sum(map(len, members.values())),
        "checksum": sum(map(zlib.crc32, members.values())),
    }
