"""A schedule assumes that no argument overlaps one that is written. If one does, the original runs."""

import copy
from itertools import combinations
from typing import Any

from dace import SDFG, InterstateEdge, Language, Memlet, data, dtypes, symbolic
from dace.properties import CodeBlock
from dace.sdfg.state import ConditionalBlock, ControlFlowRegion
from dace.utils import find_new_name

APART = "apart"
"""The label of the branch that holds the schedule."""


def array_arguments(sdfg: SDFG) -> list[str]:
    """Without the results, which are allocated for the call."""
    return [
        name
        for name, array in sorted(sdfg.arrays.items())
        if isinstance(array, data.Array) and not array.transient and not name.startswith("__return")
    ]


def written_arguments(sdfg: SDFG) -> set[str]:
    stored = (node.data for state in sdfg.states() for node in state.data_nodes() if state.in_degree(node))
    return set(stored) & set(array_arguments(sdfg))


def pairs_at_risk(sdfg: SDFG) -> list[tuple[str, str]]:
    written = written_arguments(sdfg)
    return [pair for pair in combinations(array_arguments(sdfg), 2) if written.intersection(pair)]


def allow_overlap(sdfg: SDFG) -> None:
    """Keeps the compiler from assuming that the arguments are apart."""
    for name in array_arguments(sdfg):
        sdfg.arrays[name].may_alias = True


def guard_overlap(sdfg: SDFG, original: SDFG, pairs: list[tuple[str, str]]) -> None:
    """Moves the program into a branch, and `original` into the other. They share arrays by name."""
    apart = ControlFlowRegion(APART, sdfg=sdfg)
    blocks, edges, first = list(sdfg.nodes()), list(sdfg.edges()), sdfg.start_block
    for block in blocks:
        sdfg.remove_node(block)
    for block in blocks:
        apart.add_node(block, is_start_block=block is first)
    for edge in edges:
        apart.add_edge(edge.src, edge.dst, edge.data)
    start = sdfg.add_state("test_overlap", is_start_block=True)
    flag = _test(sdfg, start, pairs)
    sdfg.add_node(branches := ConditionalBlock("unless_overlapping", sdfg=sdfg))
    sdfg.add_edge(start, branches, InterstateEdge())
    branches.add_branch(CodeBlock(f"not {flag}"), apart)
    branches.add_branch(None, overlapping := ControlFlowRegion("overlapping", sdfg=sdfg))
    _call(sdfg, overlapping, original)
    sdfg.reset_cfg_list()


def _opaque(pointer: str) -> str:
    """The arguments are declared `restrict`, so the compiler must not see where a pointer comes from."""
    return f'asm volatile("" : "+r"({pointer}));'


def _test(sdfg: SDFG, state: Any, pairs: list[tuple[str, str]]) -> str:
    flag, _ = sdfg.add_scalar("overlaps", dtypes.bool_, transient=True, find_new_name=True)
    number = {name: n for n, name in enumerate(sorted({name for pair in pairs for name in pair}))}
    lines = []
    for name, n in number.items():
        array = sdfg.arrays[name]
        steps = (
            f"int64_t({symbolic.symstr(size - 1, cpp_mode=True)}) * ({symbolic.symstr(step, cpp_mode=True)})"
            for size, step in zip(array.shape, array.strides, strict=True)
        )
        lines.append(f"uintptr_t __start{n} = uintptr_t(__array{n}); {_opaque(f'__start{n}')}")
        lines.append(f"uintptr_t __end{n} = __start{n} + (1 + {' + '.join(steps)}) * {array.dtype.bytes};")
    tests = (
        f"(__start{number[a]} < __end{number[b]} && __start{number[b]} < __end{number[a]})" for a, b in pairs
    )
    lines.append(f"__out = {' || '.join(tests)};")
    inputs = {f"__array{n}": dtypes.pointer(sdfg.arrays[name].dtype) for name, n in number.items()}
    tasklet = state.add_tasklet("overlap", inputs, {"__out": None}, "\n".join(lines), Language.CPP)
    for name, n in number.items():
        whole = Memlet.from_array(name, sdfg.arrays[name])
        state.add_edge(state.add_access(name), None, tasklet, f"__array{n}", whole)
    state.add_edge(tasklet, "__out", state.add_access(flag), None, Memlet(flag))
    return flag


def _call(sdfg: SDFG, region: ControlFlowRegion, original: SDFG) -> None:
    original.name, original.arg_names = "original", []
    for code in ("global_code", "init_code", "exit_code"):
        setattr(original, code, {"frame": CodeBlock("", Language.CPP)})  # The outer SDFG has it.
    allow_overlap(original)
    reads, writes = set[str](), set[str]()
    for state in original.states():
        for node in state.data_nodes():
            (writes if state.in_degree(node) else reads).add(node.data)
            reads.update([node.data] if state.out_degree(node) else [])
    outer = {}
    for name in [name for name, array in original.arrays.items() if not array.transient]:
        inner = name
        if name.startswith("__return"):  # DaCe reserves these names for the outermost SDFG.
            original.replace(name, inner := find_new_name("result", {*original.arrays, *original.symbols}))
            for names in (reads, writes):
                names.update([inner] if name in names else [])
        outer[inner] = name
    before = region.add_state("hide_pointers", is_start_block=True)
    for name in [name for name in outer if isinstance(original.arrays[name], data.Array)]:
        outer[name] = _hidden(sdfg, before, outer[name], original.arrays[name])
    state = region.add_state_after(before, "run_original")
    inputs = [name for name in outer if name in reads or name not in writes]
    outputs = [name for name in outer if name in writes]
    symbols = {name: symbolic.symbol(name, original.symbols.get(name)) for name in original.free_symbols}
    nested = state.add_nested_sdfg(original, dict.fromkeys(inputs), dict.fromkeys(outputs), symbols)
    for name in inputs:
        whole = Memlet.from_array(outer[name], sdfg.arrays[outer[name]])
        state.add_edge(state.add_access(outer[name]), None, nested, name, whole)
    for name in outputs:
        whole = Memlet.from_array(outer[name], sdfg.arrays[outer[name]])
        state.add_edge(nested, name, state.add_access(outer[name]), None, whole)


def _hidden(sdfg: SDFG, state: Any, name: str, like: data.Array) -> str:
    """A reference to the array that may point anywhere, as far as the compiler knows.

    DaCe wants its sizes spelled as in `like`, which is the array inside the nested SDFG.
    """
    array = sdfg.arrays[name]
    reference = data.Reference.view(copy.deepcopy(like))
    reference.transient, reference.lifetime, reference.may_alias = True, dtypes.AllocationLifetime.Scope, True
    own = sdfg.add_datadesc(f"{name.strip('_')}_anywhere", reference, find_new_name=True)
    pointer, code = dtypes.pointer(array.dtype), f"__out = ({array.dtype.ctype}*)__in; {_opaque('__out')}"
    tasklet = state.add_tasklet("hide", {"__in": pointer}, {"__out": pointer}, code, Language.CPP)
    state.add_edge(state.add_access(name), None, tasklet, "__in", Memlet.from_array(name, array))
    (node := state.add_access(own)).add_in_connector("set")
    state.add_edge(tasklet, "__out", node, "set", Memlet.from_array(own, reference))
    return own
