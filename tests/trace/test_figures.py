"""Each figure is what the recording says, and what it does not say stays unknown."""

import json
import resource

import pytest
import torch

import hotloop
from hotloop.cli.trace.tables import table
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.kernels import collective_named, is_nccl
from hotloop.trace.convert.rank import convert
from hotloop.trace.et.folder import read_traces
from hotloop.trace.et.graph import COMMUNICATION, Kind, Type
from hotloop.trace.et.operators import operators
from hotloop.trace.et.steps import count_steps
from hotloop.trace.obfuscate import obfuscate
from hotloop.trace.pytorch.link import link_files
from hotloop.trace.replay.plan import make_plans
from hotloop.trace.simulate import astra
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.simulate.network import Network
from hotloop.trace.validate import validate
from tests.trace.recording import Recording, T, analyse, collective, compute, message, run_of


def alone(recording, folder):
    """From the Kineto trace."""
    return convert(link_files(None, recording.save(folder)[1]))


def transfers(trace):
    return [node for node in trace.nodes if node.type in COMMUNICATION]


def errors(traces):
    return [str(problem) for problem in validate(traces) if problem.fatal]


def path(summary):
    return {(row["name"], row["on"]): row["ms"] for row in summary["critical_path"]}


@pytest.mark.parametrize(
    ("sized", "what_if", "milliseconds"),
    [
        (False, WhatIf(ranks=8, parallelism="data"), (3, 3)),
        (False, WhatIf(bandwidth=100, latency=0), (3, 3)),
        (True, WhatIf(bandwidth=2), (4, 3.5)),
        (True, WhatIf(bandwidth=2, latency=0, ranks=4, parallelism="data"), (4, 3.75)),
    ],
)
def test_a_transfer_of_unknown_size_keeps_its_time(sized, what_if, milliseconds):
    nodes = [collective(0, 3000, size=0), *[collective(1, 1000, 0, size=10**6)] * sized]
    result = estimate(run_of(nodes, nodes), what_if)
    assert (result["estimated_ms"], result["what_if_ms"]) == pytest.approx(milliseconds)
    assert "1 transfers of unknown size" in result["notes"][0]


def test_it_keeps_it_for_astra_sim_too(tmp_path):
    run = run_of(
        [collective(0, 3000, size=0), message(1, 21, 0, size=0, comm_dst=1)],
        [collective(0, 3000, size=0), message(1, 21, 0, size=0, comm_src=0)],
    )
    astra.export(run, network := Network(10, 1000), tmp_path)
    first, second = read_traces(tmp_path)[0].nodes
    assert (first.attrs["comm_type"], first.duration, network.micros(second, range(2))) == (
        Kind.BROADCAST,
        3000,
        21,
    )


@pytest.mark.parametrize(
    "kernel", ["ncclDevKernel_Generic_2(Args)", "rcclKernel", "ncclKernel_SendRecv_RING"]
)
def test_a_kernel_that_names_no_collective_is_of_unknown_kind(tmp_path, kernel):
    run = [
        Recording(rank, 2).op("aten::a", 0, 10, [T(1)]).kernel(kernel, 1, 10, 700).converted(tmp_path)
        for rank in range(2)
    ]
    rows = analyse(run)["communication"]
    assert [(row["kind"], row["bytes"], row["transfer_ms"]) for row in rows] == [("unknown", None, 0.69)]
    assert table("", rows).count("unknown") == 2 and errors(run) == errors(obfuscate(run)) == []
    assert make_plans(run, None, None, 1)[0].items[-1].size == -1
    astra.export(run, Network(), tmp_path / "astra")
    assert validate(read_traces(tmp_path / "astra")) == []


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("void vllm::cross_device_reduce_1stage<half, 4>(RankData*)", "all_reduce"),
        ("void (anonymous namespace)::two_shot_all_reduce_kernel<float>(float*)", "all_reduce"),
        ("void tensorrt_llm::kernels::oneShotAllReduceKernel<half>(Params)", "all_reduce"),
        ("multimem_all_gather_kernel", "all_gather"),
        ("void deep_ep::intranode::dispatch<8>(int4*)", "all_to_all"),
        ("void small_reduce_kernel<BlockAllReduce>(float*)", None),
        ("triton_poi_fused_all_reduce_mul_0", None),
        ("void at::native::scatter_gather_kernel<128>(int)", None),
    ],
)
def test_collectives_outside_nccl_are_known_by_name(kernel, kind):
    assert collective_named(kernel) == kind and not is_nccl(kernel)


