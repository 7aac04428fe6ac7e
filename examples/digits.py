"""Trains a digit classifier through IREE: forward pass, backward pass and update are one compiled module.

python examples/digits.py                  # 1,797 digits of 8x8 pixels (UCI), as scikit-learn ships them
python examples/digits.py --mnist FOLDER   # MNIST's four idx files, gzipped or not
"""

import argparse
import copy
import gzip
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

import hotloop

BATCH, RATE, MOMENTUM, COMPARED = 64, 0.1, 0.9, 20
Digits = tuple[np.ndarray, np.ndarray]


def read_idx(folder: Path, part: str, kind: str) -> np.ndarray:
    found = sorted(file for file in folder.glob(f"{part}-{kind}*") if file.is_file())
    if not found:
        sys.exit(f"Error: {folder}: there is no file {part}-{kind}*. Name the folder with MNIST's idx files.")
    try:
        data = found[0].read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if data[:3] != b"\0\0\x08":
            raise ValueError
        shape = np.frombuffer(data, ">u4", data[3], 4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(shape)
    except (ValueError, IndexError, EOFError, OSError, zlib.error):
        sys.exit(f"Error: {found[0]}: cut off, or no idx file of bytes. Download it again.")


def mnist(folder: Path, part: str) -> Digits:
    images, labels = read_idx(folder, part, "images"), read_idx(folder, part, "labels")
    if len(images) != len(labels):
        sys.exit(
            f"Error: {folder}: {part} has {len(images)} images and {len(labels)} labels. Download them again."
        )
    return images.reshape(len(images), -1).astype(np.float32) / 255, labels.astype(np.int64)


def small_digits() -> tuple[Digits, Digits]:
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    held_out, trained = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 5])
    images, labels = images.astype(np.float32) / 16, labels.astype(np.int64)
    return (images[trained], labels[trained]), (images[held_out], labels[held_out])


def batches(digits: Digits, steps: int) -> Iterator[Digits]:
    random = np.random.default_rng(0)
    for _ in range(steps):
        chosen = random.integers(len(digits[1]), size=BATCH)
        yield digits[0][chosen], digits[1][chosen]


def losses_in_pytorch(model: nn.Module, digits: Digits) -> list[float]:
    optimiser, losses = torch.optim.SGD(model.parameters(), RATE, MOMENTUM), []
    for images, labels in batches(digits, COMPARED):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(torch.tensor(images)), torch.tensor(labels))
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mnist", type=Path, metavar="FOLDER")
    folder = parser.parse_args().mnist
    trained, held_out = (mnist(folder, "train"), mnist(folder, "t10k")) if folder else small_digits()

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(trained[0].shape[1], 128), nn.ReLU(), nn.Linear(128, 10))
    first = [torch.tensor(part) for part in next(batches(trained, 1))]
    step, example = hotloop.training_step(
        model, nn.functional.cross_entropy, first, lr=RATE, momentum=MOMENTUM
    )
    compiled = hotloop.compile(step, example)

    state, losses = example[: -len(first)], []
    for batch in batches(trained, max(5 * len(trained[1]) // BATCH, 600)):
        loss, *state = compiled(*state, *batch)
        losses.append(float(loss))
    gap = np.abs(np.subtract(losses[:COMPARED], losses_in_pytorch(copy.deepcopy(model), trained))).max()
    print(f"The first {COMPARED} losses differ from PyTorch's by at most {gap:.1e}.")

    model.load_state_dict(dict(zip(step.trained, map(torch.tensor, state), strict=False)))
    (scores,) = hotloop.compile(model, torch.tensor(held_out[0]))(held_out[0])
    right = (scores.argmax(axis=1) == held_out[1]).mean()
    print(f"After {len(losses)} steps, {right:.1%} of {len(scores)} held-out images are classified rightly.")


if __name__ == "__main__":
    main()
