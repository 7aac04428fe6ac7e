"""A trained cost model, and its file: NumPy arrays and a JSON header, so that loading runs no code."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hotloop.errors import HotloopError
from hotloop.files import atomic
from hotloop.model import features
from hotloop.model.batch import make_batch
from hotloop.model.network import Network, one_thread
from hotloop.tree.nodes import Tree

FORMAT, VERSION = "hotloop cost model", 1
MAX_BYTES = 256 * 2**20
MAX_WIDTH = 1024
_TREES_PER_BATCH = 256
_REMEDY = "Train one with `hotloop run model`."


@dataclass(frozen=True)
class CostModel:
    network: Network

    def predict(self, trees: Sequence[Tree], symbols: Mapping[str, int], threads: int) -> list[float]:
        """The natural logarithm of each tree's run time in seconds."""
        return self.predict_features([features.featurise(tree, symbols, threads) for tree in trees])

    def predict_features(self, trees: Sequence[features.Block]) -> list[float]:
        self.network.eval()
        times: list[float] = []
        with torch.inference_mode(), one_thread():
            for start in range(0, len(trees), _TREES_PER_BATCH):
                times += self.network(make_batch(trees[start : start + _TREES_PER_BATCH]))[0].tolist()
        return times

    def save(self, path: Path) -> None:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "features": features.VERSION,
            "width": self.network.width,
        }
        arrays: dict[str, Any] = {name: value.numpy() for name, value in self.network.state_dict().items()}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=np.array(json.dumps(header)), **arrays)

    @classmethod
    def untrained(cls) -> "CostModel":
        """Predicts the plain estimate, because every correction starts at zero."""
        with torch.random.fork_rng(devices=[]):
            return cls(Network(1))

    @classmethod
    def load(cls, path: Path | str) -> "CostModel":
        path = Path(path)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise HotloopError(
                        f"{path}: larger than a model's limit of {MAX_BYTES >> 20} MiB. {_REMEDY}"
                    )
            with np.load(path, allow_pickle=False) as arrays:
                network = Network(_width(json.loads(str(arrays["header"])), path))
                weights = {name: torch.from_numpy(arrays[name]) for name in arrays.files if name != "header"}
            network.load_state_dict(weights)
        except FileNotFoundError:
            raise HotloopError(f"{path}: no such model file. {_REMEDY}") from None
        except OSError as error:
            raise HotloopError(
                f"{path}: {error.strerror or error}. Name a model file that you can read."
            ) from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            MemoryError,
            RuntimeError,
            TypeError,
            ValueError,
        ):
            raise HotloopError(f"{path}: not a hotloop cost model, or damaged. {_REMEDY}") from None
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise HotloopError(f"{path}: the model's weights are not all finite. {_REMEDY}")
        return cls(network)


def _width(header: dict[str, Any], path: Path) -> int:
    if header["format"] != FORMAT or not 0 < header.get("width", 1) <= MAX_WIDTH:
        raise ValueError(header)
    if header["version"] > VERSION or header["features"] > features.VERSION:
        raise HotloopError(f"{path}: written by a newer hotloop. Upgrade hotloop, or train the model again.")
    if header["features"] != features.VERSION:
        raise HotloopError(f"{path}: trained on features that this hotloop no longer computes. {_REMEDY}")
    return int(header["width"])
