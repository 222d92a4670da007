"""Runs jobs that check every byte on four nodes and MinIO, under overlapping faults."""

import argparse
import os
import secrets
import shutil
import sys
from pathlib import Path

from support import machine, network

from .lab import Lab
from .record import Record
from .run import Soak


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make soak SOAK=", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="two a second (default 1000)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--limit", type=float, help="seconds for the faults (60, and 1 for each)")
    parser.add_argument("--logs", type=Path, required=True, help="where a failure's logs go")
    arguments = parser.parse_args()
    if arguments.faults < 1:
        parser.error("--faults must be at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0 or not network.available():
        sys.exit('soak: network namespaces need root: run `sudo env PATH="$PATH" make soak`')
    if not machine.which("minio"):
        sys.exit("soak: MinIO is missing: with micromamba on PATH, `make soak` installs it")
    machine.exit_cleanly_on_signals()
    seed, record = arguments.seed, Record()
    print(f"Seed {seed}, {arguments.faults} faults", flush=True)
    with Lab() as lab, Soak(lab.start(), record, seed) as soak:
        soak.run(arguments.faults, arguments.limit or 60 + arguments.faults)
        for what, count in sorted(record.counts.items()):
            print(f"{count:>15,}  {what}")
        if record.failures:
            kept = arguments.logs / f"seed-{seed}"
            shutil.copytree(lab.dir / "log", kept, dirs_exist_ok=True)
            shutil.copytree(lab.volume("head") / "catalog", kept / "catalog", dirs_exist_ok=True)
            print(record.explain(seed))
            print(f"The daemons' logs and the catalog are in {kept}. To repeat these faults:")
            print(f'  make soak SOAK="--seed {seed} --faults {arguments.faults}"', flush=True)
            return 1
    print(f"Passed: seed {seed}, {len(record.outages)} faults, {record.now():.0f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
