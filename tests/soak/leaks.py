"""What is left when the jobs have ended and everything has been given up."""

import contextlib
import os
import re
from pathlib import Path

from support.waiting import wait_until

from .record import Broken

DATA_FILE = re.compile(r"[0-9a-f]{32}")


def claims(cluster):
    """Leases of jobs and of writers."""
    found = []
    for dataset in cluster.json("ls"):
        shown = cluster.show(dataset["name"])
        found += [f"{shown['name']} is leased to {lease['job']}" for lease in shown["leases"]]
        if shown.get("open_files"):
            found.append(f"{shown['name']} has {shown['open_files']} files open for writing")
    return found


def space(cluster, folders):
    """By the catalog's account, by the files in `folders`, and by deleted ones still held open."""
    fields = ("used_bytes", "reserved_bytes", "unknown_bytes", "unflushed_bytes")
    nodes = cluster.json("nodes")
    found = [f"{node['name']} has {node[f]} {f}" for node in nodes for f in fields if node.get(f)]
    files = [Path(at, name) for top in folders for at, _, names in os.walk(top) for name in names]
    found += [f"{file} is left" for file in files if DATA_FILE.match(file.name)]
    for name, pid in cluster.pids().items():
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                file = link.readlink()
                if DATA_FILE.match(file.name):
                    found.append(f"{name} holds {file} open")
    return found


def wait_for_none(look, what, timeout_s):
    """look() returns what is left."""
    try:
        wait_until(lambda: not look(), what, timeout_s, interval=0.5)
    except AssertionError:
        if left := look():
            raise Broken(f"{what} after {timeout_s} s: {'; '.join(left[:12])}") from None
