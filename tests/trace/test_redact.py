"""No value of the data reaches an ET or a linked trace, and what is left still replays."""

import pytest
import torch
from torch.nn import functional

import hotloop
from hotloop.trace.convert.files import convert_rank, link_rank
from hotloop.trace.convert.recordings import Sources
from hotloop.trace.et.file import read_trace
from hotloop.trace.et.operators import operators
from hotloop.trace.et.values import parse, tensors
from hotloop.trace.redact.standins import parameters
from hotloop.trace.replay.run import replay
from tests.trace.recording import Recording, T, named

SECRETS = [(918273645, 4321, 0.734519, True), (564738291, 2876, 0.281937, False)]


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor, text):
        return x * factor


def program(ids, weights, flag, table, earlier):
    x, (user, row), weight = torch.ones(8, 16), ids.tolist(), weights[0].item()
    assert (int(ids[0]), float(weights), weights.numpy()[0]) == (user, weight, weight)
    with torch.profiler.record_function(f"user {user} at {weight:.4f} in layer 3", str(user)):
        torch.full((3,), user + 1), torch.full((3,), bool(flag)), torch.scalar_tensor(weight / 3)
    x.clamp(min=weight), x.add(x, alpha=-weight), x.pow(1 + weight), x.masked_fill(x > weight, user)
    functional.leaky_relu(x, weight), functional.pad(x, (1, 1), value=weight), functional.dropout(x, weight)
    functional.layer_norm(x, [16], eps=weight), torch.empty(4).uniform_(weight, 2 * weight)
    functional.interpolate(x[None], scale_factor=1.5 + weight / 100)
    functional.cross_entropy(x, torch.zeros(8, dtype=torch.int64), ignore_index=user)
    functional.embedding(torch.tensor([row]), table, padding_idx=row)
    functional.ctc_loss(torch.ones(5000, 1, 3), torch.ones(1, 2, dtype=torch.int64), [row], [2])
    table[row].exp(), table[row : row + 5].t()[1].sum(), table.narrow(0, -row, 2).unbind(), earlier.sin()
    table.as_strided((2,), (1,), row).cos(), table.triu(-row), table[:, 0].kthvalue(row)
    table[row, 1] = weight
    (
        x[:user],
        x.split(user),
        x.roll(user - user % 8 + 1, 0),
        torch.arange(user, user + 3),
        torch.randint(user, (2,)),
    )
    torch.equal(flag, torch.tensor(True)), weights.min(), torch._foreach_mul([x, x], [weight, 2 * weight])
    Scaled.apply(x, weight, f"secret{user}")
    leaf = table.clone().requires_grad_()
    (leaf[row].sum() + leaf[row : row + 3].sum()).backward()


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = []
    for user, row, weight, flag in SECRETS:
        found.append(folder := tmp_path_factory.mktemp("private"))
        table = torch.ones(5000, 4)
        given = torch.tensor([user, row]), torch.tensor([weight]), torch.tensor(flag), table, table[row + 9]
        with hotloop.capture(folder):
            program(*given)
        host, device = folder / "host.0.json", folder / "kineto.0.json"
        link_rank(host, device, folder / "linked.json")
        for name, sources in {
            "both": Sources(host, device),
            "host": Sources(host),
            "device": Sources(device=device),
            "linked": Sources(linked=folder / "linked.json"),
        }.items():
            convert_rank([sources], folder / f"{name}.et")
    return found


def arguments(path):
    """Without the ids of tensors and storages, which follow the allocator."""
    found = []
    for node in (node for node in read_trace(path).nodes if node.attrs["role"] != "gap"):
        values = [parse(node.inputs.values), parse(node.outputs.values)]
        for tensor in tensors(values):
            tensor[:2] = 0, 0
        found.append((node.name, values))
    return found


@pytest.mark.parametrize("name", ["both", "host", "linked"])
def test_runs_on_other_data_give_the_same_arguments(folders, name):
    one, other = (arguments(folder / f"{name}.et") for folder in folders)
    assert one == other
    assert "user # at # in layer 3" in dict(one)


def test_no_file_spells_a_value(folders):
    for name in ("both.et", "host.et", "linked.et", "linked.json"):
        data = (folders[0] / name).read_bytes()
        assert [word for word in (b"91827364", b"0.73451", b"secret", b"Concrete") if word in data] == []
    assert {node.inputs.values for node in read_trace(folders[0] / "device.et").nodes} == {""}


def test_the_stand_ins_replay_whole(folders):
    result = replay([read_trace(folders[0] / "both.et")], repeats=1)
    assert result["skipped"] == [] and result["coverage"] == pytest.approx(1)


def test_usual_settings_and_the_parts_of_a_tensor_stay(tmp_path):
    x = torch.ones(4, 12)
    with hotloop.capture(tmp_path):
        functional.layer_norm(x, [12]).pow(2).masked_fill(x > 0, -torch.inf)
        x.chunk(2, 1), x[:, :4], x[:, 4:8], x[:, 8:]
    convert_rank([Sources(tmp_path / "host.0.json")], tmp_path / "t.et")
    found = [
        (parse(o.node.inputs.values), parse(o.node.outputs.values))
        for o in operators(read_trace(tmp_path / "t.et"))
    ]
    assert (found[0][0][4], found[1][0][1], found[3][0][2]) == (1e-5, 2, "-inf")
    assert [tensor[2] for _, outputs in found[4:] for tensor in tensors(outputs)] == [0, 6, 0, 4, 8]


def test_another_librarys_operator_keeps_only_its_tensors(tmp_path):
    recording = Recording().op(
        "lib::op", 0, 9, [T(1), 77, [2.5], "name", True, None], [41], schema="lib::op(...)"
    )
    node = named(recording.converted(tmp_path), "lib::op")
    assert (parse(node.inputs.values)[1:], node.outputs.values) == ([0, [0.0], "", False, "<None>"], "[0]")


def test_every_schema_of_aten_is_understood():
    for schema in torch._C._jit_get_all_schemas():
        name = ".".join(filter(None, (schema.name, schema.overload_name)))
        if name.startswith("aten::") and torch._C._dispatch_has_kernel(name):
            assert [each.name for each in parameters(str(schema))] == [each.name for each in schema.arguments]
