"""The graph of small made-up runs, with the faults that MLCommons' converter is known for."""

from random import Random

import pytest

from hotloop.trace.convert.costs import cost_of
from hotloop.trace.et.graph import Arguments, Kind, Type
from hotloop.trace.simulate import schedule
from hotloop.trace.validate import validate
from tests.trace.recording import BACKWARD, Recording, T, fields, named, waits_for

NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)"


def length(trace):
    return schedule.run([trace]).complete([trace]).micros


def host_time(trace):
    return sum(node.duration for node in trace.nodes if node.on_host)


def test_every_moment_of_a_thread_is_in_one_node(tmp_path):
    recording = (
        Recording().op("ProfilerStep#3", 0, 500).op("aten::linear", 100, 300).op("aten::addmm", 120, 280)
    )
    trace = recording.op("aten::relu", 400, 450).converted(tmp_path)
    assert [
        (node.name, node.start, node.duration, node.data_deps, node.ctrl_deps) for node in trace.nodes
    ] == [
        ("ProfilerStep#3", 0, 100, [], []),
        ("aten::linear", 100, 40, [0], [0]),
        ("aten::addmm", 120, 160, [1], [1]),
        ("[between operators]", 300, 100, [2], [0]),
        ("aten::relu", 400, 50, [3], [0]),
        ("[between operators]", 450, 50, [4], [0]),
    ]
    assert trace.nodes[0].attrs["step"] == 3


def test_short_ops_keep_their_sum(tmp_path):
    recording = Recording()
    for n in range(100):
        recording.op("aten::t", 0.25 * n, 0.25 * (n + 1))
    assert host_time(recording.converted(tmp_path)) == 25


def test_depth_needs_no_recursion(tmp_path):
    recording = Recording()
    for n in range(1500):
        recording.op("scope", n, 3000 - n)
    assert length(recording.converted(tmp_path)) == 3000


def test_waiting_for_backward_is_no_work(tmp_path):
    recording = Recording().op("ProfilerStep#0", 0, 1200).op("aten::forward", 0, 100)
    recording.op(BACKWARD, 150, 500, thread=2).op("aten::first", 160, 490, thread=2)
    recording.op(BACKWARD + "1", 520, 1000, thread=2).op("aten::last", 530, 1000, thread=2)
    trace = recording.op("aten::update", 1100, 1200).converted(tmp_path)
    assert host_time(trace) == length(trace) == 1200
    assert waits_for(trace, "aten::first", "aten::forward") and waits_for(trace, "aten::update", "aten::last")


def test_a_helper_thread_runs_beside_the_main_one(tmp_path):
    recording = Recording().op("ProfilerStep#0", 0, 9000).op("aten::pin", 100, 200, thread=2)
    trace = (
        recording.op("aten::pin_again", 5000, 5100, outputs=[T(1)], thread=2)
        .op("aten::use", 8000, 9000, [T(1)])
        .converted(tmp_path)
    )
    assert (host_time(trace), length(trace)) == (9200, 9000) and waits_for(
        trace, "aten::use", "aten::pin_again"
    )


@pytest.mark.parametrize(
    "call", ["cudaLaunchKernel", "cudaGraphLaunch", "cuLaunchKernelEx", "hipExtModuleLaunchKernel"]
)
def test_any_call_can_launch_and_a_stream_keeps_its_order(tmp_path, call):
    recording = Recording().op("aten::a", 0, 10).call(call, 1, 9).work("k", 20, 120)
    recording.op("aten::b", 10, 20).call("cudaMemsetAsync", 11, 12).work(
        "Memset", 120, 125, category="gpu_memset"
    )
    trace = recording.converted(tmp_path)
    assert named(trace, "k").ctrl_deps == [named(trace, "aten::a").id]
    assert waits_for(trace, "Memset", "k") and waits_for(trace, "Memset", "aten::b") and length(trace) == 115


def test_a_kernel_without_a_correlation_is_kept(tmp_path):
    recording = Recording().op("aten::a", 0, 10)
    recording.correlation = -1
    trace = recording.work("known", 20, 30, **{"External id": 2}).work("orphan", 30, 40).converted(tmp_path)
    assert waits_for(trace, "known", "aten::a") and waits_for(trace, "orphan", "known")


@pytest.mark.parametrize(
    "call", ["cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaEventSynchronize", "hipDeviceSynchronize"]
)
def test_waiting_for_the_device_is_no_work(tmp_path, call):
    recording = (
        Recording()
        .op("aten::a", 0, 10)
        .kernel("k", 1, 10, 1000)
        .op("aten::item", 10, 1020)
        .call(call, 20, 1002)
    )
    trace = recording.op("aten::b", 1020, 1030).converted(tmp_path)
    assert waits_for(trace, "aten::b", "k") and (host_time(trace), length(trace)) == (50, 1030)


