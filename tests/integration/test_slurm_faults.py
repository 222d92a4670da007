"""Jobs while something is broken. The fixture fails any test that leaves a node drained."""

import contextlib
import os
import socketserver
import threading

import pytest

from support.slurm import FILES, NODES, PROLOGS
from support.slurm_job import PAUSE, READ
from support.waiting import seconds_of, wait_until

HOOK_BOUND_S = 3


@contextlib.contextmanager
def killed(slurm):
    slurm.kill("orchestrator")
    yield
    slurm.start_orchestrator()


def frozen(slurm):
    return slurm.frozen("orchestrator")


@contextlib.contextmanager
def recorded_calls(slurm):
    """Takes the orchestrator's port, and yields the request lines about jobs that arrive there."""
    calls = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            if b" /v1/jobs" in (line := self.rfile.readline()):
                calls.append(line)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with killed(slurm):
        with slurm.network["head"].entered():
            server = Server((slurm.network["head"].addresses["control"], 7470), Recorder)
        with server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield calls
            finally:
                server.shutdown()


@pytest.mark.parametrize("outage", [killed, frozen])
def test_without_the_orchestrator_jobs_run_with_a_warning_unless_they_ask_to_hold(slurm, outage):
    name = slurm.add("set")
    ask, body = f"dataset={name}", "echo ran anyway"

    with outage(slurm):
        running = [
            slurm.submit(body, ask=ask, by=way) for way in ("comment", "directive", "option")
        ]
        strict = slurm.submit(READ, ask=f"{ask} on-error=hold wait=1s")
        for job in running:
            job.finish()
            assert job.said("ran") and "orchestrator" in "\n".join(job.warnings), job.output
        strict.wait_until_held()
        assert strict.output == ""

    slurm.wait_for_nodes("up", *NODES)
    strict.release()
    strict.finish()
    strict.assert_read(f"{name}@1", FILES)


@pytest.mark.parametrize("outage", [killed, frozen])
def test_without_the_orchestrator_each_hook_returns_in_time(slurm, outage):
    ask = f"dataset={slurm.add('set')}"
    job = slurm.submit("true", "--hold", ask=ask, by="comment")

    with outage(slurm):
        assert seconds_of(slurm.run_hook, "Prolog", job, "n1", ask) < HOOK_BOUND_S
        assert seconds_of(slurm.run_hook, "Epilog", job, "n1", ask) < HOOK_BOUND_S
        assert seconds_of(slurm.submit, "true", "--hold", ask=ask) < HOOK_BOUND_S


def test_with_prologs_alone_a_strict_job_does_not_run_without_its_data(make_slurm):
    slurm = make_slurm(PROLOGS)
    ask = f"dataset={slurm.add('set')} on-error=hold"

    with killed(slurm):
        job = slurm.submit("echo ran anyway", ask=ask, by="comment")
        job.wait_until_held()

    assert not job.said("ran")


def test_when_the_wait_runs_out_on_error_decides(slurm):
    name = slurm.add("set")

    with slurm.proxy.withheld():
        lenient = slurm.submit(f"echo started now\n{READ}", ask=f"dataset={name} wait=1s")
        strict = slurm.submit(READ, ask=f"dataset={name} wait=1s on-error=hold")
        lenient.wait_to_say("started")
        strict.wait_until_held()

    lenient.finish()
    lenient.assert_read(f"{name}@1", FILES)
    assert lenient.warnings
    assert strict.output == ""


def test_a_running_job_keeps_its_lease_and_version_across_a_crash_of_the_orchestrator(slurm):
    name = slurm.add("set")
    job = slurm.submit(f"{READ}\n{PAUSE}\nsrun bash -c '{READ}'", ask=f"dataset={name}")
    job.wait_to_say("sum")
    slurm.change(name)

    slurm.kill("orchestrator")
    slurm.start_orchestrator()
    slurm.wait_for_polls()

    assert slurm.leases(f"{name}@1") == [job.id]
    job.proceed()
    job.finish()
    job.assert_read(f"{name}@1", FILES, times=2)
    slurm.wait_for_release(f"{name}@1")


def test_a_job_that_names_no_dataset_makes_no_call(slurm):
    name = slurm.add("set")

    with recorded_calls(slurm) as calls:
        job = slurm.submit("srun env", "--nodes=2", "--comment=baseline, no dataset")
        assert "SHARDSTAGE_DATA" not in job.finish() and not job.warnings
        wait_until(lambda: not slurm.queue(), "the epilogs")
        assert calls == []

        slurm.submit("true", ask=f"dataset={name}", by="comment").finish()
        assert calls


