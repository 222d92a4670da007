"""Making outputs, and comparing what they hold with a folder or a store."""

import contextlib
import errno
import hashlib
import itertools
import os
import stat

# Uploads start soon after a close, so that tests meet them.
SETTINGS = {"orchestrator.output_settle": "100ms"}

_numbers = itertools.count(1)


class Output:
    """A new output on an empty prefix of store, unless `files` fills that first."""

    def __init__(self, cluster, store, *options, files=None, **run):
        self.cluster, self.store = cluster, store
        self.name = f"run{next(_numbers)}"
        self.prefix = f"runs/{self.name}/"
        source = store.put_all(self.prefix, files or {})
        cluster.run("add", self.name, source, "--output", *options, **run)
        self.folder = cluster.mount / self.name

    def on(self, host):
        """The folder on a host of a Site."""
        return self.cluster.dir / "hosts" / host / "mnt" / self.name

    def show(self):
        return self.cluster.show(self.name)

    def stored(self):
        """{path: bytes} of the objects under the prefix."""
        keys = self.store.keys(self.prefix)
        return {key.removeprefix(self.prefix): self.store.get(key) for key in keys}

    def flushed(self):
        self.cluster.run("flush", self.name, "--timeout", "50s")
        return self.stored()


def digest(data):
    return f"{len(data)} bytes, {hashlib.sha256(data).hexdigest()[:16]}"


def describe(path, times=False):
    status = path.lstat()
    facts = [stat.filemode(status.st_mode), status.st_uid, status.st_gid]
    if path.is_symlink():
        facts.append(os.readlink(path))
    elif path.is_file():
        facts += [status.st_nlink, status.st_size, digest(path.read_bytes())]
    return (*facts, status.st_mtime_ns) if times else tuple(facts)


def tree(folder, times=False):
    """{path: its type, mode, owner and content} of all that is below folder."""
    return {str(path.relative_to(folder)): describe(path, times) for path in folder.rglob("*")}


def contents(folder):
    """{path: bytes} of the regular files below folder."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def errno_of(action, *arguments):
    """The name of the error, or None."""
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


@contextlib.contextmanager
def opened(path, flags=os.O_WRONLY | os.O_CREAT, mode=0o644):
    """A bare descriptor, which may outlive its mount."""
    fd = os.open(path, flags, mode)
    try:
        yield fd
    finally:
        assert errno_of(os.close, fd) in (None, "ENOTCONN", "ECONNABORTED")


def write_synced(path, data):
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
