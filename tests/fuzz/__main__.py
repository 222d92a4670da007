"""Runs libFuzzer programs one after another, each for some seconds of its own CPU time."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

INPUT_MAX = 16384  # as in fuzz.h
PROGRESS = re.compile(r"^#\d+\s.*cov: (\d+) ft: \d+ corp: (\d+)", re.MULTILINE)
EXECUTIONS = re.compile(r"stat::number_of_executed_units: (\d+)")
LOG_END_CHARACTERS = 6000


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def record_seeds(recorders, corpora):
    for recorder in recorders:
        environment = os.environ | {"FUZZ_CORPORA": str(corpora)}
        subprocess.run([recorder], env=environment, capture_output=True, check=False)


def run_for(seconds, command, environment, log):
    """libFuzzer's own limit is in wall time, which on a busy machine is no measure of work."""
    used = 0.0
    with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
        while process.poll() is None and (used := cpu_seconds(process.pid)) < seconds:
            time.sleep(0.2)
        process.send_signal(signal.SIGUSR1)
    return process.returncode, used


def fuzz(program, seconds, folder):
    """Returns whether nothing was found."""
    corpus = folder / "corpus" / program.name
    command = [
        program,
        corpus,
        f"-max_len={INPUT_MAX}",
        "-len_control=20",
        "-timeout=120",
        "-print_final_stats=1",
        f"-artifact_prefix={folder}/findings/{program.name}-",
    ]
    environment = os.environ | {"FUZZ_CORPUS": str(corpus), "UBSAN_OPTIONS": "print_stacktrace=1"}
    if program.name == "control":
        # Its orchestrator keeps memory between inputs. Its replay under ASan finds leaks.
        command.append("-detect_leaks=0")
    log_path = folder / f"{program.name}.log"
    with log_path.open("w") as log:
        status, used = run_for(seconds, command, environment, log)
    output = log_path.read_text(errors="replace")
    edges, inputs = (PROGRESS.findall(output) or [("no", "no")])[-1]
    executions = (EXECUTIONS.findall(output) or ["no"])[-1]
    if status != 0:
        print(output[-LOG_END_CHARACTERS:])
    print(
        f"{program.name}: {'FAILED' if status else 'nothing found'} in {used:.0f} CPU seconds, "
        f"{executions} executions, {edges} edges, {inputs} inputs kept",
        flush=True,
    )
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="for corpora, logs and findings")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--recorders", nargs="*", default=[], help="unit tests that save seeds")
    options = parser.parse_args()
    folder = options.folder.resolve()
    for target in Path(__file__).parent.glob("*/*.c"):
        (folder / "corpus" / target.stem).mkdir(parents=True, exist_ok=True)
    (folder / "findings").mkdir(exist_ok=True)
    record_seeds(options.recorders, folder / "corpus")
    clean = [fuzz(program, options.seconds, folder) for program in options.programs]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
