"""The Lua scripts of `slurm setup`, called by lua5.1 as each release of Slurm would call them."""

import os
import shutil
from pathlib import Path

import pytest

from support import needs
from support.sandbox import NOBODY
from support.shards import KIB, random_files
from support.waiting import wait_until

# Takes a script, a function and its arguments, of which those in braces are Lua tables.
SLURM = """
local function log(format, ...) io.stderr:write(format:format(...), "\\n") end
slurm = { SUCCESS = 0, ERROR = -1, log_error = log, log_user = log }
dofile(arg[1])
local arguments = {}
for i = 3, #arg do
    arguments[i - 2] = arg[i]:find("^{") and loadstring("return " .. arg[i])() or arg[i]
end
local status, text = _G[arg[2]](unpack(arguments))
io.write(status, " ", text or type(arguments[1]) == "table" and arguments[1].burst_buffer or "")
"""
RELEASES = ["22.05.8", "23.02.7", "24.05.0", "26.05.1"]
SUCCESS, BUSY = (0, ""), (0, "BUSY")
STRANGER = NOBODY - 1


class Controller:
    def __init__(self, cluster, store, release):
        self.cluster, self.store, self.release = cluster, store, release
        self.etc = cluster.root / "etc"
        self.etc.mkdir()
        (cluster.root / "slurm.lua").write_text(SLURM)
        cluster.run("slurm", "setup", self.etc)

    def add(self, name, *options):
        source = self.store.put_all(f"{name}/", random_files(2, 64 * KIB, seed=name))
        self.cluster.run("add", name, source, *(options or ["--public"]))

    def lua(self, script, function, *arguments):
        bare = {"SHARDSTAGE_CONFIG": None, "HOME": None, "PATH": "/nonexistent"}
        command = [needs.program("lua5.1"), "slurm.lua", self.etc / script, function, *arguments]
        status, _, text = self.cluster.execute(*command, env=bare).stdout.partition(" ")
        return int(status), text

    def call(self, hook, *arguments):
        return self.lua("burst_buffer.lua", f"slurm_bb_{hook}", *arguments)

    def status(self, *typed, uid=NOBODY):
        return self.call("get_status", *([uid, uid] if self.release >= "23" else []), *typed)[1]


class Job:
    def __init__(self, controller, number, words, uid=NOBODY, array=0):
        self.controller, self.id, self.uid, self.array = controller, number, uid, array
        self.script = controller.cluster.root / f"state/hash.{number % 10}/job.{number}/script"
        self.script.parent.mkdir(parents=True)
        self.script.write_text(f"#!/bin/sh\n#SBATCH -N1\n#STAGE {words}\ntrue\n")

    def call(self, hook):
        ids, info = [self.uid, self.uid], [f"{{array_job_id = {self.array}}}"]
        first, appended = {
            "job_process": ([self.script], ids + info),
            "setup": ([self.id, *ids, "(null)", 0, self.script], info),
            "real_size": ([self.id], ids + info),
            "paths": ([self.id, self.script, self.script.with_name("path")], ids + info),
            "job_teardown": ([self.id, self.script, "false"], ids),
        }.get(hook, ([self.id, self.script], ids + info))
        later = self.controller.release >= "23"
        return self.controller.call(hook, *first, *(appended if later else []))

    def stage_in(self):
        """Returns the first result that is not a success, or the last."""
        for hook in ("setup", "data_in"):
            if (result := self.call(hook)) != SUCCESS:
                return result
        if self.controller.release >= "24.05":
            return wait_until(lambda: (r := self.call("test_data_in")) != BUSY and r, "stage-in")
        return result

    def variables(self):
        self.script.with_name("path").write_text("")
        assert self.call("paths") == SUCCESS
        lines = self.script.with_name("path").read_text().splitlines()
        return dict(line.split("=", 1) for line in lines)


@pytest.fixture
def make_controller(make_cluster, directory_store, scratch):
    def make(release="24.05.0"):
        squeue = scratch / "squeue"
        squeue.write_text(f"#!/bin/sh\necho slurm {release}\n")
        squeue.chmod(0o755)
        settings = {"slurm.squeue": squeue, "slurm.poll": "0s"}
        cluster = make_cluster("--cache", f"{scratch}/cache:8M", settings=settings)
        return Controller(cluster, directory_store, release)

    return make


