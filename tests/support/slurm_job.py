"""A job that was submitted to a SlurmSite."""

import hashlib
import re

from .waiting import wait_until

ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")
# A line of a job script, which waits for Job.proceed().
PAUSE = 'until [ -e "proceed-${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}" ]; do sleep 0.05; done'
# Lines that report the job's dataset, for Job.assert_read().
READ = 'echo "path $SHARDSTAGE_DATA"; echo "sum $(cat "$SHARDSTAGE_DATA"/* | sha256sum)"'


class Job:
    """Its id is a number, or "ARRAY_TASK"."""

    def __init__(self, site, job_id):
        self.site, self.id = site, job_id

    def task(self, index):
        return Job(self.site, f"{self.id}_{index}")

    def field(self, name):
        """One of those that `squeue --Format` knows."""
        which = ("--noheader", "--array", "--states=all", f"--jobs={self.id}")
        return self.site.execute("squeue", *which, f"--Format={name}:2000").stdout.strip()

    @property
    def state(self):
        return self.field("State")

    @property
    def is_held(self):
        return self.state == "PENDING" and self.field("PriorityLong") == "0"

    @property
    def output(self):
        path = self.site.work / f"slurm-{self.id}.out"
        return path.read_text(errors="replace") if path.exists() else ""

    def said(self, label):
        """The rest of each line of output that starts with the label."""
        return re.findall(rf"^{re.escape(label)} (.*)$", self.output, re.MULTILINE)

    def assert_read(self, reference, files, times=1):
        """Each READ saw NAME@VERSION at its frozen path, with the bytes of {name: bytes}."""
        digest = hashlib.sha256(b"".join(files[name] for name in sorted(files))).hexdigest()
        assert self.said("path") == [f"{self.site.mount}/{reference}"] * times, self.output
        assert self.said("sum") == [f"{digest}  -"] * times, self.output

    @property
    def warnings(self):
        return re.findall(r"^shardstage: .*$", self.output, re.MULTILINE)

    def wait_to_say(self, label, times=1):
        self._wait(lambda: len(self.said(label)) >= times, f"say {label}")
        return self.said(label)

    def wait_until_held(self):
        self._wait(lambda: self.is_held, "be held")

    def wait_for_reason(self, reason):
        self._wait(lambda: self.field("Reason") == reason, f"wait on {reason}")

    def proceed(self):
        (self.site.work / f"proceed-{self.id}").touch()

    def release(self):
        self.site.execute("scontrol", "release", self.id)

    def requeue(self, away_from=None):
        """Shortens the two minutes for which Slurm defers a requeued job.

        slurmd 22.05 starts it without its prolog if it returns to a node within two seconds.
        """
        self.site.execute("scontrol", "requeue", self.id)
        self._wait(lambda: self.state == "PENDING", "be pending again")
        when = [f"ExcNodeList={away_from}", "StartTime=now"] if away_from else ["StartTime=now+3"]
        self.site.execute("scontrol", "update", f"job={self.id}", *when)

    def cancel(self):
        self.site.as_user("scancel", self.id)

    def finish(self, state="COMPLETED", timeout=40):
        """Waits for the end, which must be that one, and returns the output."""
        self._wait(lambda: self.state in ENDED, "end", timeout)
        assert self.state == state, self._description()
        return self.output

    def _wait(self, condition, what, timeout=40):
        try:
            wait_until(condition, f"job {self.id} to {what}", timeout, interval=0.1)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self._description()}") from None

    def _description(self):
        return self.site.execute("scontrol", "show", "job", self.id).stdout + self.output
