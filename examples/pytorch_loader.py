"""Reads WebDataset shards with PyTorch, as a training job would, and reports each epoch.

    shardstage run cc3m -- python pytorch_loader.py
    python pytorch_loader.py --shards "$(shardstage path cc3m)/{00000..00331}.tar"

Nothing here knows about Shardstage but the default for --shards: the mount holds ordinary files.
"""

import argparse
import json
import os
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import webdataset
from torch.utils.data import DataLoader

Sample = dict[str, Any]


def find_shards(location: str) -> list[str]:
    """Every .tar file below a folder, or the files that a brace pattern names."""
    if Path(location).is_dir():
        return sorted(str(path) for path in Path(location).rglob("*.tar"))
    return list(webdataset.shardlists.expand_urls(location))


def make_loader(shards: list[str], batch_size: int, workers: int) -> Iterable[list[Sample]]:
    """Each rank, and each worker within it, reads shards of its own.

    A real job adds its decoding here, such as .decode("torchrgb").to_tuple("jpg", "txt").
    """
    dataset = webdataset.WebDataset(
        shards,
        shardshuffle=len(shards),
        nodesplitter=webdataset.split_by_node,
        empty_check=False,
    ).shuffle(1000)
    loader: Iterable[list[Sample]] = DataLoader(
        dataset, batch_size=batch_size, num_workers=workers, collate_fn=list
    )
    return loader


def run_epoch(loader: Iterable[list[Sample]]) -> dict[str, float]:
    """Stands in for training. The checksum does not depend on the order of the samples."""
    started = time.monotonic()
    samples = size = checksum = 0
    for batch in loader:
        samples += len(batch)
        for sample in batch:
            fields = [data for name, data in sample.items() if not name.startswith("__")]
            size += sum(map(len, fields))
            checksum += sum(map(zlib.crc32, fields))
    seconds = round(time.monotonic() - started, 3)
    return {"samples": samples, "bytes": size, "checksum": checksum, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description="Read WebDataset shards with PyTorch.")
    parser.add_argument(
        "--shards",
        default=os.environ.get("SHARDSTAGE_DATA"),
        help="a folder or a brace pattern (default: $SHARDSTAGE_DATA)",
    )
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    if not options.shards:
        parser.error("give --shards, or start this with `shardstage run NAME --`")
    shards = find_shards(options.shards)
    if not shards:
        parser.error(f"there is no .tar file in {options.shards}")
    loader = make_loader(shards, options.batch_size, options.workers)
    for epoch in range(options.epochs):
        print(json.dumps({"epoch": epoch, **run_epoch(loader)}), flush=True)


if __name__ == "__main__":
    main()
