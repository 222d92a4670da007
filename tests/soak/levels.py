"""Whether the daemons' memory and descriptors stay level."""

import collections
import contextlib
import os
import re
from pathlib import Path

from support.shards import MIB

from .record import Broken

# How far the floor may rise, since pools of buffers and connections fill slowly.
SLACK = {"bytes of memory": 8 * MIB, "descriptors": 12}
CONTROL_PORT, DATA_PORT = 7470, 7471
# These stay open for some seconds after use, so their least number under load depends on whether
# there was a lull. They are left out of the level, and none may remain at rest.
LINKS = f"tcp to {DATA_PORT}"
FEWEST_SAMPLES = 360  # three minutes; in a shorter life the pools are still filling


def descriptors(pid):
    """A count for each kind: TCP sockets by their port, files, pipes and so on."""
    ports = {}
    for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]:
        _, own, other, *rest = line.split()
        own, other = (int(address.rpartition(":")[2], 16) for address in (own, other))
        served = own in (CONTROL_PORT, DATA_PORT)
        ports[f"socket:[{rest[6]}]"] = f"tcp on {own}" if served else f"tcp to {other}"
    kinds = collections.Counter()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(link)
            kinds[ports.get(target, "file" if target[0] == "/" else target.partition(":")[0])] += 1
    return kinds


def measure(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    kib = sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))
    kinds = descriptors(pid)
    del kinds[LINKS]
    return {"bytes of memory": kib * 1024, "descriptors": kinds.total(), "kinds": kinds}


def floors(samples, what):
    """The least sample of a life's second quarter, and of its last. Load lifts only the peaks."""
    quarter = len(samples) // 4
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    return [min(part, key=lambda sample: sample[what]) for part in parts]


class Levels:
    pause_s = 0.5

    def __init__(self, pids):
        """pids() returns {name: pid}."""
        self._pids = pids
        self._lives = collections.defaultdict(list)

    def step(self):
        for name, pid in self._pids().items():
            with contextlib.suppress(OSError):
                self._lives[name, pid].append(measure(pid))

    def open_links(self):
        counts = {name: descriptors(pid)[LINKS] for name, pid in self._pids().items()}
        return [f"{name} has {count} links to nodes" for name, count in counts.items() if count]

    def check(self):
        """Judges the longest life of each daemon, and returns a line about each."""
        by_length = sorted(self._lives.items(), key=lambda life: len(life[1]))
        longest = {name: samples for (name, _), samples in by_length}
        lines = []
        for name, samples in sorted(longest.items()):
            if len(samples) < FEWEST_SAMPLES:
                continue
            found = {what: [sample[what] for sample in floors(samples, what)] for what in SLACK}
            changes = ", ".join(f"{a:,} to {b:,} {what}" for what, (a, b) in found.items())
            early, late = (sample["kinds"] for sample in floors(samples, "descriptors"))
            more = "".join(
                f", {count} more: {kind}" for kind, count in (late - early).most_common()
            )
            lines.append(f"{name}, over {len(samples)} samples: {changes}{more}")
            if any(late - early > SLACK[what] for what, (early, late) in found.items()):
                raise Broken(f"not level: {lines[-1]}")
        return lines
