"""IREE, for the CPU and for Vulkan, CUDA and ROCm devices."""

import hashlib
import mmap
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from hotloop.bench.backends.base import DEFAULT, TUNING_SPEC, Backend, Compiled, NoDeviceError, Runtime
from hotloop.bench.frontends.base import MLIR
from hotloop.support.errors import HotloopError

if TYPE_CHECKING:
    from numpy import ndarray

MODULE, CORRECTED = "module.vmfb", "corrected.mlir"
_NEEDS_LIBM = re.compile(rb"f64>|to f64|llvm\.intr\.")
_CPU = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")
# O3's fused norms can exceed the default limit of 32 KiB. A worker's stack has 128.
_FUSED = ("--iree-opt-level=O3", "--iree-llvmcpu-stack-allocation-limit=65536")
_TILED = (*_FUSED, "--iree-opt-data-tiling")
_CONCURRENCY = """util.func public @main() -> i32 {
  %c0 = arith.constant 0 : index
  %device = hal.devices.get %c0 : !hal.device
  %ok, %count = hal.device.query<%device : !hal.device> key("hal.dispatch" :: "concurrency") : i1, i32
  util.return %count : i32
}"""


def _tool(name: str) -> str:
    if name == "iree-compile":
        from iree.compiler.tools.binaries import find_tool

        return find_tool(name)
    from iree import _runtime_libs

    return str(Path(_runtime_libs.__file__).parent / name)


