"""Timing one op of a module by itself, through IREE."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import func

from hotloop.bench.backends.base import Job
from hotloop.bench.backends.iree import IreeCpu
from hotloop.bench.frontends.mlirfile import parse_type
from hotloop.importers.mlir.entry import as_main
from hotloop.importers.mlir.parsing import operations
from hotloop.measure.race import race_functions
from hotloop.support.errors import HotloopError

_SECONDS = 0.05


def alone(op: Any) -> str:
    """A function that runs only `op`. Scalars and fills come along, and tensors become arguments."""
    module = ir.Module.create()
    function = func.FuncOp("main", ([], []), ip=ir.InsertionPoint(module.body))
    block, made = function.add_entry_block(), dict[Any, Any]()

    def value(outer: Any) -> Any:
        if outer not in made:
            owner = outer.owner.operation if isinstance(outer, ir.OpResult) else None
            scalar = not isinstance(outer.type, ir.RankedTensorType)
            if owner and (
                owner.name in ("tensor.empty", "linalg.fill") or (scalar and owner.name == "arith.constant")
            ):
                made[outer] = copied(owner).results[0]
            else:
                made[outer] = block.add_argument(outer.type, ir.Location.unknown())
        return made[outer]

    def copied(source: Any) -> Any:
        clone = source.clone(ip=False).operation
        members = [clone, *operations(clone)]
        own = {result for each in members for result in each.results}
        own |= {
            x
            for each in members
            for region in each.regions
            for inner in region.blocks
            for x in inner.arguments
        }
        for each in members:
            for position, operand in enumerate(list(each.operands)):
                each.operands[position] = operand if operand in own else value(operand)
        block.append(clone)
        return clone

    results = list(copied(op).results)
    func.ReturnOp(results, ip=ir.InsertionPoint(block))
    signature = ir.FunctionType.get([each.type for each in block.arguments], [each.type for each in results])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    return str(module)


def micros_of(module: str, threads: int) -> float | None:
    """None where IREE cannot run it, or NumPy lacks one of its types."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        job = Job(Path(folder), threads)
        job.build.mkdir(parents=True)
        job.mlir.write_text(module, encoding="utf-8")
        backend = IreeCpu(job)
        try:
            # Ones are safe to divide by, and to look up in a table.
            arrays = [np.ones(*parse_type("", kind)) for kind in as_main(module, "", "main", len(module))[1]]
            backend.compile()
        except HotloopError:
            return None
        backend.load()
        placed = backend.place(arrays)
        return 1e6 * race_functions([lambda: backend.run(placed)], 1, _SECONDS)[0][0]
