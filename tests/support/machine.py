"""Processes, ports, mounts and scratch folders of this machine."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from .waiting import wait_until

REPOSITORY = Path(__file__).resolve().parents[2]
SCRATCH_PREFIX = "stg-"


def programs_dir():
    """The programs under test."""
    return Path(os.environ.get("SHARDSTAGE_TEST_BIN", REPOSITORY / "build/bin")).resolve()


def programs_are_sanitized():
    program = programs_dir() / "shardstage"
    return program.exists() and bool(re.search(rb"__(a|t|ub)san_", program.read_bytes()))


def test_tool(name):
    """A program built from tests/, such as "support/store-probe", of the build under test."""
    return programs_dir().parent / "tests" / name


test_tool.__test__ = False


def which(program):
    """Also looks where Debian keeps the administrator's programs."""
    return shutil.which(program, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")


def scratch_dir(parent=None):
    """A folder that every user can enter, with a path short enough for Unix sockets."""
    path = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent)).resolve()
    path.chmod(0o755)
    return path


def hold_namespaces(*options):
    """A process that keeps `unshare`'s new namespaces alive until it is killed, or we end."""
    holder = subprocess.Popen(
        ["unshare", *options, "sh", "-c", "echo ready; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    if not holder.stdout.readline():
        raise OSError(f"cannot create namespaces with {' '.join(options)}")
    return holder


def mounts_under(folder, table="/proc/self/mounts"):
    lines = Path(table).read_text(errors="surrogateescape").splitlines()
    points = [re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), line.split()[1]) for line in lines]
    return [Path(point) for point in points if Path(point).is_relative_to(folder)]


def unmount(point):
    command = ["umount", "-l"] if os.geteuid() == 0 else ["fusermount3", "-uz"]
    subprocess.run([*command, point], capture_output=True, check=False)


def remove_scratch(folder):
    for point in reversed(mounts_under(folder)):
        unmount(point)
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True, check=False)
    shutil.rmtree(folder, ignore_errors=True)


def _stat_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def is_alive(pid):
    """A zombie counts as alive while other threads of it still hold its files."""
    fields = _stat_fields(pid)
    return bool(fields) and (fields[0] != "Z" or int(fields[17]) > 1)


def cpu_seconds(pid):
    fields = _stat_fields(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def busy_cpu_seconds():
    """Of all cores since boot, the kernel's work included."""
    user, nice, system, _, _, irq, softirq = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, irq, softirq))) / os.sysconf("SC_CLK_TCK")


def peak_memory_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def send_signal(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _has_stopped(pid):
    fields = _stat_fields(pid)
    return not fields or fields[0] in "TZ"


@contextlib.contextmanager
def frozen(pid):
    """Waits for the stop: until one thread has taken the signal, the others go on serving."""
    send_signal(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: _has_stopped(pid), f"process {pid} to stop", interval=0.001)
        yield
    finally:
        send_signal(pid, signal.SIGCONT)


def exit_cleanly_on_signals():
    """Lets every `with` unwind, so that an interrupted run leaves no daemon or mount behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


class ReservedPort:
    """A loopback port that refuses connections until a server of ours listens on it.

    It stays bound, so no other program is given it while that server is stopped.
    """

    def __init__(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", 0))
        self.number = self._socket.getsockname()[1]

    def close(self):
        self._socket.close()