class Iree(Backend):
    flag_sets: ClassVar[Mapping[str, Sequence[str]]] = {DEFAULT: (), "O3": ("--iree-opt-level=O3",)}
    variants: ClassVar[Sequence[str]] = tuple(flag_sets)
    takes_target: ClassVar[bool] = True
    driver: str

    def target_flags(self) -> list[str]:
        raise NotImplementedError

    def runtime_flags(self) -> list[str]:
        return []

    def flags(self) -> list[str]:
        # IREE would otherwise compute float64 in float32.
        flags = [*self.target_flags(), "--iree-input-demote-f64-to-f32=false"]
        flags += [*self.flag_sets[self.job.variant], *self.job.flags]
        if (self.job.folder / TUNING_SPEC).exists():
            flags.append(f"--iree-codegen-tuning-spec-path={TUNING_SPEC}")
        return flags

    def planned(self) -> Compiled:
        tuning: dict[str, Any] = {"flags": [*self.flag_sets[self.job.variant], *self.job.flags]}
        if (spec := self.job.folder / TUNING_SPEC).exists():
            tuning["spec_sha256"] = hashlib.sha256(spec.read_bytes()).hexdigest()
        return Compiled(self.flags(), tuning)

    def compile(self) -> Compiled:
        self._compile(self.source(), MODULE)
        return self.planned()

    def source(self) -> str:
        """The file that IREE compiles, from the row's folder."""
        return MLIR

    def _compile(self, source: str, output: str, *further: str) -> None:
        build = self.job.build.relative_to(self.job.folder)
        steps = [f"--dump-compilation-phases-to={build / 'steps'}"] * self.job.keep_steps
        self._execute(
            [_tool("iree-compile"), source, *self.flags(), *further, *steps, "-o", str(build / output)]
        )

    def _execute(self, command: list[str]) -> str:
        name = Path(command[0]).name
        print("$", shlex.join([name, *command[1:]]), flush=True)
        done = subprocess.run(command, cwd=self.job.folder, capture_output=True, text=True, errors="replace")
        print(*(line[:2000] for line in done.stderr.splitlines()), sep="\n", flush=True)
        if done.returncode:
            found = re.search(r".*(error: |Unknown command line|INVALID_|FAILED_).*", done.stderr)
            found = found or re.search(r"\S.*", done.stderr)
            cause = found[0][:300] if found else f"it ended with status {done.returncode}"
            raise HotloopError(f"{name} failed: {cause}")
        return done.stdout

    def load(self) -> None:
        from iree import runtime

        runtime.flags.parse_flags(*self.runtime_flags())
        try:
            driver = runtime.get_driver(self.driver)
            self.info = self.choose(driver.query_available_devices())
            self.device = driver.create_device(self.info)
        except (RuntimeError, ValueError, LookupError) as error:
            print(error)
            raise NoDeviceError(f"IREE finds no {self.job.target or self.driver} device here") from None
        self.main = self._entry((self.job.build / MODULE).read_bytes())

    def choose(self, devices: list[dict[str, Any]]) -> dict[str, Any]:
        return devices[0]

    def _entry(self, compiled: bytes) -> Any:
        from iree import runtime

        context = runtime.SystemContext(config=runtime.Config(device=self.device))
        module = runtime.VmModule.copy_buffer(context.instance, compiled)
        context.add_vm_module(module)
        function, machine = module.lookup_function("main"), context.vm_context

        def invoke(arguments: Any) -> Any:
            results = runtime.VmVariantList(1)
            try:
                machine.invoke(function, arguments, results)
            except (RuntimeError, ValueError, IndexError) as error:
                raise HotloopError(f"IREE stopped the call: {' '.join(str(error).split())[:300]}") from None
            return results

        return invoke

    def place(self, arrays: list["ndarray"]) -> Any:
        from iree import runtime

        placed = runtime.VmVariantList(len(arrays))
        for array in arrays:
            placed.push_ref(runtime.asdevicearray(self.device, array)._buffer_view)
        return placed

    def run(self, inputs: Any) -> Sequence[Any]:
        results = self.main(inputs)
        return [_Result(self.device, results, position) for position in range(results.size)]

    def describe(self) -> Runtime:
        return Runtime(None, self.driver, flags=self.runtime_flags(), device=self.info["name"])

    def _call_flags(self, module: str) -> list[str]:
        given = [f"--input=@{file.name}" for file in self.job.files("input")]
        return [f"--module={module}", "--function=main", f"--device={self.driver}", *given]

    def profile(self, inputs: Any) -> None:
        flags = self._call_flags(str(self.job.build.relative_to(self.job.folder) / MODULE))
        command = [_tool("iree-run-module"), *flags, *self.runtime_flags(), "--print_device_statistics=true"]
        done = subprocess.run(
            [*command, "--output_max_element_count=0"], cwd=self.job.folder, capture_output=True, check=True
        )
        (self.job.folder / "profile.txt").write_bytes(done.stderr)

    def script(self, tolerances: Sequence[tuple[float, float]]) -> str:
        def lines(words: list[str]) -> str:
            return " \\\n    ".join(words)

        module = '"$scratch/module.vmfb"'
        call = [*self._call_flags(module), *self.runtime_flags()]
        parts = [
            lines([f"iree-compile {self.source()}", *map(shlex.quote, self.flags()), f"-o {module}"]),
            lines(["set --", *call]),
        ]
        wanted = []
        for file, array in zip(self.job.files("expected"), self.job.arrays("expected"), strict=True):
            if array.dtype.kind != "i":
                wanted.append(f"@{file.name}")
                continue
            # The tool reads a signed .npy as `si64`, which it will not compare with a module's `i64`.
            raw = f'"$scratch/{file.stem}.bin"'
            parts.append(f"tail -c {array.nbytes} {file.name} >{raw}")
            wanted.append("x".join([*map(str, array.shape), f"i{8 * array.itemsize}=@{raw}"]))
        # Each output has a tolerance of its own, and the tool takes one.
        for checked, (absolute, relative) in enumerate(tolerances):
            expected = [
                f"--expected_output={each}" if n == checked else "'--expected_output=(ignored)'"
                for n, each in enumerate(wanted)
            ]
            limits = [f"--expected_f{bits}_threshold={absolute:.6g}" for bits in (16, 32, 64)]
            parts.append(
                lines(
                    [
                        'iree-run-module "$@"',
                        " ".join(expected),
                        " ".join(limits),
                        f"--expected_rtol={relative:g}",
                    ]
                )
            )
        parts.append(
            'iree-benchmark-module "$@" --benchmark_repetitions=3 --benchmark_report_aggregates_only=true'
        )
        return "\n".join(parts)