@pytest.mark.parametrize("release", RELEASES)
def test_a_job_is_staged_given_its_paths_leased_and_released(make_controller, release):
    slurm = make_controller(release)
    cluster = slurm.cluster
    slurm.add("cc3m")
    slurm.add("co-co")
    job = Job(slurm, 7, "dataset=cc3m,co-co")

    assert [slurm.call("pools"), job.call("job_process"), job.stage_in()] == [SUCCESS] * 3
    assert [cluster.show(name)["state"] for name in ("cc3m", "co-co")] == ["ready"] * 2
    slurm.store.put("cc3m/new", b"new")
    cluster.run("refresh", "cc3m")
    with cluster.frozen("orchestrator"):
        assert job.variables() == {
            "SHARDSTAGE_DATA": f"{cluster.mount}/cc3m@1",
            "SHARDSTAGE_DATA_CC3M": f"{cluster.mount}/cc3m@1",
            "SHARDSTAGE_DATA_CO_CO": f"{cluster.mount}/co-co@1",
            "SHARDSTAGE_JOB": f"7 {cluster.mount}",
        }
    assert job.call("pre_run") == SUCCESS
    assert [(x["job"], x["pending"]) for x in cluster.show("co-co")["leases"]] == [("7", False)]
    assert "256.0 KiB of 256.0 KiB" in slurm.status("7")
    assert "nothing to show for job 8" in slurm.status("8")

    for hook in ("real_size", "post_run", "data_out", "test_data_out", "job_teardown"):
        assert job.call(hook) == SUCCESS
    wait_until(lambda: not cluster.show("co-co")["leases"], "the lease to end")


def test_from_24_05_test_data_out_is_busy_until_the_upload_or_its_limit(make_controller):
    needs.fuse()
    slurm = make_controller()
    cluster, store = slurm.cluster, slurm.store
    cluster.run("add", "run", store.put_all("run/", {"old": b""}), "--output")
    job = Job(slurm, 7, "output=run/a", uid=os.geteuid())
    assert job.stage_in() == SUCCESS
    folder = Path(job.variables()["SHARDSTAGE_OUTPUT"])

    with cluster.frozen("cache-1"):
        (folder / "_SUCCESS").symlink_to("model")
        assert [job.call("data_out"), job.call("test_data_out")] == [SUCCESS, BUSY]
        with open(cluster.config, "a") as config:
            config.write("[slurm]\nupload_wait = 1ms\n")
        status, text = job.call("test_data_out")
        assert status == -1 and "run" in text
    cluster.up("--set", "slurm.upload_wait=1h")

    assert wait_until(lambda: (r := job.call("test_data_out")) != BUSY and r) == SUCCESS
    assert store.get("run/a/_SUCCESS") == b"model"


def test_from_24_05_data_in_returns_and_test_data_in_is_busy_until_ready(make_controller):
    slurm = make_controller()
    slurm.add("cc3m")
    job = Job(slurm, 7, "dataset=cc3m")
    with slurm.cluster.frozen("cache-1"):
        assert [job.call(h) for h in ("setup", "data_in", "test_data_in")] == [SUCCESS] * 2 + [BUSY]
        assert "0 B of 128.0 KiB" in slurm.status()
    wait_until(lambda: job.call("test_data_in") == SUCCESS, "test_data_in to succeed")
    assert slurm.cluster.show("cc3m")["state"] == "ready"
    assert "SHARDSTAGE_WARNING" not in job.variables()


@pytest.mark.parametrize("release", ["22.05.8", "24.05.0"])
def test_after_the_wait_a_job_runs_with_a_warning_or_is_held(make_controller, release):
    slurm = make_controller(release)
    slurm.add("cc3m")
    lenient = Job(slurm, 7, "dataset=cc3m wait=100ms")
    strict = Job(slurm, 8, "dataset=cc3m wait=100ms on-error=hold")
    with slurm.cluster.frozen("cache-1"):
        assert lenient.stage_in() == SUCCESS
        status, reason = strict.stage_in()
    assert "0 B of 128.0 KiB" in lenient.variables()["SHARDSTAGE_WARNING"]
    assert status == -1 and "0 B of 128.0 KiB" in reason


@pytest.mark.parametrize("release", ["22.05.8", "23.02.7"])
def test_access_is_checked_as_soon_as_slurm_gives_the_uid(make_controller, release):
    needs.root()
    slurm = make_controller(release)
    slurm.add("secret", "--layout", "striped")
    job = Job(slurm, 7, "dataset=secret")
    assert job.call("job_process")[0] == (0 if release < "23" else -1)
    status, reason = job.call("setup")
    assert status == -1 and "secret" in reason
    assert slurm.cluster.show("secret")["cached_bytes"] == 0


@pytest.mark.parametrize("release", ["22.05.8", "23.02.7"])
def test_bbstat_believes_a_uid_only_when_slurm_gave_it(make_controller, release):
    needs.root()
    slurm = make_controller(release)
    slurm.add("secret", "--layout", "striped")
    slurm.cluster.run("set", "secret", "--owner", "nobody")
    assert Job(slurm, 7, "dataset=secret").stage_in() == SUCCESS
    assert "secret" not in slurm.status(NOBODY, NOBODY, uid=STRANGER)
    assert ("secret@1" in slurm.status()) == (release >= "23")


def test_tasks_of_an_array_share_the_version_of_the_first(make_controller):
    slurm = make_controller()
    slurm.add("cc3m")
    tasks = [Job(slurm, number, "dataset=cc3m", array=7) for number in (8, 7)]
    for task in tasks:
        assert task.stage_in() == SUCCESS
        slurm.store.put(f"cc3m/{task.id}", b"new")
        slurm.cluster.run("refresh", "cc3m")
    assert [task.variables()["SHARDSTAGE_DATA"][-6:] for task in tasks] == ["cc3m@1"] * 2


