"""ETs from MLIR: counts that can be worked out by hand."""

import pytest

from hotloop.bench.export.traces import Hardware, export
from hotloop.support.errors import HotloopError
from hotloop.trace.et.folder import read_traces
from hotloop.trace.et.graph import Type
from hotloop.trace.et.matching import meetings
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.simulate.network import Network
from hotloop.trace.validate import validate

SHARDED = """
module attributes {mhlo.num_replicas = 4 : i32} {
  func.func @main(%x: tensor<64x128xf32>, %w: tensor<128x32xf32>) -> (tensor<128x32xf32>, tensor<64x32xf32>) {
    %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<64x128xf32>, tensor<128x32xf32>) -> tensor<64x32xf32>
    %sum = "stablehlo.all_reduce"(%y) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
    }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<64x32xf32>) -> tensor<64x32xf32>
    %z = stablehlo.tanh %sum : tensor<64x32xf32>
    %all = "stablehlo.all_gather"(%z)
      {all_gather_dim = 0 : i64, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>}
      : (tensor<64x32xf32>) -> tensor<128x32xf32>
    %next = "stablehlo.collective_permute"(%y)
      {source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>}
      : (tensor<64x32xf32>) -> tensor<64x32xf32>
    return %all, %next : tensor<128x32xf32>, tensor<64x32xf32>
  }
}
"""
LOOP = """
func.func @main(%x: tensor<100xf32>) -> tensor<100xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %x) -> tensor<100xf32> {
    %e = stablehlo.multiply %v, %x : tensor<100xf32>
    scf.yield %e : tensor<100xf32>
  }
  return %y : tensor<100xf32>
}
"""
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 7, type = 1>"
MODELS = """
def pytorch():
    import torch
    return torch.nn.Conv2d(3, 8, 3, bias=False), torch.randn(2, 3, 10, 10)

def tensorflow():
    import tensorflow as tf
    weights = tf.Variable(tf.random.normal((3, 3, 3, 8)))
    return tf.function(lambda x: tf.nn.conv2d(x, weights, 1, "VALID")), tf.ones((2, 10, 10, 3))
"""


def exported(folder, name, text, function="", ranks=None, threads=None):
    (folder / name).write_text(text)
    export(f"{folder / name}{function}", folder / "et", ranks, Hardware(1, 10, Network(1, 0)), threads)
    traces = read_traces(folder / "et")
    assert not [problem for problem in validate(traces) if problem.fatal]
    return traces


def test_stablehlo_gives_flops_bytes_dependencies_and_collectives(tmp_path):
    traces = exported(tmp_path, "sharded.mlir", SHARDED)
    product, reduce, tanh, gather, receive, send = traces[1].nodes
    assert (product.attrs["num_ops"], tanh.attrs["num_ops"]) == (2 * 64 * 128 * 32, 64 * 32)
    assert product.attrs["tensor_size"] == 4 * (64 * 128 + 128 * 32 + 64 * 32)
    assert [node.data_deps for node in traces[1].nodes] == [[], [0], [1], [2], [0], [0]]
    assert [(node.transfer, node.size) for node in (reduce, gather)] == [
        ("all_reduce", 8192),
        ("all_gather", 8192),
    ]
    assert (reduce.group, traces[1].groups[gather.group]) == ("0", [1, 3])
    assert (receive.type, receive.attrs["comm_src"], send.attrs["comm_dst"]) == (Type.RECV, 0, 2)
    assert [len(trace.nodes) for trace in traces] == [5, 6, 5, 4]
    assert {node.attrs["duration_source"] for node in traces[1].nodes} == {"estimated"}
    assert (product.duration, reduce.duration, tanh.duration) == (524, 12, 2)
    assert estimate(traces, WhatIf())["estimated_ms"] == pytest.approx((524 + 12 + 2 + 8 + 8) / 1000)