class _Result:
    """An output that stays on the device until NumPy asks for it."""

    def __init__(self, device: Any, results: Any, position: int) -> None:
        self.device, self.results, self.position = device, results, position

    def __array__(self, dtype: Any = None, copy: Any = None) -> "ndarray":
        import numpy as np
        from iree import runtime

        # `DeviceArray.to_host` fails on Vulkan, where it imports memory that is not aligned to a page.
        view = self.results.get_as_object(self.position, runtime.HalBufferView)
        kind, source = runtime.HalElementType.map_to_dtype(view.element_type), view.get_buffer()
        if 0 in view.shape:
            return np.empty(view.shape, kind)
        staging = self.device.allocator.allocate_buffer(
            memory_type=int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
            allowed_usage=int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
            allocation_size=source.byte_length(),
        )
        semaphore = self.device.create_semaphore(0)
        before, after = (runtime.HalFence.create_at(semaphore, value) for value in (0, 1))
        self.device.queue_copy(source, staging, wait_semaphores=before, signal_semaphores=after)
        after.wait()
        return np.array(staging.map().asarray(view.shape, kind), dtype)


class IreeCpu(Iree):
    flag_sets: ClassVar[Mapping[str, Sequence[str]]] = {
        DEFAULT: (),
        "O3": _FUSED,
        "data-tiling": _TILED,
        "im2col": (*_TILED, "--iree-global-opt-use-im2col-for-convs"),
    }
    variants: ClassVar[Sequence[str]] = tuple(flag_sets)

    @property
    def driver(self) -> str:  # type: ignore[override]
        """A single worker of `local-task` takes up to twice as long as the calling thread."""
        return "local-sync" if self.job.threads == 1 else "local-task"

    def compile(self) -> Compiled:
        from hotloop.bench.backends.iree_math import correct_math

        self._compile(MLIR, CORRECTED, "--compile-to=input")
        correct_math(self.job.build / CORRECTED)
        return super().compile()

    def source(self) -> str:
        corrected = self.job.build / CORRECTED
        return str(corrected.relative_to(self.job.folder)) if corrected.exists() else MLIR

    def target_flags(self) -> list[str]:
        flags = [*_CPU, f"--iree-llvmcpu-target-cpu={self.job.target or 'host'}"]
        source = self.job.folder / self.source()
        with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            needs_libm = bool(_NEEDS_LIBM.search(text))
        # IREE's own linker has only a few of the C library's functions.
        return flags + ["--iree-llvmcpu-link-embedded=false"] * needs_libm

    def runtime_flags(self) -> list[str]:
        cpus = (self.job.cpus or sorted(os.sched_getaffinity(0)))[: self.job.threads]
        return [f"--task_topology_cpu_ids={','.join(map(str, cpus))}"] * (self.job.threads > 1)

    def describe(self) -> Runtime:
        from iree import runtime

        command = [_tool("iree-compile"), "-", *_CPU, "--iree-llvmcpu-target-cpu=host"]
        query = subprocess.run(command, input=_CONCURRENCY.encode(), capture_output=True, check=True).stdout
        threads = self._entry(query)(runtime.VmVariantList(0)).get_variant(0)
        return Runtime(threads, self.driver, flags=self.runtime_flags())


class IreeVulkan(Iree):
    driver = "vulkan"

    def target_flags(self) -> list[str]:
        target = "valhall4" if self.job.target == "mali" else self.job.target
        return ["--iree-hal-target-device=vulkan", *[f"--iree-vulkan-target={target}"] * bool(target)]

    def choose(self, devices: list[dict[str, Any]]) -> dict[str, Any]:
        """Another device may accept Mali's SPIR-V, and its time would pass for a Mali's."""
        mali = (self.job.target or "").startswith(("mali", "valhall"))
        return [each for each in devices if not mali or re.search("mali|immortalis", each["name"].lower())][0]  # noqa: RUF015


class IreeCuda(Iree):
    driver = "cuda"

    def target_flags(self) -> list[str]:
        return ["--iree-hal-target-device=cuda", f"--iree-cuda-target={self.job.target or 'sm_80'}"]


class IreeRocm(Iree):
    driver = "hip"

    def target_flags(self) -> list[str]:
        return ["--iree-hal-target-device=hip", f"--iree-rocm-target={self.job.target or 'gfx942'}"]
