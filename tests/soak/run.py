"""One run: jobs and faults side by side, and then the checks of a cluster at rest."""

import contextlib
import threading
import traceback

from . import calls, leaks, plan
from .datasets import CACHE_ONLY, SHAPES, Curator, Library, Reader
from .levels import Levels
from .record import Broken
from .writers import WRITERS, Writer

# Above the 30 s that a lease lasts, and the minute after which an abort is tried again.
SETTLE_S = 75
PROGRESS_EVERY = 100


class Soak(contextlib.ExitStack):
    def __init__(self, lab, record, seed):
        super().__init__()
        self._lab, self._record, self._seed = lab, record, seed
        self._library = Library()
        self._levels = Levels(lab.processes)
        self._readers, self._writers = [], []

    def run(self, count, limit_s):
        """Whatever goes wrong is left in the record."""
        with self._noting_failure():
            actors = [self._levels, *self._hire()]
            jobs = [self._thread(self._keep_at, actor) for actor in actors]
            try:
                self._disturb(plan.faults(self._seed, count), limit_s)
            finally:
                self._record.over.set()
            for job in jobs:
                while job.is_alive() and not self._record.failures:
                    job.join(0.1)
        if not self._record.failures:
            with self._noting_failure():
                self._check_at_rest()

    def _hire(self):
        lab, record, seed = self._lab, self._record, self._seed
        curator = Curator(lab, self._library, record, seed)
        curator.stock()
        for host in plan.VIEWS:
            process = self.enter_context(calls.Process())
            reader = Reader(lab.mounted(host), host, self._library, record, process, seed)
            self._readers.append(reader)
        for host, copies in WRITERS.items():
            name = f"from-{host}"
            lab.run("add", name, lab.bucket.url(f"{name}/"), "--output", "--copies", copies)
            folders = {view: lab.mounted(view) / name for view in plan.VIEWS}
            process = self.enter_context(calls.Process())
            self._writers.append(Writer(folders, host, record, process, seed))
            for folder in folders.values():
                folder.stat()
        return [curator, *self._readers, *self._writers]

    @contextlib.contextmanager
    def _noting_failure(self):
        try:
            yield
        except Broken as broken:
            self._record.fail(str(broken))
        except Exception:
            self._record.fail(traceback.format_exc())

    def _thread(self, function, *arguments):
        guarded = self._noting_failure()(function)
        thread = threading.Thread(target=guarded, args=arguments, daemon=True)
        thread.start()
        return thread

    def _keep_at(self, actor):
        while not self._record.over.wait(actor.pause_s):
            actor.step()

    def _strike(self, fault):
        with self._record.outage(fault), self._lab.fault(fault.kind, fault.target):
            self._record.over.wait(fault.lasts_s)
        self._record.count(f"faults: {fault.kind}")
        self._record.over.wait(plan.REST_S)

    def _disturb(self, faults, limit_s):
        """A target that is slow to come back delays the rest of the plan, and keeps its order."""
        record, latest = self._record, {}
        began = origin = record.now()
        try:
            for fault in faults:
                if fault.target in latest:
                    latest[fault.target].join()
                origin = max(origin, record.now() - fault.at_s)
                if record.over.wait(origin + fault.at_s - record.now()):
                    return
                self._check_daemons()
                if record.now() - began > limit_s:
                    raise Broken(f"only {fault.number - 1} faults fitted in {limit_s:g} s")
                latest[fault.target] = self._thread(self._strike, fault)
                if fault.number % PROGRESS_EVERY == 0:
                    self._say(f"{fault.number} faults")
        except BaseException:
            record.over.set()
            raise
        finally:
            for thread in latest.values():
                thread.join()

    def _check_daemons(self):
        if crashes := self._lab.crashes():
            raise Broken("; ".join(crashes))

    def _check_at_rest(self):
        self._lab.wait_for_nodes("up", *plan.NODES)
        self._record.forgive_nothing()
        checks = {
            "every synced file is on every host and in the store": self._check_outputs,
            "the newest version of every dataset reads": self._check_datasets,
            "no lease is left": self._check_leases,
            "no space is left in use": self._check_space,
            "no link to a node is left open": self._check_links,
        }
        for promise, check in checks.items():
            check()
            self._say(promise)
        self._check_daemons()
        for line in self._levels.check():
            self._say(f"level: {line}")

    def _say(self, text):
        print(f"{self._record.now():5.0f} s  {text}", flush=True)

    def _check_outputs(self):
        for writer in self._writers:
            writer.check_all()
            self._lab.run("flush", writer.name, "--timeout", f"{SETTLE_S}s", timeout=2 * SETTLE_S)
            writer.check_store(self._lab.bucket)

    def _check_datasets(self):
        self._lab.wait_for_state(CACHE_ONLY, "ready", timeout=SETTLE_S)
        self._readers[-1].read_newest()

    def _check_leases(self):
        leaks.wait_for_none(lambda: leaks.claims(self._lab), "leaked leases", SETTLE_S)

    def _check_space(self):
        for writer in self._writers:
            writer.clear()
        for name in SHAPES:
            self._lab.run("unpin", name)
        leaks.wait_for_none(self._space_left, "leaked space", SETTLE_S)

    def _check_links(self):
        leaks.wait_for_none(self._levels.open_links, "leaked links", SETTLE_S)

    def _space_left(self):
        lab = self._lab
        for name in SHAPES:
            lab.run("evict", name)
        folders = [*map(lab.drive, plan.NODES), *map(lab.spool, plan.VIEWS)]
        stored = [left for writer in self._writers for left in writer.left_in(lab.bucket)]
        failed = [d["error"] for node in lab.json("nodes") for d in node["drives"] if d["error"]]
        return [*failed, *leaks.space(lab, folders), *stored]
