"""`shardstage slurm setup` at a site that has hooks of its own."""

import re

from support.slurm import FILES
from support.slurm_job import READ
from support.waiting import wait_until

JOB_SUBMIT = """\
function slurm_job_submit(job_desc)
    job_desc.name = "renamed-by-site"
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""


def test_setup_keeps_the_sites_files_and_its_steps_chain_them_to_ours(slurm):
    slurm.stop_slurm()
    slurm.clear_etc()
    etc, trace = slurm.etc, slurm.work / "site-trace"
    own = {
        "prolog": f"#!/bin/sh\necho prolog >>{trace}\n",
        "epilog": f"#!/bin/sh\necho epilog >>{trace}\n",
        "task": "#!/bin/sh\necho export SITE=ours\n",
        "job_submit.lua": JOB_SUBMIT,
        "plugstack.conf": "# the site's plugins\n",
        "slurm.conf": (etc / "slurm.conf").read_text()
        + f"Prolog={etc}/prolog\nEpilog={etc}/epilog\nTaskProlog={etc}/task\n"
        + "JobSubmitPlugins=lua\n",
    }
    for name, text in own.items():
        (etc / name).write_text(text)
        (etc / name).chmod(0o755)

    advice = slurm.run("slurm", "setup", etc).stdout

    assert {name: (etc / name).read_text() for name in own} == own
    additions = re.findall(r"(/\S+), add the line: (.*)", advice)
    assert len(additions) == len(own) - 1, advice
    for path, line in additions:
        with open(path, "a") as file:
            file.write(f"{line}\n")
    load, last = re.search(r"job_submit.lua, load `(.*?)`.* with `(.*?)`", advice).groups()
    chained = JOB_SUBMIT.replace("return slurm.SUCCESS", last, 1)
    (etc / "job_submit.lua").write_text(f"{load}\n{chained}")
    assert "In " not in slurm.run("slurm", "setup", etc).stdout

    slurm.start_slurm()
    name = slurm.add("set")
    job = slurm.submit(f'{READ}\necho "site $SITE"', ask=f"dataset={name}", by="option")
    job.finish()
    job.assert_read(f"{name}@1", FILES)
    assert (job.said("site"), job.field("Name")) == (["ours"], "renamed-by-site")
    assert name in job.field("BurstBuffer")
    wait_until(lambda: trace.read_text().split() == ["prolog", "epilog"], "the site's epilog")