def test_a_custom_all_reduce_and_its_copies_are_communication(tmp_path):
    recording = Recording().op("aten::relu", 0, 10).kernel("relu", 1, 10, 100)
    recording.op("engine::all_reduce", 10, 50, [3, T(1, (50,)), T(2, (50,))])
    for launch, start in ((11, 100), (41, 420)):
        recording.call("cudaMemcpyAsync", launch, launch + 1)
        recording.work("Memcpy DtoD", start, start + 20, category="gpu_memcpy")
    summary = analyse([recording.kernel("cross_device_reduce_2stage", 21, 120, 420).converted(tmp_path)])
    assert list(summary["communication"][0].values()) == ["all_reduce", "0", 1, 200, 0.34, 0]
    assert (summary["by_rank"][0]["compute_only_ms"], summary["critical_path_ms"]) == (0.09, 0.44)


def test_a_transfers_second_kernel_is_no_compute(tmp_path):
    recording = Recording().op("nccl:all_reduce", 0, 10, [T(1)])
    trace = recording.kernel("ncclKernel_a", 1, 10, 50).kernel("ncclKernel_b", 5, 50, 80).converted(tmp_path)
    assert [(n.transfer, n.size, n.duration) for n in trace.nodes if not n.on_host] == [
        ("all_reduce", 16, 70)
    ]


def test_mtias_kernels_and_copies_count_and_its_events_do_not(tmp_path):
    recording = Recording().op("aten::mm", 0, 1000)
    recording.event("mtia_runtime", "runFunction", 5, 10, 101, {"correlation": 9})
    for name, start, end, args in (
        ("fc-dtype_Float", 100, 400, {"correlation": 9}),
        ("event_wait", 400, 700, {}),
        ("dma_request", 700, 800, {"size": 64}),
    ):
        recording.event("mtia_ccp_events", name, start, end, 4, {"stream": 1, **args})
    summary = analyse([trace := alone(recording, tmp_path)])
    assert (summary["by_rank"][0]["compute_only_ms"], summary["by_rank"][0]["idle_ms"]) == (0.4, 0.6)
    assert [(n.attrs["role"], n.attrs.get("tensor_size")) for n in trace.nodes[1:]] == [
        ("kernel", None),
        ("copy", 64),
    ]


def test_work_of_the_step_before_is_waited_for_and_not_counted(tmp_path):
    recording = Recording().op("ProfilerStep#1", 0, 100).op("aten::mm", 0, 100)
    for recording.correlation, name, start in ((40, "old", -200), (41, "ncclKernel_Generic", 300)):
        recording.work(name, start, start + 500)
    summary = analyse([recording.kernel("gemm", 5, 800, 1000).converted(tmp_path)])
    assert [(row["name"], row["device_ms"]) for row in summary["operators"]] == [("aten::mm", 0.2)]
    assert (summary["communication"], summary["by_rank"][0]["idle_ms"]) == ([], 0)
    assert path(summary) == {
        ("[work launched before the trace]", "waiting"): 0.8,
        ("aten::mm", "device"): 0.2,
    }


def test_work_stays_where_no_launch_is_recorded_at_all(tmp_path):
    recording = Recording().op("ProfilerStep#1", 0, 100).call("cudaDeviceSynchronize", 90, 95)
    recording.correlation = 40
    assert analyse([recording.work("k", 10, 60).converted(tmp_path)])["operators"][0]["device_ms"] == 0.05


@pytest.mark.parametrize("call", ["hipMemcpyWithStream", "cudaMemcpy", "cudaStreamSynchronize"])
def test_a_wait_for_unrecorded_work_stays_on_the_critical_path(tmp_path, call):
    recording = Recording().op("aten::copy_", 0, 50_020)
    if "Memcpy" in call:
        recording.call(call, 10, 50_010).work("Memcpy DtoH", 50_000, 50_010, category="gpu_memcpy")
    else:
        recording.kernel("k", 5, 50_000, 50_010).call(call, 10, 50_010)
    summary = analyse(run := [recording.converted(tmp_path)])
    assert summary["critical_path_ms"] == pytest.approx(50.02, abs=0.01)
    assert next(iter(path(summary))) == ("[aten::copy_ waiting for the device]", "waiting")
    assert summary["by_rank"] == analyse(obfuscate(run))["by_rank"]
    assert summary["by_rank"][0]["compute_only_ms"] == summary["operators"][0]["device_ms"] == 0.01


