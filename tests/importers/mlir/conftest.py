"""LLVM's own mlir-runner as the independent check of the converter."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import ir

from hotloop.importers.mlir.convert import mlir_to_sdfg
from hotloop.measure.call import call

# mlir-opt 22 can crash with copy-before-write. The harness's tensors are read-only, so it copies them anyway.
TO_LOOPS = (
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops", "--scf-forall-to-for", "--affine-expand-index-ops", "--lower-affine",
)  # fmt: skip
TO_LLVM = (
    "--memref-expand", "--expand-strided-metadata", "--lower-affine", "--arith-expand",
    "--convert-math-to-funcs", "--convert-scf-to-cf", "--convert-math-to-llvm", "--convert-math-to-libm",
    "--convert-to-llvm", "--reconcile-unrealized-casts",
)  # fmt: skip


def harness(signature, inputs, results):
    """A function that reads the arguments from stdin, calls @kernel and writes every array to stdout."""
    lines, writes = [], []

    def transfer(function, name, kind, array):
        tag = f"%{function}_{name}"
        return [
            f"{tag}_at = memref.extract_aligned_pointer_as_index %{name} : {kind} -> index",
            f"{tag}_file = arith.constant {int(function == 'write')} : i32",
            f"{tag}_size = arith.constant {array.nbytes} : index",
            f"{tag} = call @{function}({tag}_file, {tag}_at, {tag}_size) : (i32, index, index) -> index",
        ]

    def buffer(name, kind, array):
        shape = array.shape if getattr(kind, "rank", 0) else ()
        static = f"memref<{''.join(f'{size}x' for size in shape)}{getattr(kind, 'element_type', kind)}>"
        lines.append(f"%{name} = memref.alloc() : {static}")
        return static

    for n, (kind, array) in enumerate(zip(signature.inputs, inputs, strict=True)):
        static = buffer(f"in{n}", kind, array)
        lines += transfer("read", f"in{n}", static, array)
        if isinstance(kind, ir.MemRefType):
            lines.append(f"%arg{n} = memref.cast %in{n} : {static} to {kind}")
        elif isinstance(kind, ir.RankedTensorType):
            tensor = static.replace("memref", "tensor")
            lines.append(f"%t{n} = bufferization.to_tensor %in{n} restrict : {static} to {tensor}")
            lines.append(f"%arg{n} = tensor.cast %t{n} : {tensor} to {kind}")
        else:
            lines.append(f"%arg{n} = memref.load %in{n}[] : {static}")
        if isinstance(kind, ir.ShapedType):
            writes += transfer("write", f"in{n}", static, array)
    assigned = f"%result:{len(results)} = " if results else ""
    lines.append(f"{assigned}call @kernel({', '.join(f'%arg{n}' for n in range(len(inputs)))}) : {signature}")
    for n, (kind, array) in enumerate(zip(signature.results, results, strict=True)):
        static = buffer(f"out{n}", kind, array)
        if isinstance(kind, ir.RankedTensorType):
            lines.append(
                f"bufferization.materialize_in_destination %result#{n} in writable %out{n} "
                f": ({kind}, {static}) -> ()"
            )
        elif isinstance(kind, ir.MemRefType):
            lines.append(f"memref.copy %result#{n}, %out{n} : {kind} to {static}")
        else:
            lines.append(f"memref.store %result#{n}, %out{n}[] : {static}")
        writes += transfer("write", f"out{n}", static, array)
    declarations = [f"func.func private @{name}(i32, index, index) -> index" for name in ("read", "write")]
    return "\n".join([*declarations, "func.func @harness() {", *lines, *writes, "return }"])


@pytest.fixture(scope="session")
def mlir_runner(tmp_path_factory, require):
    """`mlir_runner(text, inputs, like)` runs @kernel. `like` has arrays that resemble the outputs."""
    opt, runner = (shutil.which(f"{tool}-22") or shutil.which(tool) for tool in ("mlir-opt", "mlir-runner"))
    require(opt and runner, "needs mlir-opt and mlir-runner (Debian: mlir-22-tools)")
    support = sorted(Path(runner).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"))[:1]
    folder = tmp_path_factory.mktemp("runner")

    def run(text, inputs, like, check_bounds=False):
        arrays = [np.asarray(value) for value in inputs]
        with ir.Context():
            module = ir.Module.parse(text)
            signature = ir.SymbolTable(module.operation)["kernel"].attributes["function_type"].value
            results = [like[name] for name in sorted(like, key=lambda n: (len(n), n)) if "return" in name]
            main = harness(signature, arrays, results)
        body, marker, resources = text.partition("{-#")
        body = re.sub(r"(?ms)^module \{(.*)\}", r"\1", body, count=1)
        passes = [*TO_LOOPS[0 if "tensor" in str(signature) else 2 :]]
        passes += ["--generate-runtime-verification"] * check_bounds
        source = f"{body}\n{main}\n{marker}{resources}"
        lowered = subprocess.run([opt, *passes, *TO_LLVM], input=source, text=True, capture_output=True)
        assert lowered.returncode == 0, lowered.stderr
        (folder / "lowered.mlir").write_text(lowered.stdout)
        (folder / "in").write_bytes(b"".join(array.tobytes() for array in arrays))
        command = [runner, folder / "lowered.mlir", "-e", "harness", "--entry-point-result=void"]
        with (folder / "in").open("rb") as stdin, (folder / "out").open("wb") as stdout:
            libraries = [f"--shared-libs={library}" for library in support]
            subprocess.run([*command, *libraries], stdin=stdin, stdout=stdout, check=True, timeout=120)
        with (folder / "out").open("rb") as file:
            order = sorted(like, key=lambda name: ("return" in name, len(name), name))
            return {n: np.fromfile(file, like[n].dtype, like[n].size).reshape(like[n].shape) for n in order}

    return run


@pytest.fixture(scope="session")
def run_converted():
    """`run_converted(binary, inputs)` calls a converted @kernel on positional inputs."""

    def run(binary, inputs):
        named = {
            f"arg{n}": np.atleast_1d(v) if isinstance(v, np.ndarray) else v for n, v in enumerate(inputs)
        }
        sizes = {f"{name}_d{d}": size for name, v in named.items() for d, size in enumerate(np.shape(v))}
        return call(binary, named, sizes)

    return run


@pytest.fixture(scope="session")
def agree(mlir_runner, build_sdfgs, run_converted):
    """`agree(text, inputs, ...)` checks the converted @kernel against mlir-runner on each list of inputs."""

    def check(text, *cases):
        (binary,) = build_sdfgs([mlir_to_sdfg(text, "test.mlir", "kernel")])
        for inputs in cases:
            ours = run_converted(binary, inputs)
            for name, expected in mlir_runner(text, inputs, ours).items():
                if expected.dtype.kind == "f":
                    tolerance = 100 * np.finfo(expected.dtype).eps
                    np.testing.assert_allclose(ours[name], expected, tolerance, tolerance, err_msg=name)
                else:
                    np.testing.assert_array_equal(ours[name], expected, err_msg=name)
        return ours

    return check
