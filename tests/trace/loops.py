"""Made-up training loops whose times are known, in microseconds."""

import json

from hotloop.trace.load import load_run
from tests.trace.recording import BACKWARD, Recording, T

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
PRODUCT = [T(1, (64, 32)), T(2, (32, 16))], [T(3, (64, 16))]


def kineto_only(recording, path):
    info = {"rank": recording.rank, "world_size": recording.world, "pg_config": recording.groups}
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(json.dumps({"distributedInfo": info, "traceEvents": recording.events}))
    return path


def training(ranks=2, steps=5, loader=lambda rank, step: 100, forward=lambda rank, step: 3000, label="model"):
    """Data, a forward and a backward product, an all-reduce of 500 that waits for all, and an update."""
    recordings, now = [Recording(rank, ranks) for rank in range(ranks)], 0
    for step in range(steps):
        met = now + max(loader(rank, step) + forward(rank, step) for rank in range(ranks)) + 4000
        end = met + 500 + 1000
        for rank, own in enumerate(recordings):
            loaded = now + loader(rank, step)
            computed, sequence = loaded + forward(rank, step), {"Sequence number": step}
            own.op(f"ProfilerStep#{step}", now, end).op(LOADER, now, loaded)
            own.op(label, loaded, computed).op("nn.Module: Net.layer", loaded, computed)
            own.op("aten::mm", loaded, computed, *PRODUCT, **sequence)
            own.op(BACKWARD, computed, computed + 4000, **sequence)
            own.op("aten::mm", computed, computed + 3990, *PRODUCT)
            gradient = [[T(9, (250_000,))], None, None, None, False, 0]
            schema = "c10d::allreduce_(Tensor[] tensors, bool async_op, int timeout)"
            own.op("c10d::allreduce_", computed + 3990, computed + 4000, gradient, schema=schema)
            own.op("gloo:all_reduce", computed + 4000, met + 500, gradient[0], thread=2)
            own.op("Optimizer.step#SGD.step", met + 500, end).op(
                "aten::add_", met + 500, end, [T(2, (32, 16))]
            )
        now = end
    return recordings


def loaded(recordings, folder):
    for each in recordings:
        each.save(folder)
    return load_run(folder)
