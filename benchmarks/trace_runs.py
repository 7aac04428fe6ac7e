"""Records small gloo runs whose truth is known, for trace_findings.py.

Usage: python benchmarks/trace_runs.py FOLDER RUN[,RUN] RANKS [STEPS]
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.data import DataLoader, TensorDataset

import hotloop

STEPS, WARM_UP, MICROBATCHES, WIDTH, HEAD = 6, 3, 4, 256, 32
PLANTED_MS = {"loader": 60.0, "rank": 60.0, "step": 180.0, "stage": 80.0}
"""In each step, or in the one slow step."""
SLOW_STEP = 3
Step = Callable[[int], None]


class Delay(nn.Module):
    """Multiplies matrices for a given time."""

    milliseconds = 0.0

    def forward(self, x: Tensor) -> Tensor:
        end, square = time.perf_counter() + self.milliseconds / 1000, torch.ones(160, 160)
        while time.perf_counter() < end:
            square @ square
        return x


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        heads = (each(normed).unflatten(-1, (-1, HEAD)).transpose(1, 2) for each in (self.q, self.k, self.v))
        x = x + self.out(nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.down(nn.functional.gelu(self.up(self.norm2(x))))


def trained(model: nn.Module, batch: Callable[[int], Tensor]) -> Step:
    optimiser = torch.optim.AdamW(model.parameters())

    def step(number: int) -> None:
        x = batch(number)
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()

    return step


def data_parallel(cause: str) -> Step:
    def collate(rows: list[tuple[Tensor]]) -> Tensor:
        time.sleep(PLANTED_MS["loader"] / 1000 * (cause == "loader"))
        return torch.stack([row for (row,) in rows])

    def batch(number: int) -> Tensor:
        is_slow = dist.get_rank() == 1 and (cause == "rank" or (cause, number) == ("step", SLOW_STEP))
        delay.milliseconds = PLANTED_MS[cause] if is_slow else 0
        return next(batches)

    batches = iter(DataLoader(TensorDataset(torch.randn(100, 64, WIDTH)), 4, collate_fn=collate))
    return trained(nn.parallel.DistributedDataParallel(nn.Sequential(delay := Delay(), Block())), batch)


def pipeline() -> Step:
    rank, x = dist.get_rank(), torch.randn(2 * MICROBATCHES, 64, WIDTH)
    model = nn.Sequential(delay := Delay(), Block())
    delay.milliseconds = PLANTED_MS["stage"] / MICROBATCHES * (rank == 1)
    stage = PipelineStage(model, rank, dist.get_world_size(), torch.device("cpu"))
    schedule, optimiser = (
        ScheduleGPipe(stage, MICROBATCHES, nn.MSELoss()),
        torch.optim.AdamW(model.parameters()),
    )

    def step(_: int) -> None:
        optimiser.zero_grad()
        schedule.step(*[x] * stage.is_first, target=x if stage.is_last else None)
        optimiser.step()

    return step


def split(kind: str) -> Step:
    """Two transformer blocks between two products that tensor parallelism leaves whole."""
    blocks, mesh = [Block(), Block()], init_device_mesh("cpu", (dist.get_world_size(),))
    model = nn.Sequential(nn.Linear(96, WIDTH), *blocks, nn.Linear(WIDTH, 400))
    for block in blocks:
        if kind == "tensor":
            columns = {name: ColwiseParallel() for name in ("q", "k", "v", "up")}
            parallelize_module(block, mesh, columns | {name: RowwiseParallel() for name in ("out", "down")})
        else:
            fully_shard(block, mesh=mesh)
    x = torch.randn(4, 48, 96)
    return trained(model if kind == "tensor" else fully_shard(model, mesh=mesh), lambda _: x)


RUNS: dict[str, Callable[[], Step]] = {
    **{cause: partial(data_parallel, cause) for cause in ("none", "loader", "rank", "step")},
    "stage": pipeline,
    **{kind: partial(split, kind) for kind in ("sharded", "tensor")},
}


def record_rank(rank: int, ranks: int, store: str, folder: Path, names: list[str], steps: int) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store=dist.FileStore(store, ranks), rank=rank, world_size=ranks)
    for name in names:
        torch.manual_seed(0)
        step = RUNS[name]()
        for number in range(-WARM_UP, 0):
            step(number)
        with hotloop.capture(folder / name) as recording:
            for number in range(steps):
                with recording.step():
                    step(number)
        dist.barrier()
    dist.destroy_process_group()


def record(folder: Path, names: list[str], ranks: int, steps: int = STEPS) -> None:
    """Each run into a folder of its name."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ranks, f"{scratch}/store", folder, names, steps
        torch.multiprocessing.start_processes(record_rank, arguments, ranks, start_method="fork")


if __name__ == "__main__":
    record(Path(sys.argv[1]), sys.argv[2].split(","), *map(int, sys.argv[3:]))
