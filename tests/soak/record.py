"""What has happened in a run: its faults, its counts, and what went wrong."""

import collections
import contextlib
import math
import threading
import time
from dataclasses import dataclass

from .plan import NODES

# A view probes a failed node four times a second, and TCP resends after a cut with a doubling
# delay. So a peer counts as reachable once it has been back for this long.
RECOVERY_S = 2.0


class Broken(AssertionError):
    """A promise of the product."""


@dataclass
class Outage:
    number: int
    kind: str
    target: str
    start: float
    end: float = math.inf


@dataclass(frozen=True)
class Span:
    """The faults that were in force at some time during one call, as (kind, target)."""

    faults: frozenset

    def has(self, kinds, *targets):
        return any((kind, target) in self.faults for kind in kinds.split() for target in targets)

    def view_was_killed(self, host):
        return self.has("kill_view", f"fuse-{host}")

    def a_disk_was_full(self):
        return any(kind == "fill" for kind, _ in self.faults)

    def lost_orchestrator(self, host):
        return (
            self.has("kill freeze", "orchestrator")
            or self.has("cut cut_control", host, "head")
            or self.has("freeze", f"fuse-{host}")
        )

    def nodes_lost_to(self, host):
        def lost(node):
            parted = node != host and self.has("cut cut_data", host, node)
            return parted or self.has("kill freeze", f"cache-{node}")

        return sum(map(lost, NODES))


class Record:
    """Any thread may use it."""

    def __init__(self):
        self.began = time.monotonic()
        self.outages, self.failures = [], []
        self.counts = collections.Counter()
        self.over = threading.Event()
        self._lock = threading.Lock()

    def now(self):
        return time.monotonic() - self.began

    def count(self, what, amount=1):
        with self._lock:
            self.counts[what] += amount

    def fail(self, message):
        self.failures.append((self.now(), message))
        self.over.set()

    @contextlib.contextmanager
    def outage(self, fault):
        outage = Outage(fault.number, fault.kind, fault.target, self.now())
        self.outages.append(outage)
        try:
            yield
        finally:
            outage.end = self.now()

    def forgive_nothing(self):
        """Waits until no fault is recent enough to excuse an error."""
        time.sleep(max(0, max(each.end for each in self.outages) + RECOVERY_S - self.now()))

    def since(self, start):
        recent = (each for each in list(self.outages) if each.end + RECOVERY_S > start)
        return Span(frozenset((each.kind, each.target) for each in recent))

    def clock(self, moment):
        """As the daemons' logs show the time."""
        wall = time.time() - self.now() + moment
        return time.strftime("%H:%M:%S", time.gmtime(wall)) + f"{wall % 1:.3f}"[1:]

    def explain(self, seed, last=25):
        """The failures, and the faults that led up to the first."""
        before = [each for each in self.outages if each.start <= self.failures[0][0]][-last:]
        return "\n".join(
            [
                f"FAILED with seed {seed}. The last faults (UTC):",
                *(
                    f"  {each.number:4}  {self.clock(each.start)}  {each.end - each.start:4.1f} s"
                    f"  {each.kind} {each.target}"
                    for each in before
                ),
                *(f"{self.clock(moment)}  {message}" for moment, message in self.failures),
            ]
        )
