"""A copy of the repository in which a test may run make."""

import os
import shutil

from . import machine

MAKE_VARIABLES = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "BUILD")


class Checkout:
    """It takes the objects of the build under test along, with their times, so little compiles."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.dir = sandbox.root / "checkout"
        ignored = shutil.ignore_patterns("build", ".git", "__pycache__")
        shutil.copytree(machine.REPOSITORY, self.dir, ignore=ignored)
        for folder in ("obj", "lib", "bin"):
            shutil.copytree(machine.programs_dir().parent / folder, self.dir / "build" / folder)

    def make(self, *arguments, env=None, **options):
        inherited = {name: None if name in MAKE_VARIABLES else v for name, v in os.environ.items()}
        environment = inherited | self.sandbox.env | {"PATH": os.environ["PATH"]} | (env or {})
        return self.sandbox.execute(
            "make", *arguments, cwd=self.dir, env=environment, timeout=600, **options
        )
