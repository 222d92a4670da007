"""A directory service, such as LDAP, that hangs over the names that a test picks."""

import contextlib

from . import machine
from .waiting import wait_until


class SlowDirectory:
    """Give `env` to the cluster's `up`."""

    def __init__(self, cluster):
        self.folder = cluster.root / "directory"
        self.folder.mkdir()
        cluster.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
        library = machine.test_tool("preload/slow-directory.so")
        self.env = {"LD_PRELOAD": library, "SHARDSTAGE_TEST_GATE": self.folder}

    @contextlib.contextmanager
    def hanging(self, *names):
        gates = [self.folder / f"{name}.hangs" for name in names]
        for gate in gates:
            gate.touch()
        try:
            yield
        finally:
            for gate in gates:
                gate.unlink()

    def questions(self, name):
        """How many have hung over that name."""
        return (self.folder / f"{name}.hangs").read_text().count("\n")

    def wait_for_question(self, name):
        wait_until(lambda: self.questions(name), f"a question about {name}")

    def set_group(self, user, gid):
        """One beside the user's real groups, or None."""
        (self.folder / f"{user}.group").write_text("" if gid is None else str(gid))
