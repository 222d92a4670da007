"""`make demo`, the first command of the README."""

import pytest

from support import machine, needs
from support.checkout import Checkout

# With no conda environment on it, and no micromamba to make one.
SYSTEM_PATH = "/usr/bin:/bin"


def run_demo(sandbox, **env):
    temporary = sandbox.root / "tmp"
    temporary.mkdir()
    result = Checkout(sandbox).make("demo", "DEMO_SIZE=8M", env={"TMPDIR": temporary, **env})
    assert "shardstage: warning" not in result.stderr
    assert "identical to the source" in result.stdout
    assert "MiB/s  staging" in result.stdout
    assert "MiB/s  second read" in result.stdout
    assert machine.mounts_under(temporary) == []
    assert list(temporary.iterdir()) == []
    return result.stdout


def test_demo_stages_from_minio_prints_the_rates_and_cleans_up(sandbox):
    needs.minio()
    assert "The store is a real MinIO" in run_demo(sandbox)


def test_demo_says_that_it_uses_a_directory_when_minio_is_missing(sandbox):
    if sandbox.execute(
        "which", "minio", "micromamba", env={"PATH": SYSTEM_PATH}, expect=None
    ).stdout:
        pytest.skip("MinIO or micromamba is installed for the whole system")
    assert "The store is a directory" in run_demo(sandbox, PATH=SYSTEM_PATH, TOOLS=None)
