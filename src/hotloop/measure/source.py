"""Generated code as plain data, which can be pickled, hashed and built without the SDFG."""

import copy
import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop.codegen.c import Version
from hotloop.runtime.layout import Argument
from hotloop.support.errors import HotloopError
from hotloop.support.results import brief
from hotloop.tree.expr import UnsupportedError

if TYPE_CHECKING:
    from dace import SDFG

    from hotloop.schedule.space import Candidate
    from hotloop.tree.nodes import Tree

NAME = "hotloop_kernel"
"""Every SDFG is generated under this name, so that equal programs give equal code."""

SCALAR_BUILD = "-O1"
"""GCC vectorises nothing then, and takes two thirds of the time. It is for code that is never timed."""

_DIRECTIVE = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_INCLUDE = re.compile(r"^[ \t]*#include.*\n", re.MULTILINE)
_PRELUDE = re.compile(r"#ifndef HOTLOOP_PRELUDE.*?#endif  // HOTLOOP_PRELUDE\n?", re.DOTALL)
_EXACT = ("-fsigned-zeros", "-fno-reciprocal-math", "-ffp-contract=off")
_COMMENT = re.compile(r"^[ \t]*//.*\n", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    key: str
    """A hash of the code, whatever the SDFG was called."""
    prelude: str
    """Includes and global declarations. Only sources with the same prelude share a translation unit."""
    body: str
    shareable: bool
    """False where the body holds global code that could reach a neighbour."""
    arguments: tuple[Argument, ...]
    environments: tuple[str, ...]
    """DaCe's library environments, by name. The toolchain turns them into flags."""
    flags: tuple[str, ...] = ()
    """Further ones for the compiler."""
    c: Version | None = field(default=None, compare=False, repr=False)
    """None for DaCe's code."""

    @property
    def generator(self) -> str:
        return "c" if self.c else "dace"


def exact(source: Source) -> Source:
    """The same code with every operation rounded as written, which DaCe's default flags do not ask for."""
    return source if source.c else with_flags(source, *_EXACT)


def with_flags(source: Source, *flags: str) -> Source:
    key = hashlib.sha256(f"{source.key} {flags}".encode()).hexdigest()[:24]
    return replace(source, key=key, flags=(*source.flags, *flags))


def dace_source(candidate: "Candidate") -> Source:
    """For timing, where there is no `own_source`: only at its specialised sizes, and for separate arrays."""
    return generate_source(candidate.sdfg(general=False), consume=True, draft=True)


def own_source(tree: "Tree") -> Source | None:
    """None where only DaCe can generate the code."""
    from hotloop.measure.c_source import c_source

    try:
        return c_source(tree)
    except UnsupportedError:
        return None


def generate_source(
    sdfg: "SDFG", *, consume: bool = False, validate: bool = False, draft: bool = False
) -> Source:
    """The code that `sdfg.compile()` would build. Raises HotloopError where DaCe cannot generate it.

    Code generation rewrites the SDFG, so it works on a copy unless the caller gives it up with `consume`.
    A `draft` keeps two functions where DaCe would take the time to find them equal and keep one.
    """
    from dace.codegen.codegen import generate_code

    from hotloop.programs.signature import argument_of

    name = sdfg.name
    if not consume:
        sdfg = copy.deepcopy(sdfg)
    try:
        with _no_debug_dump(), _shortcuts(sdfg, draft):
            sdfg.name = NAME
            for _ in sdfg.all_sdfgs_recursive(load_ext=True):
                pass
            sdfg.fill_scope_connectors()
            objects = generate_code(sdfg, validate=validate)
    except Exception as error:  # DaCe's passes raise every kind of exception.
        raise HotloopError(
            f"{name}: DaCe cannot generate code ({brief(error)}). Check that plain DaCe compiles it."
        ) from error
    frame, *others = (item for item in objects if item.linkable)
    if others:
        raise HotloopError(
            f"{name}: needs the {others[0].target.target_name} target, and only CPU code is built. "
            "Give the program without GPU or MPI transformations."
        )
    header = next(item.clean_code for item in objects if item.title == "CallHeader")
    call, init = (_parameters(header, prefix) for prefix in ("__program_", "__dace_init_"))
    descriptors = {parameter: _descriptor(sdfg, parameter, name) for parameter in [*call[1:], *init]}
    arguments = tuple(argument_of(sdfg, *item) for item in descriptors.items())
    prelude, body, shareable = _split(sdfg, frame.clean_code)
    body += _entry_points(descriptors, call[1:], init)
    # Comments carry labels of tasklets, which differ between otherwise equal programs.
    text = f"{prelude}{_COMMENT.sub('', body)}{arguments}"
    key = hashlib.sha256(text.encode()).hexdigest()[:24]
    return Source(key, prelude, body, shareable, arguments, tuple(sorted(frame.environments)))


@contextmanager
def _shortcuts(sdfg: "SDFG", draft: bool) -> Iterator[None]:
    from dace import symbolic
    from dace.config import set_temporary

    # DaCe's search for loops and branches among states takes a tenth of the time, also where there is none.
    chains = draft and all(
        region.number_of_edges() == max(region.number_of_nodes() - 1, 0)
        and all(region.out_degree(edge.src) == 1 and edge.data.is_unconditional() for edge in region.edges())
        for region in sdfg.all_control_flow_regions(recursive=True)
    )
    with ExitStack() as stack:
        stack.enter_context(set_temporary("progress", value=False))
        # For every copy, DaCe has sympy prove again that the same few sizes are equal.
        stack.callback(setattr, symbolic, "equal", symbolic.equal)
        symbolic.equal = lru_cache(None, typed=True)(symbolic.equal)
        if chains:
            stack.enter_context(set_temporary("optimizer", "detect_control_flow", value=False))
        if draft:
            stack.enter_context(set_temporary("compiler", "unique_functions", value="none"))
        yield


@contextmanager
def _no_debug_dump() -> Iterator[None]:
    """DaCe saves an invalid SDFG in the current folder, and has no setting against it."""
    dump = Path("_dacegraphs")
    existed = dump.exists()
    try:
        yield
    except Exception:
        if not existed:
            shutil.rmtree(dump, ignore_errors=True)
        raise


def _parameters(header: str, prefix: str) -> list[str]:
    declaration = header.split(f"{prefix}{NAME}(", 1)[1].split(");\n", 1)[0]
    return re.findall(r"(\w+)\s*(?:,|$)", declaration)


def _descriptor(sdfg: "SDFG", parameter: str, program: str) -> Any:
    from dace import data, dtypes

    descriptor = sdfg.arrays.get(parameter)
    if descriptor is None and parameter in sdfg.symbols:
        descriptor = data.Scalar(sdfg.symbols[parameter])
    if (
        descriptor is None
        or type(descriptor) not in (data.Array, data.Scalar)
        or type(descriptor.dtype) is not dtypes.typeclass
        or descriptor.dtype.as_numpy_dtype().kind not in "biufc"
    ):
        raise HotloopError(
            f"{program}: argument {parameter} is not a number or an array of numbers. "
            "Remove callbacks, structures and streams from the program's signature."
        )
    return descriptor


def _split(sdfg: "SDFG", code: str) -> tuple[str, str, bool]:
    """Separates what must stand at file scope from what can go into a namespace of its own."""
    from dace.codegen.targets.cpp import codeblock_to_cpp

    code = code.replace('#include "../../include/hash.h"\n', "")
    head, marker, rest = code.partition(f"struct {NAME}_state_t")
    prelude = "".join(dict.fromkeys(_INCLUDE.findall(head)))
    # Candidates can share hotloop's own prelude, although it defines things.
    prelude += "".join(re.sub(r"(?m)^[ \t]+", "", text) for text in _PRELUDE.findall(rest)[:1])
    head, rest = _INCLUDE.sub("", head) + marker, _PRELUDE.sub("", rest)
    blocks = [
        _PRELUDE.sub("", codeblock_to_cpp(nested.global_code[target])).strip()
        for nested in sdfg.all_sdfgs_recursive()
        for target in (None, "frame")
        if target in nested.global_code
    ]
    hoisted, remainder = "", rest
    for block in filter(None, blocks):
        # DaCe indents the lines of a block anew.
        found = re.search(r"\s*".join(re.escape(line.strip()) for line in block.splitlines()), remainder)
        if found is None or not _only_declares(block):
            return prelude, head + rest, False
        hoisted += block + "\n"
        remainder = remainder[: found.start()] + remainder[found.end() :]
    # What is left comes from tasklets, which can bring global code as well.
    directives = (line.split()[:2] for line in _DIRECTIVE.findall(remainder))
    if 'extern "C"' in remainder or any(
        words not in (["#pragma", "omp"], ["#pragma", "unroll"]) for words in directives
    ):
        return prelude, head + rest, False
    return prelude + hoisted, head + remainder, True


def _only_declares(block: str) -> bool:
    """Whether the code holds only directives and function prototypes, and so no state."""
    code = re.sub(r'//.*|extern\s+"C"\s*\{|\}', "", _DIRECTIVE.sub("", block))
    statements = filter(None, map(str.strip, code.split(";")))
    return all(re.fullmatch(r"(?!static)[^={]*\)(\s*noexcept)?", statement) for statement in statements)


def _entry_points(descriptors: dict[str, Any], call: list[str], init: list[str]) -> str:
    """Functions with one signature for all programs. The clock is read here, so Python is never timed."""
    from dace import data

    values = {
        name: f"{'*' * isinstance(item, data.Scalar)}static_cast<{item.dtype.ctype}*>(args[{index}])"
        for index, (name, item) in enumerate(descriptors.items())
    }
    state = f"static_cast<{NAME}_state_t*>(state)"
    return f"""
extern "C" void* {NAME}_open(void** args) {{
    return __dace_init_{NAME}({", ".join(values[name] for name in init)});
}}
extern "C" double {NAME}_call(void* state, void** args) {{
    timespec start, stop;
    clock_gettime(CLOCK_MONOTONIC, &start);
    __program_{NAME}({", ".join([state, *(values[name] for name in call)])});
    clock_gettime(CLOCK_MONOTONIC, &stop);
    return double(stop.tv_sec - start.tv_sec) + 1e-9 * double(stop.tv_nsec - start.tv_nsec);
}}
extern "C" int {NAME}_close(void* state) {{
    return __dace_exit_{NAME}({state});
}}
"""
