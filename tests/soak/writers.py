"""Outputs: writers who remember every synced file, and check it from every host."""

import contextlib
import errno
import itertools
import os
import random
import time

from support.shards import KIB, MIB

from . import calls
from .record import Broken

# host: copies. n1 and n2 write to their own nodes, and gpu through its spool.
WRITERS = {"n1": 1, "n2": 2, "gpu": 1}
KEPT_FILES = 6
MULTIPART_SHARE, MULTIPART_BYTES = 0.08, 5 * MIB + 1
LATEST = "latest"
RETRY_S, RETRIES = 0.3, 200
PATIENCE_S = 45


def excuse_for_write(span, host, error):
    """Why a change could be refused, or None. It must wait for a daemon that is briefly away."""
    if span.view_was_killed(host):
        return "the whole view was killed"
    if error.errno in (errno.ENOSPC, errno.EIO) and span.a_disk_was_full():
        return "a disk was full"
    if error.errno == errno.EIO and WRITERS[host] > 1 and span.nodes_lost_to(host) >= 3:
        return "no node for a second copy"
    return None


class Writer:
    """The only one who changes its output. `folders` is {host: the output's folder there}."""

    pause_s = 0.2

    def __init__(self, folders, host, record, process, seed):
        self.name = folders[host].name
        self.synced = {}  # file: content
        self.doubtful = set()  # a write failed, so they may exist, and hold more than was synced
        self._folders, self._host, self._record, self._process = folders, host, record, process
        self._chance = random.Random(f"{seed} writer {host}")
        self._numbers = itertools.count()
        self._multipart = [LATEST]

    def step(self):
        while len(self.synced) > KEPT_FILES:
            self.remove(next(file for file in self.synced if file != LATEST))
        sound = [file for file in self.synced if file not in self.doubtful and file != LATEST]
        action = self._chance.choice([self.create, self._replace_latest, None, None])
        if action or not sound:
            (action or self.create)()
        else:
            self._chance.choice([self._append, self._rewrite])(self._chance.choice(sound))
        if self.synced:
            chosen = self._chance.choice(list(self.synced))
            self.check(chosen, self._chance.choice(list(self._folders)))

    def create(self):
        file = f"step-{next(self._numbers)}"
        if self._chance.random() < MULTIPART_SHARE:
            self._multipart.append(file)
            sizes = [MULTIPART_BYTES]
        else:
            sizes = self._sizes(self._chance.choice([8 * KIB, 200 * KIB, MIB]))
        self._write(file, os.O_CREAT | os.O_EXCL, sizes)
        return file

    def remove(self, file):
        self.synced.pop(file, None)
        self._insist(os.unlink, file)

    def check(self, file, host):
        """A close promises at once. After a failed one, the synced bytes may take time to show."""
        deadline = time.monotonic() + (PATIENCE_S if file in self.doubtful else 0)
        while time.monotonic() < deadline:
            with contextlib.suppress(Broken):
                return self._read_back(file, host)
            time.sleep(RETRY_S)
        return self._read_back(file, host)

    def _read_back(self, file, host):
        start, path = self._record.now(), self._folders[host] / file
        way = self._chance.choice(calls.WAYS)
        try:
            self._process(calls.read, path, self.synced[file], way, file in self.doubtful)
        except OSError as error:
            if not self._record.since(start).view_was_killed(host):
                raise Broken(f"the synced file {path} is lost (read {way}): {error}") from None
            self._record.count("reads with no source: the whole view was killed")
        else:
            self._record.count("synced files read back")

    def check_all(self):
        for host, folder in self._folders.items():
            self._check_names(folder, self._process(os.listdir, folder))
            for file in self.synced:
                self.check(file, host)

    def check_store(self, store):
        """After a flush."""
        prefix = f"{self.name}/"
        self._check_names("the store", [key.removeprefix(prefix) for key in store.keys(prefix)])
        for file, content in self.synced.items():
            got, wanted = store.get(prefix + file), calls.bytes_of(content)
            got = got[: len(wanted)] if file in self.doubtful else got
            calls.compare(store.url(prefix + file), got, wanted)

    def clear(self):
        for file in self._process(os.listdir, self._folders[self._host]):
            self.remove(file)

    def left_in(self, store):
        """After clear(), objects and unfinished uploads."""
        keys = [f"{self.name}/{file}" for file in self._multipart]
        return [f"the store has {key}" for key in store.keys(f"{self.name}/")] + [
            f"the store has parts of {key}" for key in keys if store.unfinished(key)
        ]

    def _check_names(self, where, names):
        if lost := set(self.synced) - set(names):
            raise Broken(f"{where} lacks the synced files {sorted(lost)} of {self.name}")
        if extra := set(names) - set(self.synced) - self.doubtful:
            raise Broken(f"{where} has {sorted(extra)}, which {self.name} should not")

    def _append(self, file):
        self._write(file, os.O_APPEND, self._sizes(30 * KIB))

    def _rewrite(self, file):
        del self.synced[file]
        self._write(file, os.O_TRUNC, self._sizes(500 * KIB))

    def _replace_latest(self):
        file = self.create()
        if file not in self.doubtful:
            self._insist(os.rename, file, LATEST)
            self.synced[LATEST] = self.synced.pop(file)

    def _sizes(self, largest):
        return [self._chance.randrange(1, largest) for _ in range(self._chance.randint(1, 3))]

    def _write(self, file, flags, sizes):
        pieces = tuple((f"{self.name} {self._chance.random()}", size) for size in sizes)
        start, path = self._record.now(), self._folders[self._host] / file
        synced, error = self._process(calls.write, path, flags, pieces)
        self._record.count("writes synced", synced)
        if synced:
            self.synced[file] = self.synced.get(file, ()) + pieces[:synced]
        if error:
            self._excuse(start, f"writing {path} (flags {flags:#o}, {synced} synced)", error)
            self.doubtful.add(file)
            if file not in self.synced:
                self._insist(os.unlink, file, maybe_done=True)
            else:
                self.check(file, self._chance.choice(list(self._folders)))

    def _insist(self, change, *files, maybe_done=False):
        """A change that failed may have been made, and then its first file is gone."""
        paths = [self._folders[self._host] / file for file in files]
        for _ in range(RETRIES):
            start = self._record.now()
            try:
                return self._process(change, *paths)
            except OSError as error:
                mounted = not self._record.since(start).view_was_killed(self._host)
                if error.errno == errno.ENOENT and maybe_done and mounted:
                    return None
                self._excuse(start, f"{change.__name__} of {paths[0]}", error)
            maybe_done = True
            time.sleep(RETRY_S)
        raise Broken(f"{change.__name__} of {paths[0]} failed {RETRIES} times")

    def _excuse(self, start, what, error):
        excuse = excuse_for_write(self._record.since(start), self._host, error)
        if not excuse:
            raise Broken(f"{what} failed after {self._record.now() - start:.1f} s: {error}")
        self._record.count(f"changes refused: {excuse}")
