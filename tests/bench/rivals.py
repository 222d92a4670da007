"""Other tools that do the same job, each with the settings that its manual advises for it."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import machine
from support.sandbox import Sandbox
from support.waiting import wait_until

from .lab import PATIENCE_S, files_in

RCLONE, S3FS = "rclone mount", "s3fs"
S5CMD_OPTIONS = {
    "s5cmd cp, then sync": [],
    "s5cmd cp -c 16 -p 8, then sync": ["--concurrency=16", "--part-size=8"],
}


@dataclass
class Mounted:
    """Where the files are read, and where their cached bytes lie."""

    folder: Path
    backing: Path


def program(name):
    path = machine.which(name)
    assert path, f"{name} is not on PATH; `make bench` installs it if micromamba is"
    return path


def rclone_command(bucket, point, cache):
    return [
        *(program("rclone"), "mount", f":s3:{bucket.name}", point, "--read-only"),
        *("--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={bucket.server.endpoint}"),
        *("--vfs-cache-mode=full", f"--cache-dir={cache}", "--vfs-cache-max-age=24h"),
        *("--vfs-fast-fingerprint", "--use-server-modtime", "--dir-cache-time=24h"),
        "--attr-timeout=24h",
    ]


def s3fs_command(bucket, point, cache):
    options = f"url={bucket.server.endpoint},use_path_request_style,use_cache={cache}"
    return [program("s3fs"), bucket.name, point, "-f", "-o", f"{options},kernel_cache,ro"]


MOUNT_COMMANDS = {RCLONE: rclone_command, S3FS: s3fs_command}


@contextlib.contextmanager
def mounted(lab, rival):
    """Yields once the rival's disk cache holds every file."""
    with Sandbox(lab.programs, lab.bucket.env, parent=lab.root) as sandbox:
        point, cache = sandbox.root / "mnt", sandbox.root / "cache"
        point.mkdir()
        cache.mkdir()
        # Older releases of s3fs know the keys only by these names.
        server = lab.bucket.server
        keys = {"AWSACCESSKEYID": server.access_key, "AWSSECRETACCESSKEY": server.secret_key}
        command = MOUNT_COMMANDS[rival](lab.bucket, point, cache)
        sandbox.spawn(*command, env=keys, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(point.is_mount, f"{rival} to mount")
        assert lab.read("checked", point / "set")["crc"] == lab.read("checked", lab.source)["crc"]
        assert sum(path.stat().st_blocks * 512 for path in files_in(cache)) >= lab.options.size
        yield Mounted(point / "set", cache)


def copy_with_s5cmd(sandbox, bucket, folder, options):
    endpoint = f"--endpoint-url={bucket.server.endpoint}"
    command = [program("s5cmd"), endpoint, "cp", *options, bucket.url("set/*"), f"{folder}/"]
    sandbox.execute(*command, timeout=PATIENCE_S)
    os.sync()
