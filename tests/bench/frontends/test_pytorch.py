import copy
import gzip
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hotloop

EXAMPLE = Path(__file__).parents[3] / "examples" / "digits.py"


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
        self.image[1].running_mean.normal_()
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.register_buffer("offset", torch.randn(4), persistent=False)

    def forward(self, x, scale):
        tokens = self.image(x).flatten(2).transpose(1, 2)
        return {"encoded": self.encoder(tokens + self.offset) * scale, "best": tokens.sum(2).argmax(1)}


@pytest.mark.slow
def test_a_module_with_batch_norm_attention_and_keyword_inputs(on_iree, agree):
    torch.manual_seed(0)
    model, other = Mixed(), torch.randn(2, 2, 8, 8)
    compiled = on_iree(model, {"x": torch.randn(2, 2, 8, 8), "scale": 3})
    with torch.no_grad():
        agree(compiled(other), model.eval()(other, 3))
    with pytest.raises(hotloop.HotloopError, match=r"Give float32\[2, 2, 8, 8\]"):
        compiled(other[:1])


def test_an_operator_without_a_lowering_is_named():
    with pytest.raises(hotloop.HotloopError, match=r"unsupported op aten\.special_airy_ai"):
        hotloop.compile(torch.special.airy_ai, torch.eye(3))


@pytest.mark.slow
def test_compiled_training_steps_leave_the_state_that_sgd_leaves(on_iree, agree):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3, bias=False),
        nn.BatchNorm2d(2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(8, 3),
    )
    twin, loss = copy.deepcopy(model), nn.functional.cross_entropy
    batches = [(torch.randn(4, 1, 6, 6), torch.randint(3, (4,))) for _ in range(3)]
    step, example = hotloop.training_step(model, loss, batches[0], lr=0.1, momentum=0.5)
    compiled, state, optimiser = (
        on_iree(step, example),
        example[:-2],
        torch.optim.SGD(twin.parameters(), 0.1, 0.5),
    )
    for images, labels in batches:
        _, *state = compiled(*state, images, labels)
        optimiser.zero_grad()
        loss(twin(images), labels).backward()
        optimiser.step()
    names = step.trained + step.others
    agree(state[: len(names)], [twin.state_dict()[name] for name in names])


@pytest.mark.slow
@pytest.mark.release
def test_the_digit_classifier_learns_as_in_pytorch(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["digits.py"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    gap, right = re.search(r"at most (\S+)\.\n.* ([\d.]+)% of", capsys.readouterr().out).groups()
    assert float(gap) < 1e-5 and float(right) > 95


def test_the_example_reads_idx_files(tmp_path):
    images, read = np.arange(24, dtype=np.uint8).reshape(2, 3, 4), runpy.run_path(EXAMPLE)["mnist"]
    header = b"\0\0\x08\x03" + np.array(images.shape, ">u4").tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images.tobytes()))
    (labels := tmp_path / "train-labels.idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x02\x07\x01")
    pixels, digits = read(tmp_path, "train")
    assert np.allclose(pixels * 255, images.reshape(2, 12)) and digits.tolist() == [7, 1]
    labels.write_bytes(labels.read_bytes()[:-1])
    with pytest.raises(SystemExit, match=r"train-labels.*cut off"):
        read(tmp_path, "train")


@pytest.mark.slow
@pytest.mark.release
def test_interpolation(on_iree, agree):
    def resized(x):
        resize = torch.nn.functional.interpolate
        return (
            resize(x, scale_factor=1.7),
            resize(x, scale_factor=(2, 0.6), mode="bilinear"),
            resize(x, (4, 13), mode="bilinear", align_corners=True),
        )

    x = torch.arange(126.0).view(1, 2, 7, 9).sin()
    compiled = on_iree(resized, x)
    x[0, 1, 3, 3] = torch.inf
    agree(compiled(x), resized(x))
