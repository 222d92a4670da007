"""The checks that every other test leans on can themselves fail."""

import signal
import sys
from xml.etree import ElementTree

import pytest

from bench import chart
from bench.results import Figure, Results, Target
from support import machine, needs
from support.cluster import Cluster
from support.runner import count_cmocka, run_pytest, run_unit_program
from support.sandbox import Sandbox
from support.waiting import wait_until

PASSED = "[ RUN      ] a\n[       OK ] a\n"
FAILED = "[ RUN      ] b\n[  ERROR   ] --- 1 != 2\n[  FAILED  ] b\n"
CLOSING = "[==========] 2 test(s) run.\n[  FAILED  ] 1 test(s), listed below:\n[  FAILED  ] b\n"
SKIPPED = "[ RUN      ] c\n{}[  SKIPPED ] c\n"


@pytest.mark.parametrize(
    ("output", "status", "in_ci", "counts"),
    [
        pytest.param(FAILED + PASSED + CLOSING, 1, False, {"passed": 1, "failed": 1}, id="failure"),
        pytest.param(
            PASSED + "[ RUN      ] b\n", -11, False, {"passed": 1, "failed": 1}, id="crash"
        ),
        pytest.param(PASSED, 23, False, {"passed": 1, "failed": 1}, id="leak at exit"),
        pytest.param("", 0, False, {"failed": 1}, id="no case"),
        pytest.param(SKIPPED.format(""), 0, False, {"skipped": 1}, id="skip"),
        pytest.param(SKIPPED.format(""), 0, True, {"failed": 1}, id="skip in CI"),
        pytest.param(SKIPPED.format(needs.KERNEL_SKIP), 0, True, {"skipped": 1}, id="old kernel"),
    ],
)
def test_no_failure_of_a_unit_program_goes_uncounted(output, status, in_ci, counts):
    assert count_cmocka(output, status, in_ci) == counts


def test_ci_fails_a_skip_unless_the_kernel_is_the_cause(sandbox):
    (sandbox.root / "test_skips.py").write_text(
        "from support import needs\n"
        "def test_program(): needs.program('no-such-program')\n"
        "def test_kernel(): needs.kernel_feature(False, 'something')\n"
    )
    env = {"CI": "true", "PYTHONPATH": machine.REPOSITORY / "tests"}

    result = sandbox.execute(sys.executable, "-m", "pytest", "-p", "conftest", env=env, expect=1)

    assert "1 failed, 1 skipped" in result.stdout


def test_a_daemon_that_dies_unasked_fails_the_test(programs):
    with (
        pytest.raises(AssertionError, match="cache-1 .* died unasked"),
        Cluster(programs) as cluster,
    ):
        cluster.up()
        pid = cluster.pid("cache-1")
        cluster.signal("cache-1", signal.SIGKILL)
        wait_until(lambda: not machine.is_alive(pid), "the node to die")
    assert not cluster.root.exists()


@pytest.mark.parametrize("sanitizers", ["undefined", "address,undefined"])
def test_a_sanitizer_report_fails_the_test_whatever_the_exit_status(programs, sanitizers):
    source = "int main(int argc, char **argv) { return 1 << (argc + 40); }"
    with pytest.raises(AssertionError, match="shift exponent"), Sandbox(programs) as sandbox:
        sandbox.execute("cc", f"-fsanitize={sanitizers}", "-xc", "-", input=source)
        sandbox.execute("./a.out", expect=None)


def test_a_benchmark_target_is_undecided_when_the_spread_crosses_it():
    figure = Figure.ratio([8, 30, 9], [10, 10, 20])

    assert figure == Figure(0.9, 0.45, 3, is_ratio=True)
    verdicts = [Target("", figure, "≥", bound).verdict for bound in (0.45, 0.5, 3, 3.1)]
    assert verdicts == ["met", "undecided", "undecided", "missed"]
    assert Target("", figure, "<", 0.45).verdict == "missed"
    assert Target("", Figure.greatest([1, 1, 600]), "<", 512).verdict == "missed"


def test_the_chart_puts_what_is_better_than_its_target_on_the_right():
    results = Results(dict.fromkeys(chart.SETTINGS, "<&>"))
    results.require("a rate <&>", Figure.ratio([2], [1]), "≥", 1)
    results.require("a time", Figure.ratio([2], [1]), "≤", 1)
    results.require("no ratio", Figure.of([1]), "<", 512)

    svg = ElementTree.fromstring(chart.draw(results.as_json()))

    bars = {rect.get("class"): float(rect.get("x", 0)) for rect in svg.iterfind("{*}rect")}
    assert bars["missed"] < chart.x_of(0) < bars["met"]
    assert "a rate <&>" in svg.itertext() and "no ratio" not in svg.itertext()


def test_failures_of_both_kinds_are_listed_for_the_end_of_ci(scratch, monkeypatch):
    listed, unit, case = scratch / "failures", scratch / "unit", scratch / "test_case.py"
    unit.write_text(f"#!/bin/sh\nprintf %s '{PASSED}{FAILED}'; exit 1\n")
    unit.chmod(0o755)
    case.write_text("def test_good(): pass\ndef test_bad(): assert 3 == 4\n")
    monkeypatch.setenv("SHARDSTAGE_TEST_FAILURES", str(listed))

    assert run_unit_program(str(unit))["failed"] == 1
    assert run_pytest([str(case), "-n0"])["failed"] == 1

    text = listed.read_text()
    assert all(part in text for part in (str(unit), "1 != 2", "test_bad", "3 == 4"))
    assert "test_good" not in text
