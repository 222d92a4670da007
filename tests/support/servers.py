"""The S3 server that this run tests against, which SHARDSTAGE_TEST_STORE chooses."""

import os

from .garage import Garage
from .minio import Minio
from .seaweedfs import Seaweedfs

KINDS = {server.kind: server for server in (Minio, Garage, Seaweedfs)}
CHOICE = os.environ.get("SHARDSTAGE_TEST_STORE") or "minio"
if CHOICE not in KINDS:
    raise SystemExit(f"SHARDSTAGE_TEST_STORE is {CHOICE!r}; choose one of {', '.join(KINDS)}")
ChosenServer = KINDS[CHOICE]

WITH_LIBS3 = os.environ.get("SHARDSTAGE_TEST_LIBS3") == "1"