def test_kineto_alone_gives_an_nccl_send_its_peer_and_group(tmp_path):
    said = {"Collective name": "send", "Dst Rank": 6, "In msg nelems": 5, "dtype": "Half"}
    said |= {"Process Group Name": "4", "Process Group Ranks": "[2, 4, 6]"}
    recording = (
        Recording(2, 8).op("record_param_comms", 0, 10, **said).kernel("ncclKernel_SendRecv", 1, 9, 20)
    )
    (send,) = transfers(trace := alone(recording, tmp_path))
    assert (send.type, send.attrs["comm_dst"], send.size, trace.groups) == (
        Type.SEND,
        6,
        10,
        {"4": [2, 4, 6]},
    )


@pytest.mark.slow
def test_kineto_alone_gives_gloos_transfers_as_the_host_trace_does(gloo, captured):
    keys = ("comm_type", "comm_src", "comm_dst", "comm_tag", "comm_root", "pg_name")
    run = [convert(link_files(None, captured / f"kineto.{rank}.json")) for rank in range(2)]
    found, wanted = (
        (
            [list(map(node.attrs.get, keys)) for trace in each for node in transfers(trace)],
            {(row["kind"], row["group"]): row["bytes"] for row in analyse(each)["communication"]},
        )
        for each in (run, gloo)
    )
    assert found == wanted and errors(run) == []


def test_kineto_alone_gives_the_same_costs_or_none(tmp_path):
    layers = [
        torch.nn.Conv2d(4, 6, (3, 2), stride=2, padding=(2, 0), dilation=(2, 1), groups=2),
        torch.nn.ConvTranspose2d(6, 2, 3, stride=2, output_padding=1),
        torch.nn.Flatten(1, 2),
        torch.nn.Conv1d(24, 3, 3, padding=1),
        torch.nn.Tanh(),
        torch.nn.Linear(10, 3),
    ]
    model, x = torch.nn.Sequential(*layers), torch.ones(5, 4, 9, 8)
    with hotloop.capture(tmp_path):
        (model(x) * torch.ones(7, 1, 1, 1)).sum().backward()
    host, device = tmp_path / "host.0.json", tmp_path / "kineto.0.json"
    names = ("aten::convolution", "aten::addmm", "aten::mm", "aten::mul", "aten::tanh")
    both, one = (convert(link_files(each, device)).nodes for each in (host, None))
    assert [n.attrs.get("num_ops") for n in one if "conv" in n.name] == [
        n.attrs.get("num_ops") for n in both if "conv" in n.name
    ]
    costs = [
        [(n.attrs["num_ops"], n.attrs["tensor_size"]) for n in own if n.name in names] for own in (both, one)
    ]
    assert costs[0] == costs[1] and min(costs[0]) > (0, 0)
    document = json.loads(device.read_text())
    for event in document["traceEvents"]:
        event.get("args", {}).pop("Concrete Inputs", None)
    device.write_text(json.dumps(document))
    flops = {row["name"]: row["flops"] for row in analyse([convert(link_files(None, device))])["operators"]}
    assert flops["aten::conv2d"] is None and flops["aten::linear"] == 2 * 15 * 10 * 3


@pytest.mark.parametrize("with_host", [True, False])
def test_dtensors_operators_have_the_ranks_shapes(captured, with_host):
    sharded = captured.with_name("sharded")
    trace = convert(link_files(sharded / "host.0.json" if with_host else None, sharded / "kineto.0.json"))
    products = [row for row in analyse([trace])["shapes"] if "mm" in row["name"] or "linear" in row["name"]]
    assert [(row["shapes"], row["calls"], row["flops"]) for row in products] == [
        ("8x16, 16x12", 2, 2 * 2 * 8 * 16 * 12)
    ]
    assert sum(n.attrs.get("num_ops", 0) for n in trace.nodes) == sum(
        o.total("num_ops") for o in operators(trace)
    )
    assert not any("24" in each.node.inputs.shapes for each in operators(trace))


