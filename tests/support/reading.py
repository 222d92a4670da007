"""Readers for tests that cause a fault while a job reads."""

import hashlib
import os
import threading

from .shards import digests, tree_digests
from .waiting import wait_until


def evict_from_page_cache(paths):
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(descriptor)


def dataset_folder(mount, name):
    """A view learns of a new dataset a moment after the command that added it returns."""
    wait_until((mount / name).exists, f"{name} to appear in {mount}")
    return (mount / name).resolve()


def assert_identical(folder, files):
    """Reads past the page cache, so the bytes come from wherever they are now."""
    evict_from_page_cache(folder / name for name in files)
    assert tree_digests(folder) == digests(files)


class InterruptedRead:
    """Reads the start of the first file on entry, and all the rest in finish()."""

    def __init__(self, folder, files):
        self._folder, self._files = folder, files
        self._name = min(files)

    def __enter__(self):
        self._file = open(self._folder / self._name, "rb", buffering=0)
        self._digest = hashlib.sha256(self._file.read(4096))
        return self

    def __exit__(self, *_):
        self._file.close()

    def finish(self):
        self._digest.update(self._file.read())
        assert self._digest.hexdigest() == digests(self._files)[self._name]
        assert tree_digests(self._folder) == digests(self._files)


class Job:
    """Reads and checks the files, epoch after epoch, for the length of a `with` and once more."""

    def __init__(self, folder, files):
        self._folder, self._files = folder, files
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._failure = None

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(60)
        assert not self._thread.is_alive(), "the job is stuck in a read"
        if self._failure:
            raise self._failure
        assert_identical(self._folder, self._files)

    def _run(self):
        try:
            # The pause leaves the daemons some CPU on a small machine.
            while not self._stop.wait(0.05):
                assert_identical(self._folder, self._files)
        except (AssertionError, OSError) as failure:
            self._failure = failure