def test_mistakes_are_rejected_and_a_jobs_text_stays_text(make_controller):
    slurm = make_controller()
    slurm.add("cc3m")
    mistakes = {
        "dataset=cc3n": "did you mean cc3m?",
        "datset=cc3m": "did you mean dataset?",
        "dataset=$(touch${IFS}made)": "not a valid dataset name",
        "dataset=cc3m wait=';touch${IFS}made;'%s": "wait",
    }
    for number, (words, hint) in enumerate(mistakes.items(), 1):
        status, message = Job(slurm, number, words).call("job_process")
        assert status == -1 and hint in message
    assert "no job" in slurm.status("'; touch made; '")
    assert not (slurm.cluster.root / "made").exists()


def test_a_job_whose_setup_met_an_outage_is_staged_by_data_in(make_controller):
    slurm = make_controller("22.05.8")
    slurm.add("cc3m")
    job, unstaged = Job(slurm, 7, "dataset=cc3m"), Job(slurm, 8, "dataset=cc3m")
    strict = Job(slurm, 9, "dataset=cc3m on-error=hold")
    slurm.cluster.kill("orchestrator")

    assert [job.call("job_process"), job.call("setup"), unstaged.stage_in()] == [SUCCESS] * 3
    assert unstaged.variables()["SHARDSTAGE_DATA"] == f"{slurm.cluster.mount}/cc3m"
    assert "cannot reach the orchestrator" in unstaged.variables()["SHARDSTAGE_WARNING"]
    assert [unstaged.call("pre_run"), unstaged.call("job_teardown")] == [SUCCESS] * 2
    assert [strict.call("job_process")[0], strict.call("setup")[0]] == [0, -1]
    assert "cannot reach the orchestrator" in slurm.status()

    slurm.cluster.up()
    assert job.call("data_in") == SUCCESS
    assert slurm.cluster.show("cc3m")["state"] == "ready"
    assert "SHARDSTAGE_WARNING" not in job.variables()


def test_a_hung_orchestrator_is_not_asked_again_for_the_next_submission(make_controller):
    slurm = make_controller()
    first, second = Job(slurm, 7, "dataset=unknown"), Job(slurm, 8, "dataset=unknown")
    with slurm.cluster.frozen("orchestrator"):
        assert first.call("job_process") == SUCCESS
    silence = slurm.cluster.root / "state/shardstage.silent"
    assert silence.exists()
    silence.touch()
    assert second.call("job_process") == SUCCESS
    assert second.call("setup")[0] == -1
    assert not silence.exists()
    assert second.call("job_process")[0] == -1


def test_a_hook_that_may_not_act_for_jobs_is_an_outage_and_not_a_refusal(make_controller):
    needs.root()
    slurm = make_controller()
    slurm.add("cc3m")
    job = Job(slurm, 7, "dataset=cc3m")
    shutil.chown(job.script.parent, STRANGER)
    slurm.cluster.uid = STRANGER
    try:
        assert [job.call("job_process"), job.stage_in()] == [SUCCESS] * 2
        assert "slurm.user" in job.script.with_name("shardstage.7").read_text()
    finally:
        slurm.cluster.uid = None


def test_a_program_that_gives_no_verdict_holds_only_the_jobs_that_ask(make_controller):
    slurm = make_controller()
    hooks = slurm.etc / "shardstage-burst-buffer.lua"
    hooks.write_text(hooks.read_text().replace(f"{slurm.cluster.programs}/shardstage", "/bin/true"))
    job, strict = Job(slurm, 7, "dataset=cc3m"), Job(slurm, 8, "dataset=cc3m on-error=hold")
    assert [job.call("job_process"), job.stage_in()] == [SUCCESS] * 2
    assert job.variables()["SHARDSTAGE_WARNING"].startswith("7 nothing was staged: no answer")
    assert [strict.call(hook)[0] for hook in ("data_in", "job_teardown")] == [-1, 0]


def test_the_bridge_turns_the_option_into_a_directive(make_controller):
    slurm = make_controller()

    def submit(entry, more="user_id = 1000"):
        job = f'{{spank_job_env = {{"OTHER=1", "{entry}"}}, {more}}}'
        return slurm.lua("job_submit.lua", "slurm_job_submit", job)

    assert submit("SHARDSTAGE=dataset=a,b@2 wait=1h") == (0, "#STAGE dataset=a,b@2 wait=1h")
    both = submit("SPANK_SHARDSTAGE=dataset=a", 'burst_buffer = "#STAGE dataset=b"')
    assert both == (0, "#STAGE dataset=b\n#STAGE dataset=a")
    assert [submit("NONE=1"), submit("SHARDSTAGE=dataset=a", "user_id = 0")] == [SUCCESS] * 2
    assert submit("SHARDSTAGE=dataset=a\\nfalse") == (-1, "")
    assert slurm.lua("job_submit.lua", "slurm_job_modify") == SUCCESS
