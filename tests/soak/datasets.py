"""Datasets: a curator who pins, refreshes and evicts them, and readers who check every byte."""

import collections
import contextlib
import http.client
import json
import random
import subprocess
import threading
import time

from support.s3 import S3Error
from support.shards import KIB, MIB
from support.waiting import wait_until

from . import calls
from .lab import RESERVE_PERCENT
from .record import Broken

# name: (files, the largest size, options). Together they do not fit in the cache.
SHAPES = {
    "striped": (10, 5 * MIB, ()),
    "doubled": (8, 4 * MIB, ("--copies", "2")),
    "whole": (12, 3 * MIB, ("--layout", "whole")),
    "mirrored": (6, 2 * MIB, ("--layout", "mirrored")),
    "tiny": (60, 20 * KIB, ()),
    "cache-only": (4, 3 * MIB, ("--copies", "2")),
}
# It stays pinned and its objects are deleted from the store, which otherwise hides a lost stripe.
CACHE_ONLY, CACHE_ONLY_COPIES = "cache-only", 2
CHANGING = tuple(name for name in SHAPES if name != CACHE_ONLY)
NO_SPACE, UNREACHABLE = 5, 7


class Library:
    """What each version must hold, and what the store holds now, as {file: content}."""

    def __init__(self):
        self.stored = {name: {} for name in SHAPES}
        self.versions = {name: {} for name in SHAPES}
        self._readers = collections.Counter()
        self._lock = threading.Lock()

    def publish(self, name, version):
        with self._lock:
            self.versions[name][version] = dict(self.stored[name])

    def retire(self, name):
        """Returns the versions before the last two that nobody is reading, and forgets them."""
        with self._lock:
            idle = [v for v in sorted(self.versions[name])[:-2] if not self._readers[name, v]]
            for version in idle:
                del self.versions[name][version]
        return idle

    @contextlib.contextmanager
    def borrowed(self, name, chance):
        with self._lock:
            version, files = chance.choice(list(self.versions[name].items()))
            self._readers[name, version] += 1
        try:
            yield version, files
        finally:
            with self._lock:
                self._readers[name, version] -= 1


def excuse_for_read(span, host, name, in_store, seen):
    """Why a read had no source, or None. An outage of the store is too short to be one."""
    if span.view_was_killed(host):
        return "the whole view was killed"
    if not seen and span.lost_orchestrator(host):
        return "a new version, and no orchestrator"
    if name == CACHE_ONLY:
        lost = span.nodes_lost_to(host) >= CACHE_ONLY_COPIES
        return "not in the store, and two nodes away" if lost else None
    return None if in_store else "replaced in the store"


def check_reserve(nodes):
    for node in nodes:
        if node["reserved_bytes"] * 100 > node["capacity_bytes"] * (100 - RESERVE_PERCENT):
            raise Broken(f"datasets were given the room of outputs: {node}")


class Reader:
    pause_s = 0.15

    def __init__(self, mount, host, library, record, process, seed):
        self._mount, self._host, self._library = mount, host, library
        self._record, self._process = record, process
        self._chance = random.Random(f"{seed} reader {host}")
        self._seen = set()

    def step(self):
        name = self._chance.choice(list(SHAPES))
        with self._library.borrowed(name, self._chance) as (version, files):
            file = self._chance.choice(list(files))
            self.read(name, version, file, files[file])

    def read(self, name, version, file, content):
        start, path = self._record.now(), self._mount / f"{name}@{version}" / file
        try:
            self._process(calls.read, path, content, self._chance.choice(calls.WAYS))
        except OSError as error:
            in_store = self._library.stored[name].get(file) == content
            span, seen = self._record.since(start), (name, version) in self._seen
            excuse = excuse_for_read(span, self._host, name, in_store, seen)
            if not excuse:
                took = self._record.now() - start
                raise Broken(
                    f"reading {path} failed after {took:.1f} s with a source in reach: {error}"
                ) from None
            self._record.count(f"reads with no source: {excuse}")
        else:
            self._seen.add((name, version))
            self._record.count("files read")
            self._record.count("bytes read", calls.size_of(content))

    def read_newest(self):
        for name, versions in self._library.versions.items():
            for file, content in versions[max(versions)].items():
                self.read(name, max(versions), file, content)


