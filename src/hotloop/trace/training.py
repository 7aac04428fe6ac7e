"""Capturing a model's steps on several ranks of this machine."""

from dataclasses import dataclass, replace
from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.files import staged
from hotloop.networks.load import check_name, load_network
from hotloop.trace.ranks import default_threads, run_ranks

_WARM_UP = 3
"""DistributedDataParallel arranges its buckets anew in the second step."""


@dataclass(frozen=True)
class Job:
    model: str
    folder: Path
    steps: int = 3
    inference: bool = False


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
    from torch.utils._pytree import tree_leaves, tree_map_only

    from hotloop.trace.capture import capture

    torch.manual_seed(0)
    model, inputs = load_network(job.model)
    if torch.cuda.is_available():
        device = torch.device("cuda", dist.get_rank() % torch.cuda.device_count())
        torch.cuda.set_device(device)
        model = model.to(device) if isinstance(model, torch.nn.Module) else model
        inputs = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), inputs)
    weights = (
        [each for each in model.parameters() if each.requires_grad]
        if isinstance(model, torch.nn.Module)
        else []
    )
    optimiser = torch.optim.AdamW(weights, lr=1e-4) if weights and not job.inference else None
    if isinstance(model, torch.nn.Module):
        model.train(optimiser is not None)
    args, kwargs = ((), inputs) if isinstance(inputs, dict) else (inputs, {})

    def loss() -> torch.Tensor:
        results = [
            each
            for each in tree_leaves(model(*args, **kwargs))
            if torch.is_tensor(each) and each.requires_grad
        ]
        if not results:
            raise HotloopError(
                f"{job.model}: no result of the model has a gradient. Capture it with --inference."
            )
        return torch.stack([each.float().square().mean() for each in results]).sum()

    if optimiser and dist.get_world_size() > 1:
        loss().backward()
        unused = any(each.grad is None for each in weights)
        model = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=unused)

    def step() -> None:
        if optimiser is None:
            with torch.no_grad():
                model(*args, **kwargs)
        else:
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()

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
