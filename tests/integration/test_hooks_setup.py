"""`slurm setup`, and the node's hooks as slurmd would run them. Neither needs Slurm."""

import os
import shutil

import pytest

from support import needs
from support.sandbox import NOBODY
from support.shards import KIB, random_files

BARE = {"PATH": None, "HOME": None, "SHARDSTAGE_CONFIG": None}


@pytest.fixture
def etc(sandbox):
    config = sandbox.root / "shardstage.conf"
    config.write_text(f"[cluster]\nrun_dir = {sandbox.root}/run\n[slurm]\nsqueue = /bin/false\n")
    sandbox.env["SHARDSTAGE_CONFIG"] = config
    (sandbox.root / "etc").mkdir()
    return sandbox.root / "etc"


def settings(etc):
    lines = (etc / "shardstage.slurm.conf").read_text().splitlines()
    return dict(line.split("=") for line in lines if not line.startswith("#"))


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_second_setup_updates_its_own_files_and_no_others(sandbox, etc):
    (etc / "slurm.conf").write_text("SlurmUser=sched\n")
    steps = "\n".join(sandbox.json("slurm", "setup", "etc")["steps"])
    assert f"Include {etc}/shardstage.slurm.conf" in steps
    assert "user = sched" in steps and f"conf = {etc}/slurm.conf" in steps
    assert settings(etc)["Prolog"] == f"{etc}/shardstage-prolog"

    (etc / "slurm.conf").write_text(f"Include {etc}/shardstage.slurm.conf\n")
    (etc / "shardstage-epilog").write_text("#!/bin/sh\n# ours now\n")
    before = contents(etc)
    with open(etc / "shardstage-prolog", "a") as prolog:
        prolog.write("stale\n")
    report = sandbox.json("slurm", "setup", etc)
    assert contents(etc) == before
    assert report["kept"] == [f"{etc}/shardstage-epilog"]
    assert "Include" not in str(report["steps"])


def test_a_sites_own_hooks_stay_and_setup_says_how_to_chain_until_they_do(sandbox, etc):
    own = {
        "slurm.conf": "include more.conf\n#Epilog=/no\nPrologFlags=Serial JobSubmitPlugins=x\n",
        "more.conf": f"prolog = {etc}/prolog.sh\n",
        "prolog.sh": "#!/bin/sh\n",
        "burst_buffer.lua": "-- the site's\n",
        "plugstack.conf": "",
    }
    for name, text in own.items():
        (etc / name).write_text(text)
    steps = sandbox.run("slurm", "setup", etc).stdout
    assert own.items() <= contents(etc).items()
    assert set(settings(etc)) == {"Epilog", "TaskProlog"}
    assert not (etc / "burst_buffer.conf").exists()
    for hint in (f"line: {etc}/shardstage-prolog", "dofile(", "Add Alloc", "line: optional /"):
        assert hint in steps

    (etc / "prolog.sh").write_text(f"#!/bin/sh\n{etc}/shardstage-prolog\n")
    (etc / "burst_buffer.lua").write_text(f'dofile("{etc}/shardstage-burst-buffer.lua")\n')
    steps = sandbox.run("slurm", "setup", etc).stdout
    assert set(settings(etc)) == {"Epilog", "TaskProlog", "BurstBufferType"}
    assert "In your Prolog" not in steps and "dofile(" not in steps
    assert "Add lua to JobSubmitPlugins" in steps


def test_a_folder_that_slurm_cannot_use_is_refused(sandbox, etc):
    (etc / "a b").mkdir()
    for words, hint in {
        ("setup", etc / "absent"): "not a folder",
        ("setup", etc / "a b"): "without spaces",
        ("setup",): "too few",
        ("install", etc): "unknown action",
    }.items():
        assert hint in sandbox.run("slurm", *words, expect=2).stderr
    assert os.listdir(etc) == ["a b"] and not os.listdir(etc / "a b")


def test_check_finds_what_slurm_would_ignore(make_cluster, directory_store):
    cluster = make_cluster()
    cluster.run("add", "cc3m", directory_store.put_all("cc3m/", random_files(2, KIB, seed=1)))
    scripts = {
        "# Stage the data.\n##STAGE dataset=old\n#STAGE dataset=cc3m": (0, "cc3m@1: 2.0 KiB"),
        "#STAEG dataset=cc3m": (2, "job:2: Slurm ignores"),
        "# stage: dataset=cc3m": (2, "job:2: Slurm ignores"),
        "  #STAGE dataset=cc3m": (2, "job:2: Slurm ignores"),
        "set -e\n#STAGE dataset=cc3m": (2, "job:3: Slurm ignores a #STAGE after"),
        "#STAGE dataset=cc3m wiat=1h": (2, "did you mean wait?"),
        "#STAGE dataset=cc3n": (3, "did you mean cc3m?"),
        "true": (2, "no #STAGE line"),
    }
    for lines, (status, hint) in scripts.items():
        (cluster.root / "job").write_text(f"#!/bin/sh\n{lines}\n")
        result = cluster.run("slurm", "check", "job", expect=status)
        assert hint in result.stdout + result.stderr, lines


