import pytest
import torch

import hotloop
from hotloop.bench.networks.capture import Job, capture_model
from hotloop.bench.networks.load import BUNDLED, load_network
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.rank import convert
from hotloop.trace.et.graph import COMMUNICATION
from hotloop.trace.et.operators import operators
from hotloop.trace.pytorch.link import link_files
from hotloop.trace.replay.calls import Skipped, allowed_operator
from hotloop.trace.replay.plan import make_plans
from hotloop.trace.replay.run import replay
from hotloop.trace.validate import validate
from tests.trace.recording import Recording, T


def transfers(trace):
    return [(node.transfer, node.size, node.group) for node in trace.nodes if node.type in COMMUNICATION]


def test_every_transfer_has_its_kind_size_and_group(gloo, captured):
    collectives = [
        "all_reduce",
        "all_gather",
        "reduce_scatter",
        "all_to_all",
        "broadcast",
        "reduce",
        "barrier",
        "gather",
        "scatter",
    ]
    expected = [
        ("all_reduce", 4 * (65 * 32 + 33 * 8), "1"),
        *((kind, 400 * (kind != "barrier"), "0") for kind in collectives),
    ]
    assert transfers(gloo[0]) == [*expected, ("send", 400, "0"), ("recv", 400, "0")]
    assert transfers(convert(link_files(captured / "host.0.json", None))) == transfers(gloo[0])
    assert [str(problem) for problem in validate(gloo) if problem.fatal] == []
    assert all(trace.notes == [] and trace.groups == {"1": [0, 1]} for trace in gloo)
    assert "a 'label' ' é" in {node.name for node in gloo[0].nodes}


def test_flops_are_those_that_torch_counts(tmp_path):
    from torch.utils.flop_counter import FlopCounterMode

    layers = [
        torch.nn.Conv2d(4, 6, 3, stride=2),
        torch.nn.ConvTranspose2d(6, 2, 2),
        torch.nn.Flatten(),
        torch.nn.Linear(32, 3),
    ]
    model, x = torch.nn.Sequential(*layers), torch.ones(5, 4, 8, 8)
    with FlopCounterMode(display=False) as counter:
        model(x).sum().backward()
    with hotloop.capture(tmp_path):
        model(x).sum().backward()
    trace = convert(link_files(tmp_path / "host.0.json", tmp_path / "kineto.0.json"))
    products = (node for node in trace.nodes if "conv" in node.name or "mm" in node.name)
    assert sum(node.attrs.get("num_ops", 0) for node in products) == counter.get_total_flops()


def test_a_block_that_raises_leaves_no_file_and_no_hook(tmp_path):
    with pytest.raises(FileNotFoundError), hotloop.capture(tmp_path):
        (tmp_path / "absent").read_text()
    assert not any(tmp_path.iterdir()) and not torch.autograd._profiler_enabled()
    assert not torch._C._dispatch_has_kernel_for_dispatch_key("c10d::allreduce_", "BackendSelect")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def build():\n    return 3", "returned a int"),
        (
            "import torch\ndef build():\n    return torch.nn.Linear(2, 2), torch.ones(3)",
            r"rank \d raised RuntimeError",
        ),
        (
            "import os, time\ndef build():\n    time.sleep(99) if os.environ['RANK'] == '0' else os.abort()",
            "rank 1 was killed",
        ),
    ],
)
@pytest.mark.slow
def test_a_model_that_fails_gives_one_message_and_no_output(tmp_path, source, cause):
    (tmp_path / "m.py").write_text(source)
    with pytest.raises(HotloopError, match=f"m.py:build: .*{cause}"):
        capture_model(Job(f"{tmp_path}/m.py:build", tmp_path / "out"), 2)
    assert [path.name for path in tmp_path.iterdir()] == ["m.py"]


def test_all_of_a_capture_replays(gloo):
    result = replay(gloo, repeats=1)
    assert result["skipped"] == [] and result["coverage"] == pytest.approx(1)
    assert result["transfers_replayed"] == result["transfers"] == 24 and result["replayed_ms"] > 0


@pytest.mark.slow
def test_the_bundled_models_replay_whole(tmp_path):
    networks = list(map(load_network, BUNDLED))
    with hotloop.capture(tmp_path):
        for model, (inputs,) in networks:
            model(inputs[:2]).square().mean().backward()
            torch.optim.AdamW(model.parameters()).step()
    result = replay([convert(link_files(tmp_path / "host.0.json", tmp_path / "kineto.0.json"))], repeats=1)
    assert result["skipped"] == [] and "aten::convolution_backward" in {
        row["name"] for row in result["by_operator"]
    }


def test_a_part_leaves_out_transfers_whose_partners_are_not_in_it(gloo):
    first = make_plans(gloo, 0, None, 1)[0].items
    assert [item.size for item in first if item.node.type in COMMUNICATION] == [9376]
    assert sum(bool(item.awaits) for item in first) == 1
    assert {item.size for item in make_plans(gloo[:1], None, None, 1)[0].items} == {-1}
    linear = next(each.node for each in operators(gloo[0]) if each.node.name == "aten::linear")
    assert [item.node for item in make_plans(gloo, None, (linear.id, linear.id), 1)[0].items] == [linear]
    with pytest.raises(HotloopError, match=r"no step 5\. Choose from: 0, 1"):
        make_plans(gloo, 5, None, 1)


@pytest.mark.parametrize(
    "schema",
    [
        "aten::from_file(",
        "aten::from_file.out(",
        "aten::save(",
        "aten::_print(",
        "aten::set_grad_enabled(",
        "aten::__class__(",
        "prim::Print(",
        "os::system(",
        "",
    ],
)
def test_only_registered_operators_without_files_are_allowed(schema):
    with pytest.raises(Skipped):
        allowed_operator(schema)


def test_what_cannot_run_is_reported_and_the_rest_runs(tmp_path):
    from_file = str(torch.ops.aten.from_file.default._schema)
    recording = Recording().op(
        "aten::relu", 0, 25, [str(tmp_path / "made"), True, 4, *[None] * 4], schema=from_file
    )
    product = str(torch.ops.aten.mm.default._schema)
    for start, shape in ((25, (4, 4)), (50, (2**22, 2**22))):
        recording.op("aten::mm", start, start + 25, [T(1, shape), T(2, shape)], [T(3, shape)], schema=product)
    result = replay(
        [
            recording.op("lib::custom", 75, 100, [T(3)], schema="lib::custom(Tensor x) -> ()").converted(
                tmp_path
            )
        ],
        repeats=1,
    )
    assert result["coverage"] == 0.25 and not (tmp_path / "made").exists()
    assert [row["reason"][:18] for row in result["skipped"]] == [
        "it could touch a f",
        "it raises RuntimeE",
        "it is no aten oper",
    ]
