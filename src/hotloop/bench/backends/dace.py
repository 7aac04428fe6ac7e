"""The same MLIR as IREE's, converted to an SDFG and tuned."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hotloop.bench.backends.base import PINNED_OPENMP, Backend, Compiled, Runtime, pool_threads
from hotloop.bench.frontends.base import MLIR
from hotloop.support.files import write_json

if TYPE_CHECKING:
    from numpy import ndarray


class Dace(Backend):
    environment = PINNED_OPENMP
    searches = True

    def compile(self) -> Compiled:
        """Where the folder has a tuned SDFG already, as in a row that is repeated, that one is built."""
        from hotloop.measure.mlir import built
        from hotloop.programs.sdfgfile import read_sdfg
        from hotloop.runtime.layout import layouts_of

        build = self.job.build
        tuning_s = 0.0 if (build / "tuned.sdfg").exists() else self._tune()
        result = json.loads((build / "result.json").read_text(encoding="utf-8"))
        binary = built(read_sdfg(build / "tuned.sdfg"), MLIR)
        shutil.copyfile(binary.path, build / "kernel.so")
        layouts = layouts_of(binary.arguments, result["symbols"])
        kernel = {
            "key": binary.key,
            "arguments": [asdict(argument) for argument in binary.arguments],
            "layouts": {name: asdict(layout) for name, layout in layouts.items()},
            "symbols": result["symbols"],
        }
        write_json(build / "kernel.json", kernel)
        tuning = {
            "schedule": result["schedule"],
            "winner": result["winner"],
            "blas": result["machine"]["blas"],
        }
        return Compiled(
            [result["machine"]["compiler"], *result["machine"]["flags"].split()], tuning, tuning_s
        )

    def _tune(self) -> float:
        import numpy as np

        from hotloop.importers.mlir.tensors import to_linalg
        from hotloop.measure.mlir import to_program
        from hotloop.search.budget import Budget
        from hotloop.search.options import Options
        from hotloop.search.tuner import tune_program

        job, steps = self.job, self.job.build / "steps"

        def keep(name: str, module: Any) -> None:
            if job.keep_steps:
                steps.mkdir(exist_ok=True)
                (steps / f"{len(list(steps.iterdir())) + 1}.{name}.mlir").write_text(
                    str(module), encoding="utf-8"
                )

        linalg, weights = to_linalg(job.mlir.read_text(encoding="utf-8"), MLIR, keep, layouts=True)
        np.savez(job.build / "weights.npz", *weights)
        origin = f"{MLIR} as linalg"
        if job.keep_steps:
            from hotloop.importers.mlir.convert import as_loops

            keep("loops", as_loops(linalg, origin))
        program = to_program(linalg, origin, job.arrays("input") + weights)
        if job.keep_steps:
            program.sdfg.save(str(steps / "4.untuned.sdfg"))
        # Without the tuner's memory, so that no earlier run adds to this one's budget.
        options = Options(budget=job.budget, threads=job.threads, cache=False)
        # auto_optimize turns these products back into walks down columns, and timing that uses up the budget.
        result = tune_program(
            lambda: program, options, Budget(job.budget, verbose=True), job.build, auto_optimize=False
        )
        print(result)
        return result.seconds

    def load(self) -> None:
        import numpy as np

        self.record = json.loads((self.job.build / "kernel.json").read_text(encoding="utf-8"))
        with np.load(self.job.build / "weights.npz") as weights:
            self.weights = [weights[f"arr_{n}"] for n in range(len(weights))]
        self.kernel: Any = None

    def place(self, arrays: list["ndarray"]) -> Any:
        import numpy as np

        from hotloop.measure.binary import Kernel, Library
        from hotloop.measure.source import Argument
        from hotloop.runtime.layout import Layout, is_result, result_names

        layouts = {name: Layout(**layout) for name, layout in self.record["layouts"].items()}

        def copies(given: list["ndarray"], first: int) -> dict[str, "ndarray"]:
            named = {f"arg{first + n}": array for n, array in enumerate(given)}
            made = {name: layouts[name].allocate() for name in named if name in layouts}
            for name, target in made.items():
                target[...] = named[name].view(target.dtype).reshape(target.shape)
            return made

        placed = copies(arrays, 0)
        if self.kernel is None:
            self.results = {name: layouts[name] for name in result_names(layouts)}
            values = {name: np.empty(0) for name in layouts if is_result(name)} | self.record["symbols"]
            arguments = tuple(Argument(**argument) for argument in self.record["arguments"])
            library = Library(str(self.job.build / "kernel.so"), self.record["key"], arguments)
            self.kernel = Kernel(library, values | placed | copies(self.weights, len(arrays)))
            self.weights.clear()
        return placed

    def run(self, inputs: Any) -> Sequence[Any]:
        # The other backends allocate their results in every call too.
        results = {name: layout.allocate() for name, layout in self.results.items()}
        self.kernel.point_at(inputs | results)
        self.kernel()
        return list(results.values())

    def describe(self) -> Runtime:
        return Runtime(pool_threads(self.job.threads, "openmp", "blas"), "DaCe on OpenMP")

    def profile(self, inputs: Any) -> None:
        """Builds a copy with a timer around each outermost state, and runs it once."""
        import dace
        import numpy as np

        from hotloop.measure.mlir import by_name

        sdfg = dace.SDFG.from_file(str(self.job.build / "tuned.sdfg"))
        sdfg.instrument = dace.InstrumentationType.Timer
        for block in sdfg.nodes():
            if isinstance(block, dace.SDFGState) and block.nodes():
                block.instrument = dace.InstrumentationType.Timer
        sdfg.build_folder = str(self.job.build / "instrumented")
        with np.load(self.job.build / "weights.npz") as weights:
            arrays = by_name(self.job.arrays("input") + [weights[f"arr_{n}"] for n in range(len(weights))])
        sdfg.compile()(**{name: array.copy() for name, array in arrays.items()}, **self.record["symbols"])
        (self.job.folder / "profile.txt").write_text(str(sdfg.get_latest_report()), encoding="utf-8")
        shutil.rmtree(sdfg.build_folder)