@pytest.mark.parametrize(("memory", "blocks"), [("Pageable", True), ("Pinned", False)])
def test_a_copy_to_pageable_memory_blocks(tmp_path, memory, blocks):
    copy = f"Memcpy DtoH (Device -> {memory})"
    recording = (
        Recording()
        .op("aten::copy_", 0, 100)
        .call("cudaMemcpyAsync", 1, 99)
        .work(copy, 5, 90, category="gpu_memcpy")
    )
    assert waits_for(recording.op("aten::b", 100, 110).converted(tmp_path), "aten::b", copy) == blocks


def test_streams_follow_tensors_and_events_and_nothing_else(tmp_path):
    recording = Recording().op("aten::a", 0, 10, outputs=[T(1)]).kernel("writes", 1, 10, 12)
    recorded = recording.call("cudaEventRecord", 5, 6).correlation
    recording.op("aten::b", 10, 20, [T(1)]).kernel("reads", 11, 15, 20, stream=8)
    recording.op("aten::c", 20, 30, [T(2)]).kernel("apart", 21, 25, 30, stream=9).call(
        "cudaStreamWaitEvent", 31, 32
    )
    sync = {"wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": recorded}
    recording.work("Stream Wait Event", 31, 32, 10, "cuda_sync", **sync)
    trace = recording.op("aten::d", 40, 50).kernel("after event", 41, 45, 50, stream=10).converted(tmp_path)
    assert [waits_for(trace, name, "writes") for name in ("reads", "apart", "after event")] == [
        True,
        False,
        True,
    ]


def test_an_nccl_collective_is_its_kernel(tmp_path):
    recording = Recording(1, 4).op("aten::a", 0, 10).kernel("k", 1, 5, 15)
    recording.groups = [{"pg_name": "a hash", "ranks": [1, 3]}]
    recording.op("c10d::_allgather_base_", 10, 30, [T(2, (200,)), T(1, (100,)), "<Object>", -1])
    recording.op("record_param_comms", 12, 28, [T(1, (100,)), 1, ["a hash", "mesh"], 0, "_allgather_base"])
    recording.kernel(NCCL, 15, 20, 400, stream=9).op("aten::b", 30, 40, [T(2)]).kernel("use", 31, 400, 410)
    trace = recording.converted(tmp_path)
    node = named(trace, NCCL)
    assert (node.type, node.transfer, node.size, node.duration, node.on_host) == (
        Type.COLLECTIVE,
        "all_gather",
        400,
        380,
        False,
    )
    assert node.group.isdigit() and trace.groups == {node.group: [1, 3]}
    assert (
        waits_for(trace, NCCL, "k")
        and waits_for(trace, "use", NCCL)
        and not waits_for(trace, "aten::b", NCCL)
    )


def test_a_batch_of_sends_and_receives_shares_its_kernel(tmp_path):
    recording = Recording(2, 4)
    recording.groups = [{"pg_name": "1", "ranks": [2, 3]}]
    for start, name in ((0, "send"), (20, "recv_")):
        recording.op(f"c10d::{name}", start, start + 10, [[T(1)], "<Object>", 1, 5])
        recording.op("record_param_comms", start + 1, start + 9, **{"Process Group Name": "1"})
    trace = (
        recording.op("nccl:coalesced", 40, 50)
        .kernel("ncclDevKernel_SendRecv", 41, 50, 90)
        .converted(tmp_path)
    )
    found = [
        (n.type, n.duration, *map(n.attrs.get, ("comm_src", "comm_dst", "comm_tag")))
        for n in trace.nodes
        if not n.on_host
    ]
    assert found == [(Type.SEND, 40, 2, 3, 5), (Type.RECV, 40, 3, 2, 5)]


def test_nccls_own_label_is_enough(tmp_path):
    recording = Recording().op("nccl:send", 0, 10, [T(1, (8,))]).kernel("ncclKernel_SendRecv_RING", 1, 5, 9)
    assert [(node.type, node.size) for node in recording.converted(tmp_path).nodes[1:2]] == [(Type.SEND, 32)]


