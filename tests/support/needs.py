"""Skips for what a machine may lack.

With CI=true, conftest.py turns every skip into a failure, except one for a kernel feature.
"""

import importlib.util
import os
import platform
import re
import sys
from unittest import mock

import pytest

from . import machine, network
from .servers import ChosenServer

KERNEL_SKIP = "the kernel lacks "
CONDA_REMEDY = "with micromamba on PATH, `make test` installs it"


def kernel_feature(present, name):
    if not present:
        pytest.skip(KERNEL_SKIP + name)


def root():
    if os.geteuid() != 0:
        pytest.skip("needs root: run `sudo make test`")


def program(name, remedy="`make test` installs it"):
    path = machine.which(name)
    if not path:
        pytest.skip(f"needs {name}: {remedy}")
    return path


def minio():
    program("minio", CONDA_REMEDY)


def s3_server():
    program(ChosenServer.program, CONDA_REMEDY)


def module(name):
    """Does not import it: PyTorch takes seconds to load and belongs in a process of its own."""
    if not importlib.util.find_spec(name):
        pytest.skip(f"needs {name}: {CONDA_REMEDY}")


def tensorflow():
    """The Python of the environment that has TensorFlow, Keras, TensorBoard and safetensors."""
    return _tool("tensorflow/bin/python", "TensorFlow")


def litestream():
    """The folder that has the program."""
    return os.path.dirname(_tool("litestream/bin/litestream", "Litestream"))


def s3_client(name):
    """The path of aws, s5cmd or rclone."""
    return _tool(f"clients/bin/{name}", name)


def boto3():
    """Makes it importable. It is pure Python, so the clients' environment can lend it."""
    packages = os.path.dirname(_tool("clients/lib/python3.12/site-packages/boto3", "boto3"))
    if packages not in sys.path:
        sys.path.append(packages)
    with mock.patch.dict(os.environ, BOTO_DISABLE_CRT="true"):  # as `pip install boto3` leaves it
        return importlib.import_module("boto3")


def promtool():
    return _tool("promtool/bin/promtool", "promtool", "`make test` takes it from apt")


def _tool(file, name, remedy=CONDA_REMEDY):
    tools = os.environ.get("SHARDSTAGE_TEST_TOOLS")
    path = os.path.join(tools or machine.programs_dir().parent / "tools", file)
    if not os.path.exists(path):
        pytest.skip(f"needs {name}: {remedy}")
    return path


def fuse():
    kernel_feature(os.access("/dev/fuse", os.R_OK | os.W_OK), "a usable /dev/fuse")


def _release():
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def passthrough():
    fuse()
    kernel_feature(_release() >= (6, 9), "FUSE passthrough (Linux 6.9)")
    root()


def resend():
    kernel_feature(_release() >= (6, 9), "FUSE_NOTIFY_RESEND (Linux 6.9)")


def slurm():
    separate_hosts()
    for name in ("slurmctld", "slurmd", "sbatch"):
        program(name)
    if not (machine.programs_dir().parent / "lib/shardstage").is_dir():
        pytest.skip("needs the SPANK plugin: `make test` installs Slurm's headers and builds it")


def separate_hosts():
    root()
    fuse()
    s3_server()
    program("ip")
    program("munged")
    kernel_feature(network.available(), "network namespaces for this user")
