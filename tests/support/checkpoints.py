"""Saves checkpoints with the real libraries and loads them again. It runs as a program of its own,
since they are slow to import, and fails if anything differs.

    checkpoints.py pytorch MEETING_FILE FOLDER...     one rank for each folder
    checkpoints.py tensorflow FOLDER OTHER_FOLDER     the same output on two hosts
"""

import multiprocessing
import os
import sys
from pathlib import Path

SIZE = 300_000


def pytorch_rank(rank, meeting, folders):
    import torch
    import torch.distributed.checkpoint as dcp

    ranks, here, there = len(folders), folders[rank], folders[rank - 1]
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=ranks)

    def weights(owner, step):
        return torch.arange(SIZE) + 1000 * owner + step

    for step in range(2):
        dcp.save({f"layer{rank}": weights(rank, step)}, checkpoint_id=here / "step.tmp")
        if rank == step:
            torch.save({"weights": weights(0, step)}, here / "model.pt")
        torch.distributed.barrier()
        for mapped in (False, True):
            loaded = torch.load(here / "model.pt", mmap=mapped)
            assert torch.equal(loaded["weights"], weights(0, step))
        torch.distributed.barrier()
    if rank == 0:
        (here / "step.tmp").rename(here / "step")
    torch.distributed.barrier()
    state = {f"layer{owner}": weights(0, -1) for owner in range(ranks)}
    dcp.load(state, checkpoint_id=there / "step")
    assert all(torch.equal(state[f"layer{owner}"], weights(owner, 1)) for owner in range(ranks))
    torch.distributed.destroy_process_group()


def pytorch(meeting, *folders):
    import torch.distributed.checkpoint  # noqa: F401 - once, before the ranks fork

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=pytorch_rank, args=(rank, meeting, folders), daemon=True)
        for rank in range(len(folders))
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
        assert rank.exitcode == 0


def tensorflow(here, there):
    import numpy as np
    import safetensors.numpy
    import tensorflow as tf

    values = np.arange(SIZE, dtype=np.float32)
    variable = tf.Variable(values)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=variable), here / "tf", 2)
    for _ in range(3):
        variable.assign_add(np.ones_like(values))
        manager.save()
    restored = tf.Variable(np.zeros_like(values))
    latest = tf.train.latest_checkpoint(there / "tf")
    tf.train.Checkpoint(v=restored).restore(latest).assert_consumed()
    assert np.array_equal(restored.numpy(), values + 3)

    for step in range(2):
        safetensors.numpy.save_file({"v": values + step}, here / "model.safetensors")
        loaded = safetensors.numpy.load_file(there / "model.safetensors")
        assert np.array_equal(loaded["v"], values + step)

    model = tf.keras.Sequential([tf.keras.Input((8,)), tf.keras.layers.Dense(4)])
    model.save(here / "model.keras")
    model.save_weights(here / "model.weights.h5")
    copy = tf.keras.models.load_model(there / "model.keras")
    assert np.array_equal(copy.get_weights()[0], model.get_weights()[0])
    copy.set_weights([np.zeros_like(weights) for weights in copy.get_weights()])
    copy.load_weights(there / "model.weights.h5")
    assert np.array_equal(copy.get_weights()[0], model.get_weights()[0])

    np.savez(here / "arrays.npz", v=values)
    assert np.array_equal(np.load(there / "arrays.npz")["v"], values)
    mapped = np.lib.format.open_memmap(here / "mapped.npy", "w+", values.dtype, values.shape)
    mapped[:] = values
    del mapped
    assert np.array_equal(np.load(there / "mapped.npy"), values)


if __name__ == "__main__":
    {"pytorch": pytorch, "tensorflow": tensorflow}[sys.argv[1]](*map(Path, sys.argv[2:]))
