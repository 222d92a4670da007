"""A scratch folder and a clean environment in which to run the programs under test."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from . import machine

NOBODY = 65534
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
PLUGINS = "lib/shardstage"  # beside the folder of the programs
INHERITED = ("LD_LIBRARY_PATH", "TMPDIR")


def copy_programs(destination, source=None):
    """Another user may be unable to reach the checkout, so tests run copies."""
    source = source or machine.programs_dir()
    shutil.copytree(source, destination)
    copies = [destination]
    if (source.parent / PLUGINS).is_dir():
        copies.append(destination.parent / "lib")
        shutil.copytree(source.parent / PLUGINS, destination.parent / PLUGINS)
    subprocess.run(["chmod", "-R", "a+rX", *copies], check=True)
    return destination


class Sandbox:
    """Nothing of the caller's AWS settings, HOME or configuration reaches a command run here.

    `env` is the environment of every command and may be changed at any time. Unless it is given
    another, its S3 endpoint is a loopback port that refuses connections.
    """

    def __init__(self, programs=None, env=None, uid=None, parent=None):
        self.root = machine.scratch_dir(parent)
        self.programs = programs or copy_programs(self.root / "bin")
        self.uid = uid
        self._closed_port = machine.ReservedPort()
        self._spawned = []
        self._reports = self.root / "sanitizer"
        self._reports.mkdir()
        self._reports.chmod(0o1777)
        self.home = self.root / "home"
        self.home.mkdir()
        if uid is not None:
            for path in (self.root, self.home):
                os.chown(path, uid, uid)
        self.env = self._base_environment() | (env or {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def run(self, *arguments, **options):
        """Runs `shardstage ARGUMENTS...`, with the options of execute()."""
        return self.execute(self.programs / "shardstage", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def show(self, name, **options):
        return self.json("show", name, **options)

    def path(self, *arguments, **options):
        return Path(self.run("path", *arguments, **options).stdout.rstrip("\n"))

    def execute(self, *command, expect=0, timeout=60, input=None, **options):
        """Runs any program and checks its exit status; expect=None takes any.

        Returns a CompletedProcess. The other options are those of spawn().
        """
        process = self.spawn(*command, stdin=subprocess.PIPE, **options)
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            raise AssertionError(f"{shlex.join(process.args)} ran over {timeout} s") from None
        self._spawned.remove(process)
        # Next to ASan, gcc's UBSan ignores log_path.
        assert not SANITIZER_REPORT.search(str(stderr)), stderr
        assert expect is None or process.returncode == expect, (
            f"{shlex.join(process.args)} exited {process.returncode}, not {expect}\n"
            f"{stdout or ''}{stderr or ''}"
        )
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def spawn(self, *command, uid=None, groups=(), env=None, text=True, **options):
        """Starts a program, which close() kills if it still runs, and returns its Popen.

        uid runs it as that user, with the group of the same number and `groups`. env adds
        variables; a value of None removes one.
        """
        uid = self.uid if uid is None else uid
        merged = self.env | (env or {})
        settings = {
            "env": {name: str(value) for name, value in merged.items() if value is not None},
            "cwd": self.root,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        if text:
            settings |= {"encoding": "utf-8", "errors": "surrogateescape"}
        if uid is not None:
            settings |= {"user": uid, "group": uid, "extra_groups": list(groups)}
        process = subprocess.Popen([str(word) for word in command], **(settings | options))
        self._spawned.append(process)
        return process

    def log_files(self):
        return []

    def logs(self):
        """The end of each daemon's log."""
        tails = ((p, p.read_text(errors="replace").splitlines()[-40:]) for p in self.log_files())
        return "\n".join("\n".join([f"==> {path.name} <==", *lines]) for path, lines in tails)

    def shut_down(self):
        """Stops the daemons, and returns what went wrong with them."""
        return []

    def close(self):
        """Stops and removes everything. Fails if a daemon crashed or a sanitizer spoke."""
        try:
            faults = self.shut_down() + self._sanitizer_reports()
            assert not faults, "\n".join([*faults, self.logs()])
        finally:
            self._kill_spawned()
            self._closed_port.close()
            machine.remove_scratch(self.root)

    def _kill_spawned(self):
        for process in self._spawned:
            process.kill()
        for process in self._spawned:
            process.wait(30)

    def _sanitizer_reports(self):
        files = [*self._reports.iterdir(), *self.log_files()]
        texts = (path.read_text(errors="replace") for path in files)
        matches = filter(None, map(SANITIZER_REPORT.search, texts))
        return [match.string[max(0, match.start() - 200) :][:8000] for match in matches]

    def _base_environment(self):
        # The exit status is none that the product uses, so a report can't pass for a refusal.
        sanitizer = f"log_path={self._reports}/report:exitcode=99"
        return {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "PATH": f"{self.programs}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(self.home),
            "LC_ALL": "C.UTF-8",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._closed_port.number}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ASAN_OPTIONS": f"{sanitizer}:handle_abort=1",
            "UBSAN_OPTIONS": f"{sanitizer}:print_stacktrace=1",
            "TSAN_OPTIONS": sanitizer,
        }
