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
FEWEST_SAMPLES = 360  # three minutes; in a shorter life the pools are still filling


def measure(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    kib = sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))
    return {"bytes of memory": kib * 1024, "descriptors": len(os.listdir(f"/proc/{pid}/fd"))}


def floors(samples, what):
    """The least in the second quarter of a life and in the last. Load lifts only the peaks."""
    quarter = len(samples) // 4
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    return [min(sample[what] for sample in part) for part in parts]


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

    def check(self):
        """Judges the longest life of each daemon, and returns a line about each."""
        by_length = sorted(self._lives.items(), key=lambda life: len(life[1]))
        longest = {name: samples for (name, _), samples in by_length}
        lines = []
        for name, samples in sorted(longest.items()):
            if len(samples) < FEWEST_SAMPLES:
                continue
            found = {what: floors(samples, what) for what in SLACK}
            changes = ", ".join(f"{a:,} to {b:,} {what}" for what, (a, b) in found.items())
            lines.append(f"{name}, over {len(samples)} samples: {changes}")
            if any(late - early > SLACK[what] for what, (early, late) in found.items()):
                raise Broken(f"not level: {lines[-1]}")
        return lines