def gloo_step(blocking):
    schema = "c10d::allreduce_(Tensor[] tensors, bool async_op=True, int timeout=-1)"
    recording = Recording().op("ProfilerStep#0", 0, 1000)
    recording.op("c10d::allreduce_", 0, 20, [[T(1, (50,))], "<Object>", not blocking, -1], schema=schema)
    return recording.op("gloo:all_reduce", 30, 900, [T(1, (50,))], thread=2)


def test_a_gloo_collective_overlaps_until_its_result_is_used(tmp_path):
    recording = gloo_step(False).op("aten::other", 40, 500, [T(2)]).op("aten::copy_", 800, 810, thread=2)
    trace = recording.op("aten::use", 920, 1000, [T(1)]).converted(tmp_path)
    node = named(trace, "gloo:all_reduce")
    assert (node.attrs["comm_type"], node.size, node.duration, node.on_host) == (
        Kind.ALL_REDUCE,
        200,
        880,
        False,
    )
    assert not waits_for(trace, "aten::other", node.name) and waits_for(trace, "aten::use", node.name)
    assert (host_time(trace), length(trace)) == (600, 1000)


def test_a_blocking_gloo_collective_holds_up_whatever_follows(tmp_path):
    trace = gloo_step(True).op("aten::other", 890, 1000, [T(2)]).converted(tmp_path)
    assert waits_for(trace, "aten::other", "gloo:all_reduce") and (host_time(trace), length(trace)) == (
        130,
        1000,
    )


@pytest.mark.parametrize("seed", range(25))
def test_any_timeline_gives_a_sound_graph(tmp_path, seed):
    """Clocks that disagree, and ops that overlap without nesting, included."""
    rng, recording = Random(seed), Recording()
    names = [
        "aten::mm",
        "scope",
        BACKWARD,
        "c10d::allreduce_",
        "gloo:all_reduce",
        "nccl:all_reduce",
        "ProfilerStep#1",
    ]
    for start in sorted(rng.randrange(300) for _ in range(60)):
        tensor, thread = T(rng.randrange(1, 5)), rng.choice([1, 1, 2, 3])
        recording.op(
            rng.choice(names), start, start + rng.choice([0, 1, 5, 80]), [[tensor], tensor], [tensor], thread
        )
        moment = rng.randrange(300)
        recording.call(
            rng.choice(["cudaLaunchKernel", "cudaMemcpy", "cudaStreamSynchronize"]),
            moment,
            moment + 9,
            thread,
        )
        recording.work(rng.choice(["k", NCCL]), begin := rng.randrange(300), begin + 20, rng.randrange(3))
    trace = recording.converted(tmp_path)
    assert all(0 <= dep < node.id for node in trace.nodes for dep in node.deps)
    assert [str(problem) for problem in validate([trace]) if problem.fatal] == []


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "cost"),
    [
        ("addmm", [T(1, (5,)), T(2, (2, 3)), T(3, (3, 5)), 1, 1], [T(4, (2, 5))], (60, 144)),
        ("bmm", [T(1, (7, 2, 3)), T(2, (7, 3, 5))], [T(3, (7, 2, 5))], (420, 868)),
        (
            "convolution",
            [T(1, (1, 4, 6, 6)), T(2, (8, 2, 3, 3)), None, [1], [0], [1], False, [0], 2],
            [T(3, (1, 8, 4, 4))],
            (4608, 1664),
        ),
        ("add_", [T(1, (10,), "double"), T(2, (1,), "double"), 1], [T(1, (10,), "double")], (10, 168)),
        ("_foreach_mul_", [[T(1, (10,)), T(2, (6,))], 0.5], [], (16, 128)),
        ("embedding", [T(1, (1000, 8)), T(2, (3,), "long int")], [T(3, (3, 8))], (0, 192)),
        ("linear", [T(1, (2, 3)), T(2, (5, 3))], [T(3, (2, 5))], None),
        ("mm", [T(1, (2, 3))], [], None),
    ],
)
def test_flops_and_bytes(name, inputs, outputs, cost):
    sides = (Arguments(*map(repr, fields(side).values())) for side in (inputs, outputs))
    assert cost_of(f"aten::{name}", *sides) == cost


def test_an_operators_cost_is_counted_once_on_its_longest_kernel(tmp_path):
    recording = Recording().op("aten::mm", 0, 20, [T(1, (2, 3)), T(2, (3, 5))], [T(3, (2, 5))])
    recording.op("aten::copy_", 1, 5, [T(4), T(5)]).kernel("short", 2, 5, 6).kernel("long", 10, 15, 50)
    assert {
        n.name: n.attrs["num_ops"] for n in recording.converted(tmp_path).nodes if "num_ops" in n.attrs
    } == {"long": 60}
