"""Capturing a model's steps on several ranks of this machine."""

from dataclasses import dataclass, replace
from pathlib import Path

from hotloop.bench.networks.load import check_name, load_network
from hotloop.support.errors import HotloopError
from hotloop.support.files import staged
from hotloop.trace.ranks import default_threads, run_ranks

_WARM_UP = 3
"""DistributedDataParallel arranges its buckets anew in the second step."""


@dataclass(frozen=True)
class Job:
    model: str
    folder: Path
    steps: int = 3
    inference: bool = False
    on_cpu: bool = False
    """Even where there is a GPU."""


def capture_model(job: Job, ranks: int, threads: int | None = None, timeout: float = 600.0) -> None:
    """Writes host.RANK.json and kineto.RANK.json for every rank, or nothing."""
    check_name(job.model)
    if (extra := job.folder / f"host.{ranks}.json").exists():
        raise HotloopError(f"{extra}: is left from a run with more ranks. Remove it, or name another folder.")
    with staged(job.folder) as scratch:
        jobs = [replace(job, folder=scratch)] * ranks
        run_ranks(_capture_rank, jobs, threads or default_threads(ranks), timeout, job.model)


def _capture_rank(job: Job) -> None:
    import torch
    import torch.distributed as dist
    from torch.utils._pytree import tree_map_only

    from hotloop.bench.networks.step import Step
    from hotloop.trace.capture import capture

    torch.manual_seed(0)
    model, inputs = load_network(job.model)
    if torch.cuda.is_available() and not job.on_cpu:
        device = torch.device("cuda", dist.get_rank() % torch.cuda.device_count())
        torch.cuda.set_device(device)
        model = model.to(device) if isinstance(model, torch.nn.Module) else model
        inputs = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), inputs)
    step = Step(job.model, model, inputs, job.inference)
    if step.optimiser and dist.get_world_size() > 1:
        step.loss().backward()
        unused = any(each.grad is None for each in step.weights)
        step.model = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=unused)
    for _ in range(_WARM_UP):
        step()
    with capture(job.folder) as recording:
        # The profiler takes each rank another time to start. A store's barrier leaves nothing in the trace.
        store = dist.distributed_c10d._get_default_store()
        store.set(f"ready {dist.get_rank()}", "")
        store.wait([f"ready {rank}" for rank in range(dist.get_world_size())])
        for _ in range(job.steps):
            with recording.step():
                step()
