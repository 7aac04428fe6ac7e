"""What a frontend is, and the files in which a model reaches the backends."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from numpy import ndarray

MLIR = "model.mlir"
LONGEST_SUM, SUM_BLOCK = 4096, 512
"""Backends add floats to one running total, which drifts. Frontends write a longer sum as sums of blocks."""
Inputs = tuple[Any, ...] | dict[str, Any]


class Frontend(ABC):
    """One model with its example inputs. Register a subclass in the entry point group `hotloop.frontends`."""

    baselines: ClassVar[tuple[str, ...]] = ()
    """The backends that run the model in its own framework."""
    reference: str
    """What computes the expected outputs, in a few words."""

    def __init__(self, model: Any, inputs: Inputs) -> None:
        self.model, self.inputs = model, inputs

    @classmethod
    @abstractmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        """Every frontend is asked, so this must not import the framework."""

    @abstractmethod
    def arrays(self) -> list["ndarray"]:
        """The example inputs, as the MLIR takes them."""

    @abstractmethod
    def expected(self) -> list["ndarray"]:
        """What the framework computes from them."""

    @abstractmethod
    def export(self) -> str:
        """A module whose `func.func @main` takes and returns tensors."""

    def export_guarded(self) -> tuple[str, list[str]]:
        """The module with one more boolean result for each message, true where the framework would raise."""
        return self.export(), []

    def evaluate(self, arrays: list["ndarray"]) -> list["ndarray"]:
        """What the framework computes from other such arrays. Without it, only the example is checked."""
        raise NotImplementedError

    def weight_count(self) -> int:
        """How many of the first arrays are weights, which probes leave as they are."""
        return 0

    def save(self, folder: Path) -> None:  # noqa: B027
        """Writes what the `baselines` load."""


def call(model: Any, inputs: Inputs) -> Any:
    return model(**inputs) if isinstance(inputs, dict) else model(*inputs)


def leaves(value: Any) -> list[Any]:
    """What is inside nested tuples, lists and dictionaries."""
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for part in value for leaf in leaves(part)] if isinstance(value, tuple | list) else [value]


def with_arrays(value: Any, kind: Any, arrays: Any) -> Any:
    """`value` with its leaves of the class `kind` replaced by `arrays`, in order."""
    rest = iter(arrays)

    def visit(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: visit(inner) for key, inner in part.items()}
        if isinstance(part, tuple | list):
            return getattr(part, "_make", type(part))(map(visit, part))
        return next(rest) if isinstance(part, kind) else part

    return visit(value)
