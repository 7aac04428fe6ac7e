"""The peer `onnxruntime`: a PyTorch model through PyTorch's ONNX exporter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hotloop.bench.backends.base import Backend, Compiled, Runtime
from hotloop.support.errors import HotloopError

if TYPE_CHECKING:
    from numpy import ndarray


class OnnxRuntime(Backend):
    frontends = ("pytorch",)

    def compile(self) -> Compiled:
        import onnxruntime  # noqa: F401  Without it, the row is unavailable.
        import torch

        from hotloop.bench.frontends.pickled import load_model, load_updated
        from hotloop.bench.frontends.pytorch.flat import Flat

        flat = Flat(*load_model(self.job.folder), load_updated(self.job.folder)).eval()
        with torch.no_grad():
            given = tuple(map(torch.from_numpy, self.job.arrays("input")))
            names = [f"input_{n}" for n in range(len(given))]
            torch.onnx.export(flat, given, self.job.build / "model.onnx", input_names=names, dynamo=True)
        return Compiled()

    def load(self) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = self.job.threads, 1
        try:
            self.session = onnxruntime.InferenceSession(
                str(self.job.build / "model.onnx"), options, providers=["CPUExecutionProvider"]
            )
        except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as error:
            lacking = str(error).rpartition(" : ")[2].strip()
            raise HotloopError(f"unsupported op or type, as most are in bfloat16: {lacking}") from error

    def place(self, arrays: list["ndarray"]) -> Any:
        taken = {each.name for each in self.session.get_inputs()}
        return {name: array for n, array in enumerate(arrays) if (name := f"input_{n}") in taken}

    def run(self, inputs: Any) -> Sequence[Any]:
        return self.session.run(None, inputs)

    def describe(self) -> Runtime:
        options = self.session.get_session_options()
        return Runtime(
            options.intra_op_num_threads, "ONNX Runtime's CPU provider", options.inter_op_num_threads
        )
