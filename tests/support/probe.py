"""Runs store-probe: the store clients alone, with no daemon around them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from . import machine


@dataclass
class Outcome:
    sizes: dict  # {path: size}
    skipped: dict  # {key: reason}
    files: dict  # {path: bytes}, if they were read
    message: str


def probe(sandbox, source, read=True, expect=0, env=None, **settings):
    """settings are the keys of a [store] section."""
    folder = Path(tempfile.mkdtemp(dir=sandbox.root))
    lines = ["[store default]", *(f"{key} = {value}" for key, value in settings.items())]
    (folder / "conf").write_text("\n".join(lines) + "\n")
    command = [machine.test_tool("support/store-probe"), folder / "conf", source]
    result = sandbox.execute(*command, *([folder] if read else []), expect=expect, env=env)
    rows = [line.split(" ", 2) for line in result.stdout.splitlines()]
    rows = [(kind, unquote(name, errors="surrogateescape"), rest) for kind, name, rest in rows]
    found = [(name, int(size)) for kind, name, size in rows if kind == "found"]
    files = {
        name: (folder / str(number)).read_bytes() if size else b""
        for number, (name, size) in enumerate(found if read and expect == 0 else [])
    }
    skipped = {name: reason for kind, name, reason in rows if kind == "skipped"}
    return Outcome(dict(found), skipped, files, result.stderr)
