"""What jobs do to files. They run in processes of their own, since a mount may hold them up.

A file's content is a tuple of (label, size) pieces, whose bytes follow from the label.
"""

import contextlib
import mmap
import multiprocessing
import os
import random
import signal
import tempfile

from .record import Broken

CALL_DEADLINE_S = 90
WAYS = ("whole", "pieces", "direct", "mapped")


def bytes_of(content):
    return b"".join(random.Random(label).randbytes(size) for label, size in content)


def size_of(content):
    return sum(size for _, size in content)


def compare(what, got, wanted):
    if got != wanted:
        pairs = enumerate(zip(got, wanted, strict=False))
        first = next((i for i, (a, b) in pairs if a != b), min(len(got), len(wanted)))
        raise Broken(
            f"wrong bytes in {what}: {len(got)} for {len(wanted)}, differing from {first} on: "
            f"{got[first : first + 8].hex()} for {wanted[first : first + 8].hex()}"
        )


@contextlib.contextmanager
def _opened(path, flags):
    fd = os.open(path, flags, 0o644)
    try:
        yield fd
    finally:
        os.close(fd)


def _read_whole(fd, _size):
    return b"".join(iter(lambda: os.read(fd, 1 << 20), b""))


def _read_pieces(fd, size):
    step = size // 7 + 1
    offsets = random.Random(size).sample(range(0, 8 * step, step), 8)
    pieces = {offset: os.pread(fd, step, offset) for offset in offsets}
    return b"".join(pieces[offset] for offset in sorted(pieces))


def _read_direct(fd, _size):
    with mmap.mmap(-1, 1 << 20) as aligned:
        pieces = []
        while not pieces or len(pieces[-1]) == len(aligned):
            pieces.append(aligned[: os.readv(fd, [aligned])])
    return b"".join(pieces)


def _read_mapped(fd, size):
    """The kernel does the copying, so that a failed page gives EFAULT and not SIGBUS."""
    if not size:
        return b""
    with (
        mmap.mmap(fd, 0, prot=mmap.PROT_READ) as pages,
        tempfile.TemporaryFile(buffering=0) as copy,
    ):
        while copy.tell() < len(pages):
            with memoryview(pages)[copy.tell() :] as rest:
                copy.write(rest)
        copy.seek(0)
        return copy.read()


def read(path, content, way, may_be_longer=False):
    """Checks every byte, and leaves none in the page cache to answer the next read."""
    readers = (_read_whole, _read_pieces, _read_direct, _read_mapped)
    with _opened(path, os.O_RDONLY | (os.O_DIRECT if way == "direct" else 0)) as fd:
        got = readers[WAYS.index(way)](fd, os.fstat(fd).st_size)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    wanted = bytes_of(content)
    compare(f"{path} (read {way})", got[: len(wanted)] if may_be_longer else got, wanted)


def write(path, flags, content):
    """Syncs after each piece. Returns how many were synced, and the error that stopped it."""
    synced = 0
    try:
        with _opened(path, os.O_WRONLY | flags) as fd:
            for piece in content:
                data = memoryview(bytes_of([piece]))
                while data:
                    data = data[os.write(fd, data[: 256 << 10]) :]
                os.fsync(fd)
                synced += 1
    except OSError as error:
        return synced, error
    return synced, None


def _serve(pipe):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            try:
                pipe.send((function(*arguments), None))
            except (OSError, Broken) as error:
                pipe.send((None, error))


class Process:
    """process(function, *arguments) calls it there, and returns or raises what it does."""

    def __init__(self, deadline_s=CALL_DEADLINE_S):
        context = multiprocessing.get_context("spawn")
        self._pipe, far = context.Pipe()
        self._deadline_s = deadline_s
        self._child = context.Process(target=_serve, args=(far,), daemon=True)
        self._child.start()
        far.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.kill()
        self._child.join(5)

    def __call__(self, function, *arguments):
        self._pipe.send((function, arguments))
        if not self._pipe.poll(self._deadline_s):
            raise Broken(f"{function.__name__}{arguments} hung for {self._deadline_s} s")
        result, error = self._pipe.recv()
        if error:
            raise error
        return result