@pytest.mark.parametrize(
    ("op", "listed", "more", "groups"),
    [
        ("all_gather", [[0, 1]], "", [[0, 3], [1, 4], [2, 5]]),
        ("all_gather", [[0], [1]], CHANNEL, [[0, 1, 2], [3, 4, 5]]),
        (
            "all_gather",
            [[0, 5], [1, 4], [2, 3]],
            f"{CHANNEL}, use_global_device_ids",
            [[0, 5], [1, 4], [2, 3]],
        ),
        ("collective_broadcast", [[0, 2]], CHANNEL, [[0, 2], [3, 5]]),
        ("collective_permute", [[2, 1]], CHANNEL, [[2, 1], [5, 4]]),
        ("collective_permute", [[1, 0]], "", [[3, 0], [4, 1], [5, 2]]),
    ],
)
def test_groups_name_replicas_or_partitions_as_the_channel_says(tmp_path, op, listed, more, groups):
    key = "source_target_pairs" if "permute" in op else "replica_groups"
    table = f"{key} = dense<{listed}> : tensor<{len(listed)}x{len(listed[0])}xi64>"
    gathers = op == "all_gather"
    attributes = ", ".join(filter(None, (table, more, "all_gather_dim = 0 : i64" * gathers)))
    result = f"tensor<{4 * len(groups[0]) if gathers else 4}xf32>"
    traces = exported(
        tmp_path,
        "grid.mlir",
        f"""module attributes {{mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 3 : i32}} {{
          func.func @main(%x: tensor<4xf32>) -> {result} {{
            %y = stablehlo.tanh %x : tensor<4xf32>
            %z = "stablehlo.{op}"(%y) {{{attributes}}} : (tensor<4xf32>) -> {result}
            return %z : {result}
          }}
        }}""",
    )
    assert len(traces) == 6 and sorted(each.ranks for each in meetings(traces)) == groups


def test_only_what_was_timed_is_marked_as_measured(tmp_path):
    nodes = exported(tmp_path, "sharded.mlir", SHARDED, threads=1)[3].nodes
    assert [node.attrs["duration_source"] for node in nodes] == ["measured", "estimated"] * 2


def test_a_counted_loop_is_unrolled(tmp_path):
    nodes = exported(tmp_path, "loop.mlir", LOOP)[0].nodes
    assert [(node.attrs["num_ops"], node.data_deps) for node in nodes] == [(100, []), (100, [0]), (100, [1])]


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow"])
@pytest.mark.slow
def test_a_convolution_has_the_same_flops_from_each_framework(tmp_path, framework):
    if framework == "tensorflow":
        pytest.importorskip("tensorflow", reason="needs the extra `tensorflow`")
    nodes = exported(tmp_path, "models.py", MODELS, f":{framework}")[0].nodes
    assert sum(node.attrs["num_ops"] for node in nodes) == 2 * (2 * 8 * 8 * 8) * 27


@pytest.mark.parametrize(
    ("text", "ranks", "cause"),
    [
        (SHARDED, 2, "is written for 4 ranks"),
        (LOOP.replace("100x", "?x"), None, "dynamic size"),
        (LOOP.replace("constant 3", "constant 1000000000"), None, "more than the limit"),
        (SHARDED[:400], None, "invalid MLIR"),
    ],
    ids=["ranks", "dynamic", "long", "cut off"],
)
def test_bad_input_names_the_file_and_writes_nothing(tmp_path, monkeypatch, text, ranks, cause):
    monkeypatch.setattr("hotloop.bench.export.graph.MAX_OPS", 1000)
    with pytest.raises(HotloopError, match=f"model.mlir.*{cause}"):
        exported(tmp_path, "model.mlir", text, ranks=ranks)
    assert not (tmp_path / "et").exists()


def test_an_embedding_reads_the_rows_that_it_picks(tmp_path):
    model = "import torch\ndef f(): return torch.nn.Embedding(500, 16), torch.zeros(3, dtype=torch.long)"
    nodes = exported(tmp_path, "rows.py", model, ":f")[0].nodes
    assert sum(node.attrs["tensor_size"] for node in nodes) == 3 * 8 + 2 * (3 * 16 * 4)