def test_a_lost_epilog_leaks_no_lease(slurm):
    name, epilog = slurm.add("set"), slurm.hook("Epilog")
    job = slurm.submit(f"{READ}\n{PAUSE}", "--nodelist=n1", ask=f"dataset={name}", by="comment")
    job.wait_to_say("sum")
    assert slurm.leases(name) == [job.id]

    slurm.mounts["n1"].bind("/bin/true", epilog)
    try:
        job.proceed()
        job.finish()
        slurm.wait_for_release(name)
    finally:
        slurm.mounts["n1"].unmount(epilog)


def test_a_late_or_repeated_epilog_drops_no_live_lease(slurm):
    name = slurm.add("set")
    ask = f"dataset={name}"
    ended = slurm.submit("true", "--nodelist=n1", ask=ask, by="comment")
    live = slurm.submit(f"{READ}\n{PAUSE}", "--nodelist=n1", ask=ask, by="comment")
    ended.finish()
    live.wait_to_say("sum")

    for job in (ended, ended, live, live):
        slurm.run_hook("Epilog", job, "n1", ask)
        assert live.id in slurm.leases(name)
    slurm.wait_for_polls()

    assert slurm.leases(name) == [live.id]
    live.proceed()
    slurm.wait_for_release(name)


def test_a_queue_that_cannot_be_read_is_not_taken_for_an_empty_one(slurm):
    name = slurm.add("set")
    job = slurm.submit(f"{READ}\n{PAUSE}", ask=f"dataset={name}", by="comment")
    job.wait_to_say("sum")

    slurm.reconfigure(more="[slurm]\nsqueue = /bin/false\n")
    try:
        wait_until(lambda: slurm.queue_watch()["error"], "a reading to fail", interval=0.1)
        assert slurm.leases(name) == [job.id]
    finally:
        slurm.reconfigure()

    job.proceed()
    slurm.wait_for_release(name)


def test_a_job_and_the_next_prolog_outlive_a_killed_fuse_daemon(slurm):
    ask = f"dataset={slurm.add('set')}"
    worker = slurm.dir / "run/fuse-n2.pid"
    read = 'sha256sum "$SHARDSTAGE_DATA"/* >/dev/null && echo read all'
    hold = 'cd "$SHARDSTAGE_DATA"; exec 4<"$(ls | head -1)"; echo holding it'
    wait = f'while [ "$(cat {worker})" = {slurm.pid("fuse-n2")} ]; do sleep 0.05; done'
    script = f"{hold}; {wait}; cat <&4 >/dev/null && {read}"

    running = slurm.submit(script, "--nodelist=n2", ask=ask, by="comment")
    wait_until(lambda: running.said("holding"), "the job to open a file")
    slurm.replace_worker("fuse-n2")
    running.finish()
    following = slurm.submit(read, "--nodelist=n2", ask=ask, by="comment")
    following.finish()

    for job in (running, following):
        assert job.said("read") and not job.warnings, job.output


def has_first_file_open(pid):
    """As `cat` has while it reads."""
    try:
        return os.readlink(f"/proc/{pid}/fd/3").endswith(min(FILES))
    except OSError:
        return False


def test_a_job_whose_view_is_killed_mid_read_fails_and_the_next_has_its_data(make_slurm):
    slurm = make_slurm(PROLOGS)
    name = slurm.add("set")
    read = 'echo reading now; cat "$SHARDSTAGE_DATA"/* >/dev/null'
    with slurm.proxy.withheld():
        first = slurm.submit(read, "--nodelist=n2", ask=f"dataset={name} wait=0s", by="comment")
        first.wait_to_say("reading")
        wait_until(
            lambda: any(map(has_first_file_open, slurm.network["n2"].processes())), "the read"
        )
        slurm.kill("fuse-n2")
        try:
            assert "cat: " in first.finish("FAILED")
        finally:
            slurm.start_view("n2")

    second = slurm.submit(READ, "--nodelist=n2", ask=f"dataset={name}", by="comment")
    second.finish()
    second.assert_read(f"{name}@1", FILES)
    assert not second.warnings


def test_a_node_without_its_mount_warns_the_job_and_is_not_drained(slurm):
    ask = f"dataset={slurm.add('set')}"

    slurm.kill("fuse-n2")
    try:
        job = slurm.submit("echo ran anyway", "--nodelist=n2", ask=ask, by="comment")
        job.finish()
    finally:
        slurm.start_view("n2")

    assert job.said("ran") and str(slurm.mount) in "\n".join(job.warnings), job.output
