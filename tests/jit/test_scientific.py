"""Functions of ordinary scientific NumPy, which a model wrote without seeing the importer."""

import copy
from pathlib import Path

import pytest

import hotloop
from hotloop.dispatch import admission
from hotloop.programs.functions import function_files, load_call
from tests.jit.kernels import assert_same

FILES = function_files(Path(__file__).with_name("scientific"))
LEFT_TO_PYTHON = {"cox_regression": "argsort", "empirical_variogram": "lstsq", "welch_coherence": "rfft"}
LEFT_TO_PYTHON |= {"permanova": "eigvalsh", "place_fields": "unique", "radiocarbon_spd": "arange"}
LEFT_TO_PYTHON |= {"rainflow_damage": "list", "diffusion_tensor": "pinv", "pls_calibration": "inv"}
LEFT_TO_PYTHON |= {"range_doppler_cfar": "fft", "schmid_texture": "size", "truss_sizing": "setdiff1d"}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_the_kernels_match_numpy(name, monkeypatch):
    monkeypatch.setattr(admission, "_FAST_ENOUGH", 0)
    call = load_call(f"{FILES[name]}:{name}")
    function, wanted = hotloop.jit(call.function), call.function(*copy.deepcopy(call.args))
    for _ in range(2):
        got = function(*copy.deepcopy(call.args))
    if isinstance(wanted, dict):
        got, wanted = list(got.values()), list(wanted.values())
    assert_same(got, wanted, 1e-4 if name == "gru_classifier" else 1e-9)
    assert not any("the kernel" in reason for reason in function.reasons)
    assert LEFT_TO_PYTHON[name] in function.reasons[0] if name in LEFT_TO_PYTHON else not function.reasons
