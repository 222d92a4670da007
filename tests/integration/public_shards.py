"""Other projects' shards, against what the real readers made of them.

They are not in this repository, so only `make test-public-shards SHARDS=DIR` collects this file.
"""

import csv
import hashlib
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ["SHARDSTAGE_TEST_SHARDS"]).absolute()
ROWS = list(csv.DictReader((FOLDER / "EXPECTED.tsv").read_text().splitlines(), delimiter="\t"))
assert ROWS, "EXPECTED.tsv lists no file"


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_check_agrees_with_the_real_reader(sandbox, row):
    path = FOLDER / row["file"]
    assert hashlib.sha256(path.read_bytes()).hexdigest() == row["sha256"]

    (report,) = sandbox.json("check", path, expect=0 if row["error"] == "-" else 6)

    is_records = row["format"] == "tfrecord"
    assert report["format"] == ("tfrecord" if is_records else "webdataset")
    assert report["compression"] == row["compression"]
    assert report["samples"] == int(row["records_or_members" if is_records else "wds_samples"])
    if row["error"] == "-":
        kinds = {problem["kind"] for problem in report["problems"]}
        assert ("no-end-marker" in kinds) == (row["end_blocks"] not in ("two", "-"))
        assert ("sparse" in kinds) == (row["sparse_members"] not in ("0", "-"))
