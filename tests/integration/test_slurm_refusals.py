"""Jobs that ask for what they can't have."""

import re

import pytest

from support.shards import MIB, random_files
from support.slurm import BOB, FILES, PROLOGS, WAYS
from support.slurm_job import READ, Job

AT_SUBMISSION = pytest.mark.parametrize("way", ["directive", "option"])
# Says whether the job was given a path, without failing if it was not.
REPORT = 'echo "given ${SHARDSTAGE_DATA:-nothing}"'


def refusal(slurm, ask, way):
    message = slurm.sbatch("true", ask=ask, by=way, expect=1).stderr
    assert slurm.queue() == []
    return message


@AT_SUBMISSION
def test_a_typo_is_rejected_at_submission_with_a_suggestion_and_no_call_to_the_store(slurm, way):
    name = slurm.add("imagenet")
    slurm.proxy.forget()

    assert f"did you mean {name}" in refusal(slurm, f"dataset={name.replace('ge', 'g')}", way)
    assert "did you mean on-error" in refusal(slurm, f"dataset={name} on-eror=hold", way)
    assert "run or hold" in refusal(slurm, f"dataset={name} on-error=stop", way)
    assert "no version 9" in refusal(slurm, f"dataset={name}@9", way)
    assert slurm.proxy.requests == []


def test_a_typo_in_a_comment_is_a_warning_with_a_suggestion(make_slurm):
    slurm = make_slurm(PROLOGS)
    name = slurm.add("coyo-images")

    asks = {name: f"dataset={name.replace('ge', 'g')}", "run or hold": f"dataset={name} on-error=x"}
    jobs = {hint: slurm.submit(REPORT, ask=ask, by="comment") for hint, ask in asks.items()}

    for hint, job in jobs.items():
        job.finish()
        assert job.said("given") == ["nothing"]
        assert hint in "\n".join(job.warnings), job.output


def test_a_dataset_larger_than_the_cache_needs_partial(slurm):
    files = random_files(10, 4 * MIB)
    name = slurm.add("large", files=files)

    for way in ("directive", "option"):
        message = refusal(slurm, f"dataset={name}", way)
        assert len(set(re.findall(r"[\d.]+ MiB", message))) >= 2, message
        assert re.search(r"\b40(\.0)? MiB", message) and "partial=yes" in message, message
    assert slurm.bytes_fetched(name) == 0

    job = slurm.submit(READ, ask=f"dataset={name} partial=yes")
    job.finish()
    job.assert_read(f"{name}@1", files)
    assert slurm.show(name)["state"] == "partial"
    slurm.wait_for_release(name)
    slurm.run("rm", name)


def test_another_teams_dataset_is_neither_staged_nor_read_nor_suggested(slurm):
    name = slurm.add("voices", folder="bob")
    body = f"{REPORT}\ncat {slurm.mount}/{name}@1/00000.bin >/dev/null || echo read refused"

    assert name not in refusal(slurm, f"dataset={name.replace('ce', 'c')}", "directive")
    commented = slurm.submit(body, ask=f"dataset={name}", by="comment")
    for way in ("directive", "option"):
        # Before 23.02, Slurm does not tell the burst buffer who is submitting.
        result = slurm.sbatch(body, ask=f"dataset={name}", by=way, expect=None)
        if result.returncode == 0:
            job = Job(slurm, result.stdout.strip())
            job.wait_until_held()
            assert name in job.field("Reason") and job.output == ""
        else:
            assert name in result.stderr

    commented.finish()
    assert (commented.said("given"), commented.said("read")) == (["nothing"], ["refused"])
    assert name in "\n".join(commented.warnings)
    assert slurm.bytes_fetched(name) == 0
    assert slurm.leases(name) == []

    own = slurm.submit(READ, ask=f"dataset={name}", user=BOB)
    own.finish()
    own.assert_read(f"{name}@1", FILES)


def test_shell_and_lua_syntax_in_a_jobs_text_stays_text(slurm):
    name, mark = slurm.add("set"), slurm.work / "mark"
    touch = f"touch${{IFS}}{mark}"
    texts = [
        f"$({touch})",
        f"`{touch}`",
        f"';{touch};'",
        f'";{touch};"',
        f"|{touch}&",
        f"]]..io.open('{mark}','w')..[[",
        f"\"..io.open('{mark}','w')..\"",
        "%s%n%1\\",
    ]

    for text in texts:
        for way in set(WAYS) - {"comment"}:
            refusal(slurm, f"dataset={name}{text}", way)
            refusal(slurm, f"dataset={name} wait={text}", way)
    noise = " ".join(texts)
    beside = slurm.submit(
        READ, f"--job-name={noise}", ask=f"{noise}\nexport A=1\n dataset={name} |", by="comment"
    )
    within = [slurm.submit(REPORT, ask=f"dataset={text}", by="comment") for text in texts]

    beside.finish()
    beside.assert_read(f"{name}@1", FILES)
    for job in within:
        job.finish()
        assert job.said("given") == ["nothing"] and job.warnings
    assert not mark.exists()
