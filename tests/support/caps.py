"""A cap on the memory of the programs under test."""

import re
import resource
from pathlib import Path

from . import machine


def is_sanitized():
    """A sanitizer reserves terabytes and keeps freed memory back, so no cap means anything."""
    return bool(re.search(rb"lib[at]san\.so", (machine.programs_dir() / "shardstage").read_bytes()))


def capped(more_bytes):
    """Words to put before a command."""
    return [] if is_sanitized() else ["prlimit", f"--data={more_bytes}"]


def cap_growth(pid, more_bytes):
    """From now on, an allocation that would grow the process by more fails."""
    if not is_sanitized():
        status = Path(f"/proc/{pid}/status").read_text()
        limit = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024 + more_bytes
        resource.prlimit(pid, resource.RLIMIT_DATA, (limit, limit))
