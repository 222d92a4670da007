"""The job scripts in examples/slurm, submitted as they are."""

import json

import pytest

from support import machine
from support.shards import digests, webdataset_shards
from support.slurm_job import Job

SHARDS = webdataset_shards(8, samples=2)
# What the scripts run as the user's program.
TRAIN = """\
import argparse, hashlib, json, socket
from pathlib import Path
parser = argparse.ArgumentParser()
for option in ("--data", "--validation", "--learning-rate", "--save", "--resume"):
    parser.add_argument(option)
parser.add_argument("--shards", nargs="+")
options = parser.parse_args()
paths = map(Path, options.shards) if options.shards else Path(options.data).iterdir()
read = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
if options.save:
    step = int(Path(options.resume).read_text()) if options.resume else 0
    Path(options.save, "last.tmp").write_text(str(step + 1))
    Path(options.save, "last.tmp").rename(Path(options.save, "last.pt"))
print("report " + json.dumps(vars(options) | {"read": read, "host": socket.gethostname()}))
"""


@pytest.fixture
def submit(slurm):
    for name in ("cc3m", "coco"):
        slurm.run("add", name, slurm.bucket.put_all(f"open/{name}/", SHARDS))
    (slurm.work / "train.py").write_text(TRAIN)

    def submit(example, *options):
        script = (machine.REPOSITORY / f"examples/slurm/{example}.sbatch").read_text()
        result = slurm.as_user("sbatch", "--parsable", *options, input=script)
        return Job(slurm, result.stdout.strip())

    return submit


def reports(job):
    job.finish()
    return [json.loads(line) for line in job.said("report")]


def test_the_job_on_one_node_reads_the_dataset(submit):
    (report,) = reports(submit("one-node"))

    assert report["read"] == digests(SHARDS)


def test_the_ranks_on_several_nodes_share_the_shards_out(submit, slurm):
    ranks = reports(submit("several-nodes"))

    assert sorted(rank["host"] for rank in ranks) == ["n1", "n1", "n2", "n2"]
    assert [len(rank["read"]) for rank in ranks] == [2] * 4
    assert {name: sha for rank in ranks for name, sha in rank["read"].items()} == digests(SHARDS)
    assert {rank["validation"] for rank in ranks} == {f"{slurm.mount}/coco@1"}


def test_each_task_of_the_array_reads_the_dataset_with_its_own_rate(submit):
    array = submit("array")

    tasks = [report for index in range(4) for report in reports(array.task(index))]

    assert [task["read"] for task in tasks] == [digests(SHARDS)] * 4
    assert len({task["learning_rate"] for task in tasks}) == 4


def test_the_job_with_checkpoints_goes_on_from_the_one_in_the_bucket(submit, slurm):
    source = slurm.bucket.put_all("runs/example/", {"baseline/last.pt": b"41"})
    slurm.as_user("shardstage", "add", "runs", source, "--output")

    submit("checkpoints").finish()

    assert slurm.bucket.get("runs/example/baseline/last.pt") == b"42"


def test_the_container_job_is_accepted_and_its_request_is_seen(submit, slurm):
    """Running it would need Apptainer and an image."""
    job = submit("container", "--hold")

    slurm.wait_for_polls()

    assert [dataset["name"] for dataset in slurm.known_jobs()[job.id]["datasets"]] == ["cc3m"]
