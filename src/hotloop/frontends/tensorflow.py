"""TensorFlow: a `tf.function`, or any callable of tensors, through XLA's StableHLO."""

import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.frontends.base import Frontend, Inputs, call, leaves, with_arrays

SAVED = "saved_model"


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
        return [np.asarray(result) for result in self._flat(*self._tensors())]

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
        compiled = tf.function(lambda *given: frozen(*given), jit_compile=True, autograph=False)
        return compiled.experimental_get_compiler_ir(*self._tensors())(stage="stablehlo")

    def save(self, folder: Path) -> None:
        import tensorflow as tf

        frozen, holder = self._frozen, tf.Module()
        signature = [tf.TensorSpec.from_tensor(tensor) for tensor in self._tensors()]
        holder.main = tf.function(lambda *given: frozen(*given), input_signature=signature, autograph=False)
        tf.saved_model.save(holder, str(folder / SAVED))
