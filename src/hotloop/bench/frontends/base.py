"""What a frontend is, and the files in which a model reaches the backends."""

import copy
from abc import ABC, abstractmethod
from dataclasses import is_dataclass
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

    def updated(self) -> list[int]:
        """The arrays that the model changes in place. Their new values follow its results."""
        return []

    def is_coarse(self) -> bool:
        """Whether it computes in 16 bits, although its arrays are wider."""
        return False

    def nested(self, results: list["ndarray"]) -> Any:
        """The results, in the form in which the model returns them."""
        return results

    def save(self, folder: Path) -> None:  # noqa: B027
        """Writes what the `baselines` load."""


def call(model: Any, inputs: Inputs) -> Any:
    return model(**inputs) if isinstance(inputs, dict) else model(*inputs)


def _is_record(value: Any) -> bool:
    return is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, type | dict)


def leaves(value: Any) -> list[Any]:
    """What is inside nested tuples, lists, dictionaries and dataclasses."""
    if _is_record(value):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for part in value for leaf in leaves(part)] if isinstance(value, tuple | list) else [value]


def with_arrays(value: Any, kind: Any, arrays: Any) -> Any:
    """`value` with its leaves of the class `kind` replaced by `arrays`, in order."""
    rest = iter(arrays)

    def visit(part: Any) -> Any:
        if isinstance(part, dict) or _is_record(part):
            new = copy.copy(part)
            for key, inner in list((members := new if isinstance(new, dict) else vars(new)).items()):
                members[key] = visit(inner)
            return new
        if isinstance(part, tuple | list):
            return getattr(part, "_make", type(part))(map(visit, part))
        return next(rest) if isinstance(part, kind) else part

    return visit(value)