class Curator:
    pause_s = 0.2

    def __init__(self, lab, library, record, seed):
        self._lab, self._library, self._record = lab, library, record
        self._chance = random.Random(f"{seed} curator")

    def stock(self):
        for name, (count, largest, options) in SHAPES.items():
            for index in range(count):
                self._put(name, f"{index:03}.bin", self._chance.randrange(largest))
            source = self._lab.bucket.url(f"{name}/")
            self._lab.run("add", name, source, "--stripe-size", "1M", *options)
            self._library.publish(name, 1)
        self._lab.run("pin", CACHE_ONLY)
        for file in self._library.stored[CACHE_ONLY]:
            self._lab.bucket.delete(f"{CACHE_ONLY}/{file}")

    def step(self):
        actions = [self._pin, self._unpin, self._evict, self._evict, self._stage, self._refresh]
        actions += [self._pin, self._lease, self._rearrange, self._survey]
        self._chance.choice(actions)(self._chance.choice(CHANGING))

    def _command(self, *arguments, also=(), **options):
        result = self._lab.run(*arguments, expect=None, timeout=calls.CALL_DEADLINE_S, **options)
        if result.returncode not in (0, NO_SPACE, UNREACHABLE, *also):
            raise Broken(f"{arguments} exited {result.returncode}: {result.stderr}")
        self._record.count(f"commands: {arguments[0]}" if result.returncode == 0 else "refusals")
        return result

    def _survey(self, _):
        result = self._command("nodes", "--json")
        if result.returncode == 0:
            nodes = json.loads(result.stdout)
            check_reserve(node for node in nodes if node["capacity_bytes"])

    def _pin(self, name):
        self._command("pin", name, "--no-wait", *self._chance.choice([(), ("--partial",)]))

    def _unpin(self, name):
        self._command("unpin", name)

    def _stage(self, name):
        self._command("stage", name, "--no-wait")

    def _evict(self, name):
        self._unpin(name)
        self._command("evict", name)

    def _rearrange(self, name):
        layout = self._chance.choice(["striped", "whole"])
        if name != "mirrored":
            self._command("set", name, "--layout", layout)

    def _lease(self, name):
        """A job that ends by itself, or is killed while it stages or runs."""
        command = (self._lab.programs / "shardstage", "run", name, "--partial", "--")
        job = self._lab.spawn(*command, "sleep", "0.2", host="head", stderr=subprocess.DEVNULL)
        time.sleep(self._chance.uniform(0.05, 0.6))
        job.kill()
        job.wait()
        self._record.count("commands: run")

    def _refresh(self, name):
        """Mostly replaces an object by one of the same size, which only its ETag tells apart."""
        file, content = self._chance.choice(list(self._library.stored[name].items()))
        same = self._chance.random() < 0.7
        size = calls.size_of(content) if same else self._chance.randrange(SHAPES[name][1])
        self._put(name, file, size)

        def refreshed():
            result = self._command("refresh", name, "--no-wait", "--json")
            if result.returncode == NO_SPACE:
                self._unpin(name)
            return result.returncode == 0 and json.loads(result.stdout)["version"]

        self._library.publish(name, wait_until(refreshed, f"a refresh of {name}", 120, 0.3))
        for version in self._library.retire(name):
            # A version that is still pinned or open is refused, and stays to the end.
            self._command("rm", f"{name}@{version}", also=(1,))

    def _put(self, name, file, size):
        content = ((f"{name}/{file} {self._chance.random()}", size),)
        self._library.stored[name][file] = content

        def stored():
            with contextlib.suppress(OSError, S3Error, http.client.HTTPException):
                self._lab.bucket.put(f"{name}/{file}", calls.bytes_of(content))
                return True

        wait_until(stored, "the store to take an object", 120, 0.3)
