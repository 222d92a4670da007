"""Jobs that write checkpoints, under a real Slurm."""

from support.faulty_s3 import is_put
from support.slurm import BOB, WAYS
from support.slurm_job import PAUSE

# As a checkpoint writer does: under another name first, and with no fsync.
SAVE = 'echo "{}" >"$SHARDSTAGE_OUTPUT/last.tmp"; mv "$SHARDSTAGE_OUTPUT/last".{{tmp,pt}}'
LOAD = 'echo "loaded $(cat "$SHARDSTAGE_OUTPUT/last.pt") on $SLURMD_NODENAME"'


def test_each_way_of_asking_gives_every_task_its_own_folder_of_the_output(slurm):
    run, data = slurm.add_output("run"), slurm.add("set")
    body = """srun bash -c 'echo "$SHARDSTAGE_OUTPUT" >"$SHARDSTAGE_OUTPUT/$SLURMD_NODENAME"'"""
    asks = {by: f"output={run}/by/{by}" for by in WAYS} | {
        "directive": f"dataset={data} output={run}/by/directive"
    }
    jobs = [slurm.submit(body, "--nodes=2", ask=ask, by=by) for by, ask in asks.items()]

    assert [job.finish() for job in jobs] == [""] * 3

    slurm.as_user("shardstage", "flush", run)
    for by in WAYS:
        written = [slurm.bucket.get(f"runs/{run}/by/{by}/{node}").decode() for node in ("n1", "n2")]
        assert written == [f"{slurm.mount}/{run}/by/{by}\n"] * 2


def test_stage_out_frees_the_gpus_and_afterok_reads_the_checkpoint_on_another_node(slurm):
    run = slurm.add_output("run")
    ask, key = f"output={run}", f"runs/{run}/last.pt"
    with slurm.proxy.withheld(is_put):
        first = slurm.submit(SAVE.format(7), "--nodelist=n1", "--gres=gpu:2", ask=ask)
        after = f"--dependency=afterok:{first.id}"
        second = slurm.submit(LOAD, "--nodelist=n2", after, ask=ask, by="comment")
        same_gpus = slurm.submit("true", "--nodelist=n1", "--gres=gpu:2", after)

        assert second.finish() == "loaded 7 on n2\n"
        same_gpus.finish()
        assert first.state == "STAGE_OUT" and not slurm.bucket.keys(key)
    first.finish()
    assert slurm.bucket.keys(f"runs/{run}/") == [key] and slurm.bucket.get(key) == b"7\n"


def test_a_requeued_job_waits_for_no_upload_and_goes_on_from_its_checkpoint_elsewhere(slurm):
    run = slurm.add_output("run")
    again = f'if [ -e "$SHARDSTAGE_OUTPUT/last.pt" ]; then {LOAD}; exit; fi'
    on_signal = f"save() {{ {SAVE.format('the last step')}; exit; }}; trap save TERM"
    body = f'{again}\n{on_signal}\necho "began $SLURMD_NODENAME"\nset +e; {PAUSE}'
    with slurm.proxy.withheld(is_put):
        job = slurm.submit(body, "--open-mode=append", ask=f"output={run}/job")
        (node,) = job.wait_to_say("began")
        job.requeue(away_from=node)

        assert job.wait_to_say("loaded") == [f"the last step on {'n2' if node == 'n1' else 'n1'}"]
    job.finish()
    assert slurm.bucket.get(f"runs/{run}/job/last.pt") == b"the last step\n"


def test_an_upload_that_cannot_succeed_ends_stage_out_with_its_cause(slurm):
    run = slurm.add_output("run")
    slurm.bucket.put(f"runs/{run}/last.pt", b"theirs")

    job = slurm.submit(SAVE.format(1), ask=f"output={run}")
    job.finish()

    logged = (slurm.dir / "slurm/slurmctld.log").read_text()
    assert f"{run} is not all in the store: last.pt: someone else" in logged
    assert slurm.show(run)["unflushed_bytes"] == 2


def test_a_wrong_output_is_rejected_and_a_forbidden_one_holds_the_job(slurm):
    run, data = slurm.add_output("run"), slurm.add("set")
    mistakes = {f"{run}x": f"{run}x", data: "output", f"{run}/../up": "cannot be a job's folder"}
    for output, hint in mistakes.items():
        assert hint in slurm.sbatch("true", ask=f"output={output}", expect=1).stderr
    script = slurm.work / "checked.sbatch"
    script.write_text(f"#!/bin/sh\n#STAGE output={run}/a\n")
    assert f"{run}: an output" in slurm.as_user("shardstage", "slurm", "check", script).stdout

    slurm.submit("true", ask=f"output={run}", user=BOB).wait_until_held()
