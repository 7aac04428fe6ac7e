"""The baseline `tensorflow`: the model's graph in TensorFlow's own runtime, with or without XLA."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hotloop.bench.backends.base import DEFAULT, Backend, Compiled, Runtime

if TYPE_CHECKING:
    from numpy import ndarray


class TensorFlow(Backend):
    frontends = ("tensorflow",)
    variants = (DEFAULT, "xla")

    def compile(self) -> Compiled:
        """TensorFlow keeps nothing on disk, so its compiling is part of the first call."""
        xla = self.job.variant == "xla"
        return Compiled([f"jit_compile={xla}"], {"jit_compile": xla})

    def load(self) -> None:
        import tensorflow as tf

        from hotloop.bench.frontends.tensorflow import SAVED

        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(self.job.threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self.saved = tf.saved_model.load(str(self.job.folder / SAVED))
        self.main = self.saved.main
        if self.job.variant == "xla":
            self.main = tf.function(self.saved.main, jit_compile=True, autograph=False)

    def place(self, arrays: list["ndarray"]) -> Any:
        import tensorflow as tf

        return [tf.constant(array) for array in arrays]

    def run(self, inputs: Any) -> Sequence[Any]:
        return self.main(*inputs)

    def describe(self) -> Runtime:
        import tensorflow as tf

        pools = tf.config.threading
        return Runtime(
            pools.get_intra_op_parallelism_threads(), "TensorFlow", pools.get_inter_op_parallelism_threads()
        )

    def profile(self, inputs: Any) -> None:
        import tensorflow as tf

        with tf.profiler.experimental.Profile(str(self.job.folder / "profile")):
            self.run(inputs)