def test_a_product_inside_itself_is_a_subclasss_too(tmp_path):
    recording = Recording().op("aten::mm", 0, 50, [T(1, (2, 3)), T(2, (3, 8))], [T(3, (2, 8))])
    trace = recording.op("aten::mm", 10, 40, [T(4, (2, 3)), T(5, (3, 4))], [T(6, (2, 4))]).converted(tmp_path)
    assert [(row["shapes"], row["flops"]) for row in analyse([trace])["shapes"]] == [("2x3, 3x4", 48)]


def test_waiting_in_collectives_that_overlap_counts_once():
    """Rank 0 starts three at once, and rank 1 joins 9 ms later."""
    run = run_of(
        [compute(0, 100), *(collective(n, 10_000, 0) for n in (1, 2, 3))],
        [compute(0, 9100), *(collective(n, 1000, 0) for n in (1, 2, 3))],
    )
    for timed in (False, True):
        for trace in run:
            for node in trace.nodes[1:]:
                node.start = trace.nodes[0].duration * timed
        summary = analyse(run)
        assert (
            summary["by_rank"][0]["communication_only_ms"],
            summary["by_rank"][1]["delayed_others_ms"],
        ) == (10, 9)
        assert (summary["communication"][0]["transfer_ms"], summary["communication"][0]["waiting_ms"]) == (
            1,
            4.5,
        )


@pytest.mark.parametrize(
    ("pattern", "milliseconds"),
    [("nccl*", 0.505), ("ncclKernel*", 0.51), ("all_reduce", 0.51), ("nccl:all_reduce", 0.505), ("*", 1.005)],
)
def test_speed_reaches_the_transfers_that_it_names(tmp_path, pattern, milliseconds):
    recording = Recording().op("c10d::allreduce_", 0, 10, [[T(1)], "<Object>"]).op("nccl:all_reduce", 0, 10)
    trace = recording.kernel("ncclKernel_AllReduce", 1, 10, 1010).converted(tmp_path)
    assert estimate([trace], WhatIf(speeds={pattern: 2}))["what_if_ms"] == pytest.approx(milliseconds)


def test_more_ranks_reach_every_group_of_all_ranks_or_it_is_said():
    nodes = [collective(0, 1000, size=10**6, pg_name="5")]
    assert (
        estimate(run_of(nodes, nodes, groups={"5": [0, 1]}), WhatIf(ranks=4, parallelism="data"))[
            "what_if_ms"
        ]
        == 1.5
    )
    assert "change nothing" in estimate(run_of([compute(0, 5)]), WhatIf(bandwidth=1))["notes"][0]


def costs_by_name(trace):
    return {row["name"]: (row["flops"], row["bytes"]) for row in analyse([trace])["operators"]}


@pytest.mark.parametrize("with_host", [True, False])
def test_work_without_a_formula_is_unknown_and_not_free(tmp_path, with_host):
    x, lstm, sparse = torch.randn(6, 6), torch.nn.LSTM(6, 4), torch.eye(6).to_sparse()
    rows, batch = torch.zeros(2, dtype=torch.long), x[None]
    with hotloop.capture(tmp_path):
        lstm(batch), torch.linalg.inv(x), torch.fft.fft(x), torch.mm(sparse, x), torch.special.i0(x)
        x.t(), x.reshape(-1), torch.nn.functional.linear(x, x), x.index_select(1, rows)
    host = tmp_path / "host.0.json" if with_host else None
    found = costs_by_name(convert(link_files(host, tmp_path / "kineto.0.json")))
    for name in ("linalg_inv", "fft_fft", "mm", "special_i0"):
        assert found[f"aten::{name}"] == (None, None)
    # Without oneDNN, an LSTM is made of products that are counted.
    assert found["aten::lstm"][0] is None or found["aten::lstm"][0] >= 2 * 6 * 16 * (6 + 4)
    assert found["aten::t"] == found["aten::reshape"] == (0, 0)
    assert found["aten::linear"] == (2 * 6**3, 3 * 36 * 4)
    assert found["aten::index_select"] == (0, 2 * 12 * 4)


