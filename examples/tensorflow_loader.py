"""Reads TFRecord shards with TensorFlow, as a training job would, and reports each epoch.

    shardstage run imagenet -- python tensorflow_loader.py
    python tensorflow_loader.py --shards "$(shardstage path imagenet)/train-*" --compression GZIP

TensorFlow does not detect compression; `shardstage check` tells it. Nothing here knows about
Shardstage but the default for --shards: the mount holds ordinary files.
"""

import argparse
import json
import os
import time
import zlib
from collections.abc import Iterable
from typing import Any

import tensorflow as tf


def find_shards(location: str) -> list[str]:
    """The files in a folder that are named as TFRecord shards are, or those of a glob."""
    if not os.path.isdir(location):
        return sorted(tf.io.gfile.glob(location))
    names = (name for name in os.listdir(location) if ".tfrec" in name or "-of-" in name)
    return sorted(os.path.join(location, name) for name in names if not name.endswith(".idx"))


def make_dataset(shards: list[str], compression: str, batch_size: int) -> Iterable[Any]:
    """Reads several shards at a time, in an order that changes with each epoch.

    A real job adds its parsing after the batching, with tf.io.parse_example.
    """
    dataset: Iterable[Any] = (
        tf.data.Dataset.from_tensor_slices(shards)
        .shuffle(len(shards))
        .interleave(
            lambda path: tf.data.TFRecordDataset(path, compression, buffer_size=1 << 20),
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=False,
        )
        .shuffle(1000)
        .batch(batch_size)
        .prefetch(tf.data.AUTOTUNE)
    )
    return dataset


def run_epoch(dataset: Iterable[Any]) -> dict[str, float]:
    """Stands in for training. The checksum does not depend on the order of the records."""
    started = time.monotonic()
    samples = size = checksum = 0
    for batch in dataset:
        records: list[bytes] = batch.numpy().tolist()
        samples += len(records)
        size += sum(map(len, records))
        checksum += sum(map(zlib.crc32, records))
    seconds = round(time.monotonic() - started, 3)
    return {"samples": samples, "bytes": size, "checksum": checksum, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description="Read TFRecord shards with TensorFlow.")
    data = os.environ.get("SHARDSTAGE_DATA")
    parser.add_argument(
        "--shards", default=data, required=not data, help="a folder or a glob ($SHARDSTAGE_DATA)"
    )
    parser.add_argument("--compression", choices=["GZIP", "ZLIB"], default="")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=64)
    options = parser.parse_args()
    shards = find_shards(options.shards)
    if not shards:
        parser.error(f"there is no TFRecord file in {options.shards}")
    dataset = make_dataset(shards, options.compression, options.batch_size)
    for epoch in range(options.epochs):
        print(json.dumps({"epoch": epoch, **run_epoch(dataset)}), flush=True)


if __name__ == "__main__":
    main()
