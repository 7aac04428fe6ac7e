import os
import subprocess
import sys
from pathlib import Path

import pytest

from hotloop.trace.convert.files import convert_folder
from hotloop.trace.et.folder import read_traces

EVERYTHING = """
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh

import hotloop

dist.init_process_group("gloo")
rank, other = dist.get_rank(), dist.new_group([0, 1])
layers = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 8))
model = torch.nn.parallel.DistributedDataParallel(layers, process_group=other)
optimiser = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    model(torch.ones(16, 64)).sum().backward()
with hotloop.capture(sys.argv[1]) as recording:
    with recording.step(), torch.profiler.record_function('a "label" \\\\ é'):
        model(torch.ones(16, 64)).sum().backward()
        optimiser.step()
    with recording.step():
        x, pair = torch.ones(100), [torch.empty(100), torch.empty(100)]
        dist.all_reduce(x)
        assert x[0] == 2
        dist.all_gather(pair, x)
        dist.reduce_scatter_tensor(torch.empty(50), x)
        dist.all_to_all_single(torch.empty(100), x)
        dist.broadcast(x, 1)
        dist.reduce(x, 0)
        dist.barrier()
        dist.gather(x, pair if rank == 0 else None, 0)
        dist.scatter(x, pair if rank == 0 else None, 0)
        dist.send(x, 1, tag=7) if rank == 0 else dist.recv(x, 0, tag=7)
        dist.send(x, 0, tag=8) if rank == 1 else dist.recv(x, tag=8)
        x.masked_fill(x > 0, float("-inf")).to(torch.float64)[torch.tensor([1])]
mesh = init_device_mesh("cpu", (2,))
whole = DTensor.from_local(torch.ones(8, 16), mesh, [Replicate()])
split = DTensor.from_local(torch.ones(16, 12), mesh, [Shard(1)])
with hotloop.capture(Path(sys.argv[1]).with_name("sharded")):
    for _ in range(2):  # The first time, DTensor also runs each op on fake tensors.
        (whole @ split).relu()
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture(scope="session")
def command():
    def run(*words, code=0, cwd=None):
        program = Path(sys.executable).with_name(words[0])
        result = subprocess.run(
            [program, *map(str, words[1:])], text=True, capture_output=True, cwd=cwd, timeout=300
        )
        assert result.returncode == code and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture(scope="session")
def captured(tmp_path_factory, command):
    """A user's own loop under torchrun, with DDP in a second group and every kind of transfer."""
    folder = tmp_path_factory.mktemp("capture") / 'mes "traces" é'
    (script := folder.with_name("train.py")).write_text(EVERYTHING)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        command("torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", script, folder)
    convert_folder(folder, folder / "et")
    return folder


@pytest.fixture
def gloo(captured):
    return read_traces(captured / "et")


@pytest.fixture(scope="session")
def public():
    folder = Path(os.environ.get("HOTLOOP_TEST_TRACES") or Path(__file__).parents[3] / "shared" / "traces")
    if not (folder / "resnet_ddp_a100").is_dir():
        pytest.skip(
            "needs the public GPU traces that docs/results.md lists; set HOTLOOP_TEST_TRACES to their folder"
        )
    return folder
