"""TensorFlow: a `tf.function`, or any callable of tensors, through XLA's StableHLO."""

import re
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs, call, leaves, with_arrays
from hotloop.support.errors import HotloopError

SAVED = "saved_model"


def _skip_nan_in_searches(graph: Any) -> None:
    """TensorFlow's `argmax` and `argmin` pass over NaN, where XLA's lose the best so far."""
    import tensorflow as tf

    for op in graph.get_operations():
        if op.type in ("ArgMax", "ArgMin") and (x := op.inputs[0]).dtype.is_floating:
            worst = tf.constant(x.dtype.min if op.type == "ArgMax" else x.dtype.max, x.dtype)
            op._update_input(0, tf.where(x > worst if op.type == "ArgMax" else x < worst, x, worst))


class TensorFlow(Frontend):
    baselines = ("tensorflow",)
    reference = "TensorFlow"

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        if not ((tf := sys.modules.get("tensorflow")) and callable(model)):
            return False
        packages = {parent.__module__.partition(".")[0] for parent in type(model).__mro__}
        return "tensorflow" in packages or any(isinstance(leaf, tf.Tensor) for leaf in leaves(inputs))

    def arrays(self) -> list[np.ndarray]:
        return [np.asarray(leaf) for leaf in leaves(self.inputs) if isinstance(leaf, self._kinds)]

    @property
    def _kinds(self) -> tuple[type, ...]:
        return sys.modules["tensorflow"].Tensor, np.ndarray

    def _tensors(self) -> list[Any]:
        return [sys.modules["tensorflow"].constant(array) for array in self.arrays()]

    def _flat(self, *given: Any) -> list[Any]:
        results = leaves(call(self.model, with_arrays(self.inputs, self._kinds, given)))
        return [result for result in results if result is not None]

    def expected(self) -> list[np.ndarray]:
        return self.evaluate(self.arrays())

    def evaluate(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Undoes and refuses a change to the model's variables."""
        before = [(variable, np.array(variable)) for variable in getattr(self.model, "variables", ())]
        results = self._flat(*map(sys.modules["tensorflow"].constant, arrays))
        changed = [(each, old) for each, old in before if np.array(each).tobytes() != old.tobytes()]
        for variable, old in changed:
            variable.assign(old)
        if changed:
            raise HotloopError(
                f"the model changes its variable {changed[0][0].name}. Pass state in and return it."
            )
        return [np.asarray(result) for result in results]

    @cached_property
    def _frozen(self) -> Any:
        """The graph with its variables as constants."""
        import tensorflow as tf
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        graph = tf.function(lambda *given: self._flat(*given)).get_concrete_function(*self._tensors())
        return convert_variables_to_constants_v2(graph, lower_control_flow=False)

    def export(self) -> str:
        import tensorflow as tf

        frozen = self._frozen

        def corrected(*given: Any) -> Any:
            inputs = {old.name: new for old, new in zip(frozen.inputs, given, strict=True)}
            names = [each.name for each in frozen.outputs]
            results = tf.graph_util.import_graph_def(frozen.graph.as_graph_def(), inputs, names)
            _skip_nan_in_searches(results[0].graph)
            return results

        compiled = tf.function(corrected, jit_compile=True, autograph=False)
        text = compiled.experimental_get_compiler_ir(*self._tensors())(stage="stablehlo")
        # XLA leaves this one in a dialect of its own.
        return re.sub(r"mhlo\.erf (\S+) : (tensor<\w+>)", r"chlo.erf \1 : \2 -> \2", text)

    def save(self, folder: Path) -> None:
        import tensorflow as tf

        frozen, holder = self._frozen, tf.Module()
        signature = [tf.TensorSpec.from_tensor(tensor) for tensor in self._tensors()]
        holder.main = tf.function(lambda *given: frozen(*given), input_signature=signature, autograph=False)
        tf.saved_model.save(holder, str(folder / SAVED))