def test_kernels_of_graphs_and_of_other_libraries_have_unknown_costs(tmp_path):
    recording = Recording().op("lib::attend", 0, 50, [T(1)]).op("aten::fill_", 5, 10, [T(1), 0.0], [T(1)])
    recording.kernel("fill", 6, 10, 12).kernel("attend", 20, 25, 90)
    recording.op("aten::relu", 100, 110, [T(1)], [T(2)]).kernel("relu", 101, 110, 115)
    recording.call("cudaGraphLaunch", 120, 125).work("gemm", 130, 190)
    assert costs_by_name(recording.converted(tmp_path)) == {
        "lib::attend": (None, None),
        "gemm": (None, None),
        "aten::relu": (4, 32),
    }


def test_products_of_amds_8_bit_floats_and_attention_with_narrow_values_are_counted(tmp_path):
    left, right = T(1, (2, 3), "c10::Float8_e4m3fnuz"), T(2, (3, 5), "c10::Float8_e4m3fnuz")
    heads = [T(3, (1, 2, 7, 24)), T(4, (1, 2, 9, 24)), T(5, (1, 2, 9, 16))]
    recording = Recording().op("aten::_scaled_mm", 0, 10, [left, right], [T(6, (2, 5))])
    recording.op("aten::_scaled_dot_product_efficient_attention", 20, 30, heads, [T(7, (1, 2, 7, 16))])
    scaled, attention = costs_by_name(recording.converted(tmp_path)).values()
    assert scaled == (2 * 2 * 3 * 5, 6 + 15 + 40)
    assert attention[0] == 2 * (2 * 7 * 9) * (24 + 16)


@pytest.mark.parametrize(("done", "whole"), [(700, 1100), (1500, 1600)])
def test_a_transfer_that_gloo_takes_up_during_the_call_keeps_its_time(tmp_path, done, whole):
    recording = Recording().op("c10d::allreduce_", 0, 1000, [[T(1)], "<Object>"])
    recording.op("gloo:all_reduce", 200, done, [T(1)], thread=2)
    trace = recording.op("aten::relu", whole - 100, whole, [T(1)], [T(2)]).converted(tmp_path)
    summary = analyse([trace])
    assert summary["communication"][0]["transfer_ms"] == pytest.approx((done - 200) / 1000)
    assert summary["critical_path_ms"] == summary["recorded_ms"] == whole / 1000


def test_a_capture_that_cannot_be_written_names_the_cause(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    x = torch.ones(2)
    try:
        with pytest.raises(HotloopError, match="File too large"), hotloop.capture(tmp_path / "out"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
            for _ in range(1500):
                x.neg()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any((tmp_path / "out").glob("*"))


def test_the_empty_step_at_the_end_of_a_loop_does_not_count(tmp_path):
    x, path = torch.ones(4), str(tmp_path / "kineto.json")
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=9)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=lambda p: p.export_chrome_trace(path)) as p:
        for _ in range(3):
            x.neg()
            p.step()
    summary = analyse([convert(link_files(None, tmp_path / "kineto.json"))])
    assert (summary["steps"], summary["operators"][0]["calls"]) == (2, 1)


def test_ranks_with_different_numbers_of_steps_get_no_figure_per_step(tmp_path):
    def steps(count):
        recording = Recording()
        for n in range(count):
            recording.op(f"ProfilerStep#{n}", 100 * n, 100 * n + 100).op("aten::mm", 100 * n, 100 * n + 50)
        return recording.converted(tmp_path)

    assert count_steps([steps(2), steps(2)]) == 2
    with pytest.raises(HotloopError, match="between 2 and 3 steps"):
        count_steps([steps(2), steps(3)])


def test_a_reduce_scatter_gets_its_own_span_although_storages_are_used_again(tmp_path):
    recording = Recording(0, 2)
    for start, given, copy in ((0, 1, 2), (5000, 3, 1)):
        recording.op("c10d::_reduce_scatter_base_", start, start + 10, [T(9, (2,)), T(given)])
        recording.op("gloo:all_reduce", start + 10, start + 310, [T(copy)], thread=2)
    assert [node.duration for node in transfers(recording.converted(tmp_path))] == [300, 300]