def test_up_hands_the_callers_slurm_conf_to_its_orchestrator(make_cluster, scratch):
    env = {"SLURM_CONF": scratch / "slurm.conf"}
    cluster = make_cluster(env=env, settings={"slurm.squeue": "/bin/true"})
    cluster.up(env={"SLURM_CONF": None})
    assert f"conf = {scratch}/slurm.conf" in cluster.config.read_text()


class Node:
    """Runs the hooks of job 7, which is nobody's."""

    def __init__(self, box, etc, comment):
        self.box, self.etc = box, etc
        self.job = BARE | {"SLURM_JOB_ID": 7, "SLURMD_NODENAME": "n1"}
        self.root_env = self.job | {"SLURM_JOB_UID": NOBODY, "SLURM_JOB_COMMENT": comment}

    def hook(self, name):
        self.box.execute(self.etc / f"shardstage-{name}", env=self.root_env)

    def task(self, uid=NOBODY, expect=0, **env):
        """Returns what is exported, and what is printed."""
        script = self.etc / "shardstage-task-prolog"
        lines = self.box.execute(script, env=self.job | env, uid=uid, expect=expect).stdout
        orders = [line.split(" ", 1) for line in lines.splitlines()]
        exported = dict(rest.split("=", 1) for order, rest in orders if order == "export")
        return exported, [rest for order, rest in orders if order == "print"]


@pytest.fixture
def make_node(make_cluster, directory_store):
    needs.root()
    needs.fuse()
    cluster = make_cluster(settings={"slurm.poll": "0s"})
    source = directory_store.put_all("cc3m/", random_files(2, 64 * KIB, seed=1))
    cluster.run("pin", "cc3m", source, "--public")
    cluster.run("slurm", "setup", cluster.root)
    return lambda comment: Node(cluster, cluster.root, comment)


def test_the_prolog_leaves_variables_for_the_jobs_user_until_the_epilog(make_node):
    node = make_node("try 3; dataset=cc3m")
    cluster = node.box
    node.hook("prolog")
    assert [lease["job"] for lease in cluster.show("cc3m")["leases"]] == ["7"]
    with cluster.frozen("orchestrator"):
        exported, printed = node.task()
    assert (exported["SHARDSTAGE_DATA"], printed) == (f"{cluster.mount}/cc3m@1", [])
    assert "SHARDSTAGE_DATA" not in node.task(uid=NOBODY - 1)[0]
    in_step = node.task(**exported | {"SHARDSTAGE_DATA": "/data"})[0]
    assert "SHARDSTAGE_DATA" not in in_step

    node.hook("epilog")
    assert node.task() == ({}, [])
    assert cluster.show("cc3m")["leases"] == []


def test_with_the_orchestrator_hung_one_task_warns_and_all_get_the_mounts_version(make_node):
    node = make_node("dataset=cc3m")
    with node.box.frozen("orchestrator"):
        node.hook("prolog")
    exported, printed = node.task()
    assert exported["SHARDSTAGE_DATA"] == f"{node.box.mount}/cc3m@1"
    assert len(printed) == 1 and "did not answer in time" in printed[0]
    assert node.task(**exported, SLURM_STEP_ID=0, SLURM_PROCID=0)[1] == []
    assert node.task(SLURM_STEP_ID=0, SLURM_PROCID=1, SLURM_LOCALID=1)[1] == []
    assert node.task(SHARDSTAGE_STARTED="71 n1")[1] == printed


def test_a_mount_that_hangs_or_is_dead_is_named(make_node):
    node = make_node("dataset=cc3m")
    with node.box.frozen("fuse"):
        node.hook("prolog")
    assert "no answer from the mount" in node.task()[1][0]
    node.box.kill("fuse")
    node.hook("prolog")
    assert "daemon has died" in node.task()[1][0]


def test_hooks_keep_odd_paths_whole_and_succeed_when_the_program_is_gone(sandbox, etc):
    needs.root()
    odd = sandbox.root / 'it\'s "$(false)" \\ @DIR@'
    odd.mkdir()
    shutil.copy(sandbox.programs / "shardstage", odd)
    sandbox.execute(odd / "shardstage", "slurm", "setup", etc)
    node = Node(sandbox, etc, "dataset=Wrong")
    node.hook("prolog")
    assert "not a valid dataset name" in node.task()[1][0]

    shutil.rmtree(odd)
    node.hook("prolog")
    assert "cannot run shardstage" in node.task()[1][0]
    node.hook("epilog")
