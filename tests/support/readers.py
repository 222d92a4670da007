"""What the real loaders make of files. Each runs in a process of its own, being slow to import.

python readers.py webdataset|tensorflow FILE...   prints a JSON object for each file
"""

import collections
import json
import subprocess
import sys
import time
from pathlib import Path

OWN_FIELDS = {"__key__", "__url__", "__local_path__"}


def webdataset_reader():
    sys.modules["torch"] = None  # It is optional, and takes seconds to load.
    import webdataset

    def read(path):
        for sample in webdataset.WebDataset([path], shardshuffle=False, empty_check=False):
            yield sample.keys() - OWN_FIELDS

    return read


def tensorflow_reader():
    import tensorflow

    def read(path):
        compression = {".gz": "GZIP", ".zlib": "ZLIB"}.get(Path(path).suffix, "")
        for _ in tensorflow.data.TFRecordDataset([path], compression_type=compression):
            yield ()

    return read


def report(read, path):
    samples, fields, error = 0, collections.Counter(), None
    started = time.perf_counter()
    try:
        for names in read(path):
            samples += 1
            fields.update(names)
    except Exception as exception:  # Whatever it is, it would end a job.
        error = type(exception).__name__
    seconds = time.perf_counter() - started
    return {"samples": samples, "fields": fields, "error": error, "seconds": seconds}


def read_with(loader, paths, python=sys.executable):
    """A report for each path."""
    output = subprocess.check_output([python, "-I", __file__, loader, *paths], timeout=1800)
    return [json.loads(line) for line in output.splitlines()]


if __name__ == "__main__":
    reader = {"webdataset": webdataset_reader, "tensorflow": tensorflow_reader}[sys.argv[1]]()
    for argument in sys.argv[2:]:
        print(json.dumps(report(reader, argument)))
