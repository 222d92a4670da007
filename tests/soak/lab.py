"""The cluster under test, and the faults that can be done to it."""

import collections
import contextlib
import math
import os
import signal
import time

from support import machine
from support.mounts import small_volume
from support.shards import KIB, MIB
from support.site import Site

from .plan import NODES, VIEW_DAEMONS, VIEWS

DRIVE, VOLUME = "40M", "64M"
RESERVE_PERCENT = 30
SLOW_STORE_BYTES_PER_S = 500_000
SETTINGS = {
    "orchestrator.node_timeout": "2s",
    "orchestrator.rebuild_delay": "1s",
    "orchestrator.output_settle": "300ms",
    "cache.output_reserve": f"{RESERVE_PERCENT}%",
    # The least, so that these pools are full before the levels are compared.
    "cache.memory": "16M",
    "view.memory": "16M",
    "store.default.part_size": "5M",
}
VIEW_SETTINGS = {"n2": {"view.verify": "always"}, "gpu": {"view.node": "none"}}


class Lab(Site):
    """Each node's drive and the catalog have a small file system of their own."""

    def __init__(self):
        super().__init__(None, dict.fromkeys(NODES, DRIVE), settings=SETTINGS)
        self._workers_killed = collections.Counter()
        self._full_until = {}

    def start(self):
        for host in (*NODES, "head"):
            self.volume(host).parent.mkdir(parents=True, exist_ok=True)
            self._services.enter_context(small_volume(self.volume(host), VOLUME))
        self.settings = self.settings | {"orchestrator.state_dir": self.volume("head") / "catalog"}
        super().start()
        for host in VIEWS:
            self._restart(f"fuse-{host}")
        return self

    def volume(self, host):
        return self.dir / "hosts" / host / "disk"

    def drive(self, host, index=0):
        return self.volume(host) / f"nvme{index}"

    def mounted(self, host):
        return self.dir / "hosts" / host / "mnt"

    def spool(self, host):
        return self.dir / "hosts" / host / "view/spool"

    def crashes(self):
        """A supervisor hides its worker's crash or hang from jobs, but not from its log."""
        self._note_crashes()
        replaced = [
            f"{view} replaced its worker unasked"
            for view in VIEW_DAEMONS
            if self.log(view).count("replacing the worker") > self._workers_killed[view]
        ]
        return self._crashes + replaced

    def processes(self):
        """{name: pid} of the daemons, with each view's worker and its supervisor."""
        supervisors = {f"{view}'s supervisor": self.supervisor(view) for view in VIEW_DAEMONS}
        return self.pids() | {name: pid for name, pid in supervisors.items() if pid}

    def fault(self, kind, target):
        """It lasts for the length of a `with`."""
        return contextlib.contextmanager(getattr(self, f"_{kind}"))(target)

    def _restart(self, daemon):
        program, _, host = daemon.partition("-")
        if program == "fuse":
            self.start_view(host, VIEW_SETTINGS.get(host))
        else:
            self._start_with_room(daemon, program, host or "head")

    def _start_with_room(self, daemon, program, host):
        """It may refuse to start on a full disk, and is then tried again, as by systemd."""
        while True:
            began = time.monotonic()
            try:
                return self.start_daemon(daemon, program, host)
            except AssertionError:
                if self._full_until.get(host, 0) < began:
                    raise
            time.sleep(0.3)

    def _kill(self, daemon):
        self.kill(daemon)
        yield
        self._restart(daemon)

    def _kill_worker(self, view):
        self._workers_killed[view] += 1
        self.replace_worker(view)
        yield

    _kill_view = _kill  # with its supervisor

    def _freeze(self, daemon):
        with self.frozen(daemon):
            yield

    def _cut(self, host, *networks):
        with self.network[host].cut_off(*networks):
            yield

    def _cut_data(self, host):
        return self._cut(host, "data")

    def _cut_control(self, host):
        return self._cut(host, "control")

    def _stop_store(self, _):
        with self.bucket.switched_off():
            yield

    def _freeze_store(self, _):
        machine.send_signal(self.server.pid, signal.SIGSTOP)
        yield
        machine.send_signal(self.server.pid, signal.SIGCONT)

    def _slow_store(self, host):
        self.network[host].shape(SLOW_STORE_BYTES_PER_S, "control")
        yield
        self.network[host].unshape("control")

    def _fill(self, disk):
        host = disk.removeprefix("disk-")
        filler = self.volume(host) / "filler"
        self._full_until[host] = math.inf
        with open(filler, "wb") as file:
            for step in (MIB, 4 * KIB):
                with contextlib.suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), filler.stat().st_size, step)
        yield
        filler.unlink()
        self._full_until[host] = time.monotonic()
